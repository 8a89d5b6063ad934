#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "actors/runtime/actor_runner.hpp"
#include "actors/runtime/lane.hpp"
#include "protocols/spin_gauge.hpp"

namespace troupe::actors {

class progress_engine;

/// The users' code on a lane: their pinned actors, and the way to those on CAF's scheduler.
///
/// It runs only while a thread serves the lane, and so never inside a post.
class user_executor {
public:
  /// If `lends_threads`, the progress threads also run scheduled actors.
  user_executor(caf::actor_system& system, lane& home, progress_engine& progress,
                bool lends_threads);

  // Any thread may call these.

  /// The context that runs an actor on the lane, or on CAF's scheduler once the lane has stopped.
  const std::shared_ptr<seam::context>& pinning() const noexcept { return pinning_base_; }

  bool due() const noexcept { return due_; }
  bool any_pinned() const noexcept { return any_pinned_.load(std::memory_order_relaxed); }

  actor_runner& runner() noexcept { return runner_; }

  /// Changes with each `note_response`.
  std::uint32_t responses() const noexcept { return responses_.load(std::memory_order_relaxed); }

  void note_request() noexcept { requests_.fetch_add(1, std::memory_order_relaxed); }

  /// Sees that the lane is attended, since an actor has sent a message to another node.
  void expect_answer() noexcept;

  /// As `expect_answer`, for a blocking actor, which is about to sleep until the response.
  /// While that pays, its thread first polls until `responses` is no longer `before`.
  void await_response(std::uint32_t before) noexcept;

  // Only the thread that has entered the lane may call these.

  /// The context for all that users' code on the lane sends and spawns.
  seam::context* scheduling() noexcept { return &scheduling_; }

  void note_response() noexcept { responses_.store(responses() + 1, std::memory_order_relaxed); }

  [[gnu::noinline]] void run() noexcept;

  /// Must be called just before the lane retires.
  void stop() noexcept;

private:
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

  caf::actor_system& system_;
  lane& home_;
  progress_engine& progress_;
  std::shared_ptr<pinning_context> pinning_;
  std::shared_ptr<seam::context> pinning_base_;
  scheduling_context scheduling_;
  actor_runner runner_;
  std::atomic<std::uint32_t> requests_ = 0;
  std::atomic<std::uint32_t> responses_ = 0;
  std::atomic<bool> due_ = false;
  std::atomic<bool> woken_from_outside_ = false;
  std::atomic<bool> any_pinned_ = false;
  std::atomic<bool> has_blocking_poller_ = false;
  protocols::spin_gauge blocking_gauge_; ///< Guarded by `has_blocking_poller_`.

  // The lane guards these.
  std::vector<seam::task> awake_;
  std::vector<seam::task> running_;
};

} // namespace troupe::actors
