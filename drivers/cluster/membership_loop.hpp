#pragma once

#include <future>
#include <mutex>

#include "drivers/cluster/member_sockets.hpp"
#include "drivers/doorbell.hpp"
#include "drivers/join/seeds.hpp"
#include "protocols/cluster/membership.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// Runs a node's `membership` on sockets and the clock. It has a thread to itself, so that a lease
/// depends on no lane and on no user's code.
class membership_loop {
public:
  using clock = std::chrono::steady_clock;
  using task = std::function<void(clusters::membership&, clock::time_point)>;

  /// Is called after each step, before the step's messages leave. Returns the latest time for the
  /// next step.
  using observer = absl::FunctionRef<clock::time_point(clusters::membership&)>;

  /// With `founds`, the node is its own only seed.
  membership_loop(const protocols::settings& settings, keyring keys, bool founds);

  // Any thread may call these.

  /// Queues `work` for the current `run`, or for the next if none is in progress.
  void post(task work);
  void adopt(std::list<connection>& callers);

  // Only the thread that calls `run` may call these.

  struct outcome {
    clusters::membership::ending why;
    clusters::membership::memory passed_on;
  };

  /// Takes part in the cluster as `self`, and returns when that identity has ended.
  outcome run(const member_record& self, clusters::membership::memory remembered, observer observe);

  member_sockets& sockets() noexcept { return sockets_; }

  /// Why the node has not joined so far.
  std::string describe_seeds(const clusters::membership& protocol) const;

private:
  void update_seeds(clusters::membership& protocol, clock::time_point now);
  clock::time_point look_for_deaths(clusters::membership& protocol, clock::time_point now) const;

  std::chrono::nanoseconds failure_timeout_;
  std::vector<std::string> entries_;
  bool founds_;
  std::uint64_t host_;
  member_sockets sockets_;
  doorbell bell_;
  std::optional<resolved_seeds> resolved_;
  clock::time_point resolved_at_;
  std::future<resolved_seeds> resolving_; ///< A name server may take longer than a lease lasts.

  std::mutex mutex_;
  std::vector<task> tasks_;
  std::list<connection> callers_;
};

} // namespace troupe::drivers
