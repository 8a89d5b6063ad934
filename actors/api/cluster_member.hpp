#pragma once

#include <condition_variable>
#include <thread>

#include "actors/api/cluster_session.hpp"
#include "drivers/cluster/membership_loop.hpp"

namespace troupe::detail {

/// Runs the membership protocol on a thread of its own, and tells the node of each view and lease.
/// A loss is final for a link, so a member that has been removed gets a new identity and a new
/// engine, and joins again.
class cluster_member {
public:
  using clock = std::chrono::steady_clock;

  /// Sets up `place` to pass on the incoming connections that concern membership.
  cluster_member(cluster_session& session, drivers::job_session& place,
                 const protocols::settings& settings);
  ~cluster_member() { stop(); }

  /// Starts the thread, and returns once the node serves. Throws `errc::cannot_join`.
  void join();

  /// Returns once a view has this member as draining, or the member stops serving, or at `limit`.
  void await_draining(deadline limit);

  /// Leaves for good, once its singletons and entities have stopped; or at `limit`.
  void leave(deadline limit);

  /// Leaves at once, if the member has not left yet, and waits for the thread.
  void stop() noexcept;

private:
  void prepare(drivers::job_session& place);
  void run() noexcept;
  void give_up_lease(const std::string& why);
  bool renew();
  clock::time_point observe(clusters::membership& protocol);
  void log_view(const clusters::view* current, bool is_serving) const;
  void publish(const clusters::membership& protocol, clock::time_point now);
  void watch_join(const clusters::membership& protocol, clock::time_point now);
  clock::time_point leave_if_due(clusters::membership& protocol, clock::time_point now);
  void warn_once(const std::string& why);

  cluster_session& session_;
  const protocols::settings settings_;
  const drivers::logger log_{settings_};
  drivers::job_session prototype_; ///< What each identity starts from. It has the TCP listener.
  drivers::membership_loop loop_;

  // Only the thread touches these.
  std::shared_ptr<engine> engine_;
  actors::membership_state::snapshot published_;
  clock::time_point join_by_;
  std::set<std::string> warnings_;
  bool has_joined_ = false;
  bool has_left_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<std::string> join_failure_; ///< Set by the first join: empty if it succeeded.
  std::optional<clock::time_point> leave_by_;
  std::mutex thread_mutex_; ///< Guards `thread_`.
  std::thread thread_;
};

} // namespace troupe::detail
