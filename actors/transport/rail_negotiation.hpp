#pragma once

#include <optional>
#include <string>
#include <vector>

#include "actors/transport/lane_actor.hpp"

namespace troupe::actors {

/// How a peer actor chooses its link's rails: it asks the drivers that suit the peer for offers,
/// swaps those with the peer, and plans from both sets.
class rail_negotiation : actor_part {
public:
  rail_negotiation(const environment& known, const route& to);

  bool is_local() const noexcept { return is_local_; }

  /// Returns the drivers to ask. Each answer must then go to `add`.
  std::vector<const driver_entry*> start(std::vector<protocols::ip_route> routes);

  /// Sends the offers to the peer after the last one. Returns false if none has succeeded.
  bool add(offered answer);

  /// Returns the routes that the peer has found, as this node sees them.
  std::vector<protocols::ip_route> add_theirs(drivers::endpoint_address theirs);

  /// The plan, once both ends have made their offers. Its `rails` are left for the caller.
  std::optional<link_rails> conclude();

  /// `problem`, and why each driver was passed over.
  std::string explain(std::string_view problem) const;

  const driver_entry* driver_for(const protocols::rail& planned) const {
    return offering_[planned.mine];
  }
  drivers::endpoint_address& theirs() { return *theirs_; }

  /// Closes the descriptors that the offers hold.
  void drop_offers();

private:
  std::string unsuited(const driver_entry& driver) const;

  const route& to_;
  bool is_local_;
  std::size_t awaited_ = 0; ///< Drivers that have yet to answer.
  drivers::endpoint_address mine_;
  std::vector<const driver_entry*> offering_; ///< In the order of the offers in `mine_`.
  std::vector<protocols::ip_route> routes_;
  std::optional<drivers::endpoint_address> theirs_;
  std::vector<protocols::link_plan::refusal> passed_over_;
};

} // namespace troupe::actors
