#pragma once

#include "tests/simulation/control/judge.hpp"

namespace troupe::simulation {

inline constexpr duration failure_timeout = 5s;

struct world_shape {
  std::size_t hosts;
  std::size_t seeds;
  duration latency;
  duration connect_timeout;
  bool caps_back_off;
};

/// The hosts of a cluster, each with one member at a time, and the faults that can strike them.
/// Each host's clock is up to a twelfth fast or slow.
class world {
public:
  enum class crash_kind : std::uint8_t { process, seen_by_launcher, host };

  world(timeline& time, const world_shape& shape, bool traces);

  std::size_t size() const noexcept { return hosts_.size(); }
  judge& rules() noexcept { return rules_; }

  /// Null unless that host's member is running.
  member_model* running_on(std::size_t host) const;

  /// Does nothing while that host has a process.
  void start(std::size_t host);

  // These three do nothing unless that host's member is running.

  void crash(std::size_t host, crash_kind how);
  void terminate(std::size_t host);
  void freeze(std::size_t host, duration how_long);

  void cut(std::size_t from, std::size_t to, duration how_long);
  void reset(std::size_t one, std::size_t other);

  /// Returns at once when a guarantee is broken.
  void run_for(duration time);

  /// Requires that the cluster is whole within `limit`.
  void await_whole(duration limit);

  /// Kills every process, and checks that each has closed all its descriptors.
  void end();

private:
  struct host_state {
    std::int64_t drift;
    member_model* member = nullptr;
    process* last = nullptr; ///< The member's, or its launcher's.
  };

  process& add_process(std::size_t host);

  timeline& time_;
  world_shape shape_;
  protocols::settings settings_;
  network wires_;
  judge rules_;
  std::vector<host_state> hosts_;
  std::deque<process> processes_;
  std::deque<member_model> members_;
  moment review_at_;
};

} // namespace troupe::simulation
