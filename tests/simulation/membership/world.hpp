// Processes that run the membership protocol and the handover of shards, on a network with faults.
#pragma once

#include <deque>
#include <memory>

#include "protocols/cluster/membership.hpp"
#include "protocols/cluster/placement.hpp"
#include "tests/simulation/timeline.hpp"

namespace troupe::simulation {

inline constexpr duration failure_timeout = 5s;

struct world_shape {
  std::size_t processes;
  std::size_t seeds;
  std::size_t hosts;
  duration latency;
  bool drifts; ///< Whether each clock is up to a twelfth fast or slow.
};

class world {
public:
  world(timeline& time, const world_shape& shape);
  ~world();

  void start(std::size_t process);
  void crash(std::size_t process);

  /// Drains and leaves, as on SIGTERM.
  void terminate(std::size_t process);
  void freeze(std::size_t process, duration how_long);

  /// Loses what `from` sends to `to`.
  void cut(std::size_t from, std::size_t to, duration how_long);

  /// Ends the link between two processes, and leaves the network as it is.
  void reset(std::size_t one, std::size_t other);

  /// Throws `std::runtime_error` as soon as a guarantee is broken.
  void run_for(duration time);

  /// Whether all running processes serve in one view, and every watched shard runs.
  bool is_whole() const;

  bool is_running(std::size_t process) const;
  std::uint64_t views() const noexcept { return views_.size(); }
  std::uint64_t rejoins() const noexcept { return rejoins_; }

  /// The most messages that any process has sent and received since the last call.
  std::uint64_t take_busiest();

  /// How long a running process has been without its lease, at most, since the last call.
  duration take_longest_lapse();

  /// For a run that has failed.
  std::string describe() const;

private:
  struct process;

  process* holder_of(peer id) const;
  void begin_life(process& own, clusters::membership::memory remembered);
  void transmit(process& from, const clusters::member_entry& to, const clusters::envelope& message);
  void visit(process& own, const std::function<void(clusters::time_point)>& work);
  void follow_view(process& own);
  void report_unlinked(process& own, peer other, duration delay);
  void release(process& from, peer to, std::size_t role, std::uint64_t number);
  void forget_cluster(std::size_t process);
  void check_fence(std::pair<std::uint64_t, std::size_t> shard, std::uint64_t fence, peer owner);
  void check();

  timeline& time_;
  world_shape shape_;
  std::vector<std::unique_ptr<process>> processes_;
  std::map<peer, process*> living_;
  std::map<std::pair<std::size_t, std::size_t>, moment> cut_until_;
  std::set<std::pair<peer, peer>> ended_links_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::vector<clusters::member_entry>> views_;
  std::map<std::pair<std::uint64_t, std::size_t>, std::pair<std::uint64_t, peer>> fences_;
  std::set<std::size_t> informed_seeds_; ///< Those that know of a cluster.
  bool may_found_anew_ = false;
  std::uint64_t rejoins_ = 0;
};

} // namespace troupe::simulation
