#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "actors/runtime/lane.hpp"

namespace troupe::detail {
class engine;
}

namespace troupe::actors {

class progress_engine;

/// The users' code on a lane: their pinned actors, and the way to those on CAF's scheduler.
///
/// It runs only while a thread serves the lane, and so never inside a post.
class user_executor {
public:
  /// `keep_alive` owns the objects that the other arguments refer to.
  user_executor(caf::actor_system& system, lane& home, progress_engine& progress,
                const std::weak_ptr<detail::engine>& keep_alive);

  // Any thread may call these.

  /// The context that runs an actor on the lane, or on CAF's scheduler once the lane has stopped.
  const std::shared_ptr<seam::context>& pinning() const noexcept { return pinning_base_; }

  bool due() const noexcept { return due_; }
  bool any_pinned() const noexcept { return any_pinned_.load(std::memory_order_relaxed); }

  /// Gets a thread to serve the lane soon.
  void request_service() noexcept;

  /// Gets a thread to poll for the answer to a message that `sender` has sent to another node.
  void expect_answer(seam::context* sender) noexcept;

  // Only the thread that has entered the lane may call these.

  /// The context for all that users' code on the lane sends and spawns.
  seam::context* scheduling() noexcept { return &scheduling_; }

  [[gnu::noinline]] void run() noexcept;

  /// Must be called just before the lane retires.
  void stop() noexcept;

private:
  class poll_job;

  class pinning_context final : public seam::executor {
  public:
    pinning_context(caf::actor_system& system, user_executor& owner)
        : executor{system}, host{system}, home{&owner.home_}, owner{&owner} {}

    caf::actor_system& host;
    const lane* home;
    std::mutex mutex;     ///< Guards the rest.
    user_executor* owner; ///< Null once the lane has stopped.
    std::vector<seam::task> from_outside;

  private:
    void run_later(seam::task job) override;
  };

  class scheduling_context final : public seam::executor {
  public:
    scheduling_context(caf::actor_system& system, user_executor& owner)
        : executor{system}, owner_{owner} {}

  private:
    void run_later(seam::task job) override;

    user_executor& owner_;
  };

  void poll_from_scheduler(seam::context* worker) noexcept;

  caf::actor_system& system_;
  lane& home_;
  progress_engine& progress_;
  const std::weak_ptr<detail::engine>& keep_alive_;
  std::shared_ptr<pinning_context> pinning_;
  std::shared_ptr<seam::context> pinning_base_;
  scheduling_context scheduling_;
  std::atomic<bool> due_ = false;
  std::atomic<bool> woken_from_outside_ = false;
  std::atomic<bool> any_pinned_ = false;
  std::atomic<bool> job_polls_ = false;

  // The lane guards these.
  std::vector<seam::task> awake_;
  std::vector<seam::task> running_;
};

} // namespace troupe::actors
