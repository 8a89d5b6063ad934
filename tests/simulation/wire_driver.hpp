#pragma once

#include <troupe/driver.hpp>

#include "tests/simulation/cluster.hpp"

namespace troupe::simulation {

/// One rail of one node. It delays all that it carries, and refuses whatever a driver may.
class wire_driver final : public driver, completion_source {
public:
  wire_driver(cluster& nodes, int rank, std::size_t rail)
      : nodes_{nodes}, time_{nodes.time()}, manners_{nodes.rails_.at(rail)}, rank_{rank},
        rail_{rail} {}

  /// Its next poll throws.
  void break_down() noexcept { is_broken_ = true; }

  /// If it has a link with `rank`, adds an event there.
  void add_event(int rank, driver_event::type what, track_kind track, bytes packet = {},
                 std::uint64_t token = 0);

private:
  struct far_end {
    int rank = -1; ///< Until it is connected.
    std::array<moment, 2> last_arrival = {};
    std::array<bytes, 2> windows = {};
  };

  struct exposure {
    link_id link;
    std::span<std::byte> memory;
    std::uint64_t token;
  };

  capabilities declare() const override;
  rail_traits describe() const override;
  completion_source& source() noexcept override { return *this; }
  driver_offer offer(link_id link) override;
  void connect(link_id link, const driver_offer& theirs) override;
  bool disconnect(link_id link) override;
  send_window lend(track_id track, std::size_t size) override;
  void send_lent(track_id track, std::span<std::byte> packet) override;
  void post_send(track_id track, std::span<const std::span<const std::byte>> segments) override;
  std::optional<remote_key> expose(link_id link, const const_layout& payload) override;
  std::optional<remote_key> admit(link_id link, const layout& destination,
                                  std::uint64_t token) override;
  void conceal(link_id link, const remote_key& key) override;
  bool read(link_id link, const remote_key& key, const layout& destination, std::uint64_t offset,
            std::uint64_t size, std::uint64_t token) override;
  void write(link_id link, const remote_key& key, const const_layout& source, bool immediate,
             std::uint64_t token) override;
  std::size_t poll(std::span<driver_event> events) override;
  bool peek() override { return !events_.empty(); }

  wire_driver& at(int rank) const { return *nodes_.session_of(rank).drivers.at(rail_); }
  duration delay() const { return manners_.delay / 4 + time_.up_to(4 * manners_.delay); }
  void transmit(track_id track, bytes packet);
  std::optional<remote_key> key_for(link_id link, std::span<const std::byte> memory,
                                    std::uint64_t token);

  cluster& nodes_;
  timeline& time_;
  rail_manners manners_;
  int rank_;
  std::size_t rail_;
  bool is_broken_ = false;
  std::map<link_id, far_end> ends_;
  std::map<int, link_id> links_; ///< By rank.
  std::map<std::uint64_t, exposure> exposed_;
  std::uint64_t keys_ = 0;
  std::deque<std::pair<driver_event, bytes>> events_;
  std::vector<bytes> lent_; ///< Until the next poll.
};

} // namespace troupe::simulation
