#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "actors/transport/rail_trial.hpp"

namespace troupe::actors {

/// How a peer actor chooses its link's rails. The two ends swap the rails that suit each other, and
/// plan from both sets. Rails that need a probe are opened and tried only once a plan has them, and
/// the ends plan again until all of its rails have passed.
class rail_negotiation : actor_part {
public:
  /// `owner` gets the timers of probes.
  rail_negotiation(const environment& known, const route& to, address<timeout> owner);

  bool is_local() const noexcept { return is_local_; }

  /// Asks the drivers that suit the peer for their offers.
  void start(std::vector<protocols::ip_route> routes);

  void add(offered answer);
  void add(link_tried answer);
  void add(timeout timer);

  /// Returns false if `answer` says that a rail has failed since it passed its probe.
  bool add(const probe_ended& answer);

  /// Returns the routes that the peer has found, as this node sees them.
  std::vector<protocols::ip_route> add_theirs(drivers::endpoint_address theirs);

  /// Goes on as far as the answers allow, and returns the plan once it is final. Its `rails` are
  /// left for the caller. Throws `std::runtime_error` if there can be no link.
  std::optional<link_rails> advance();

  /// The drivers that may hold something of this link. A caller that disconnects one takes it out.
  std::vector<const driver_entry*>& holders() noexcept { return holders_; }

  /// The drivers of rails that have failed their trial. They must have disconnected before the next
  /// `advance`.
  std::vector<const driver_entry*> take_failed() noexcept { return std::exchange(failed_, {}); }

  const driver_entry* driver_for(const protocols::rail& planned) const {
    return offering_[planned.mine];
  }
  drivers::endpoint_address& theirs() { return *theirs_; }

  /// Closes the descriptors that the offers hold, and ends any trial.
  void drop_offers();

private:
  std::string unsuited(const driver_entry& driver) const;
  [[noreturn]] void give_up(std::string_view problem) const;
  void introduce();
  protocols::link_plan make_plan();
  bool start_trial(const protocols::link_plan& plan);
  bool finish_trial();

  const route& to_;
  address<timeout> owner_;
  bool is_local_;
  std::size_t awaited_ = 0; ///< Drivers that have yet to answer.
  drivers::endpoint_address mine_;
  std::vector<const driver_entry*> offering_; ///< In the order of the offers in `mine_`.
  std::vector<protocols::rail_end> own_ends_; ///< Likewise.
  std::vector<const driver_entry*> holders_;
  std::vector<const driver_entry*> failed_;
  std::vector<protocols::ip_route> routes_;
  std::optional<drivers::endpoint_address> theirs_;
  std::vector<protocols::link_plan::refusal> passed_over_;

  std::optional<rail_trial> trial_;
  int trials_ = 0;
  std::vector<protocols::probe_result> probes_;
  std::uint64_t told_ = 0;  ///< The steps of the exchange that this end has sent.
  std::uint64_t heard_ = 1; ///< The step of the peer's that comes next.
  /// The peer's reports, by step. They can overtake each other while the nodes have several control
  /// sockets.
  std::map<std::uint64_t, std::vector<rail_trial::offer>> reports_;
};

} // namespace troupe::actors
