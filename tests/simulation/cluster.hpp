// Nodes of the real engine, on one thread, over a network and a control plane that are simulated.
#pragma once

#include <deque>
#include <set>

#include <troupe/troupe.hpp>

#include "drivers/control/control_plane.hpp"
#include "tests/simulation/timeline.hpp"

namespace troupe::simulation {

using bytes = std::vector<std::byte>;

class wire_driver;

/// What the drivers of one rail do.
struct rail_manners {
  duration delay = 20us;
  std::uint64_t packet_bytes = 4096;
  bool lends = false;
  bool reads = false;
  bool writes = false;
};

class cluster {
public:
  cluster(timeline& time, int size, std::vector<rail_manners> rails,
          const setting_values& settings);
  cluster(const cluster&) = delete;
  cluster& operator=(const cluster&) = delete;
  ~cluster();

  timeline& time() const noexcept { return time_; }
  int size() const noexcept { return static_cast<int>(sessions_.size()); }
  const node& operator[](int rank) { return *wake(rank).handle; }
  group world(int rank) { return (*this)[rank].world(); }

  /// Runs until `done`. Returns false if that takes longer than `patience`.
  bool run(const std::function<bool()>& done, duration patience);

  // Faults.

  /// From now on the rank does nothing, and the others learn of that within `delay`.
  void kill(int rank, protocols::loss::kind how, duration delay);
  void partition(const std::set<int>& side, duration delay);
  void break_link(int one, int other);
  void break_driver(int rank, std::size_t rail);
  void close(int rank);

  /// The rank hears nothing for `pause`. If `is_given_up`, the others take it for lost meanwhile.
  void freeze(int rank, duration pause, bool is_given_up);

  /// The next allocations inside an engine each fail once.
  void fail_allocations(std::uint64_t count) noexcept { failing_allocations_ += count; }

  /// Whether the allocation that is being made now must fail.
  static bool fails_allocation() noexcept;

  bool is_dead(int rank) const { return session_of(rank).is_dead; }
  bool is_closed(int rank) const { return session_of(rank).closing.has_value(); }

  /// Whether either rank has been told that the other is lost, or has hung up on it.
  bool are_parted(int one, int other) const {
    return parted_.contains({one, other}) || parted_.contains({other, one});
  }

  /// Closes every node, and returns the ranks that are still open after `patience`.
  std::vector<int> close_all(duration patience);

  /// If set, it sees each packet that leaves.
  std::function<void(bytes&)> tamper;

private:
  friend class wire_driver;
  class control;

  struct job_session {
    std::optional<node> handle = {};
    drivers::control_plane::reporter report = {};
    std::vector<wire_driver*> drivers = {};
    std::optional<request> closing = {};
    std::set<int> callers = {};
    moment thaws = {};
    bool is_dead = false;
    bool has_left = false;
  };

  const job_session& session_of(int rank) const {
    return sessions_.at(static_cast<std::size_t>(rank));
  }
  job_session& session_of(int rank) { return sessions_.at(static_cast<std::size_t>(rank)); }
  job_session& wake(int rank) { return session_of(*awake_.insert(rank).first); }
  bool is_cut(int one, int other) const;
  void tell(int from, int to, const std::function<void()>& arrival);
  void report(int to, int about, drivers::control_plane::news what);
  void poll_awake();

  timeline& time_;
  protocols::membership members_;
  std::vector<rail_manners> rails_;
  std::deque<job_session> sessions_;
  std::set<int> awake_;
  std::uint64_t failing_allocations_ = 0;
  std::set<int> side_;
  std::set<std::pair<int, int>> parted_;
  std::map<std::pair<int, int>, moment> last_told_;
};

} // namespace troupe::simulation
