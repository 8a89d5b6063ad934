#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "actors/runtime/caf_seam.hpp"
#include "drivers/standby.hpp"

namespace troupe::actors {

/// Runs the users' scheduled actors that a progress thread has woken on that same thread, outside
/// the lane, which spares each message a hand-off. One thread at a time does so, and for a short
/// while. All else goes to CAF's scheduler: actors that have lately been slow, and the rest of a
/// batch that is taking long.
class actor_runner {
public:
  /// `host` is the context of what the actors send. It must pass the actors that they wake to
  /// `take`.
  actor_runner(caf::actor_system& system, seam::context& host, bool is_enabled) noexcept
      : system_{system}, host_{host}, is_enabled_{is_enabled} {}

  bool is_enabled() const noexcept { return is_enabled_; }

  /// A thread that runs actors keeps the result for all its life.
  std::unique_ptr<seam::lent_thread> enlist_thread() const {
    return is_enabled_ ? std::make_unique<seam::lent_thread>(system_) : nullptr;
  }

  /// Returns `poll()`. The actors that it wakes are kept for this thread.
  template <class Poll>
  bool collect(Poll poll) noexcept {
    collector() = is_enabled_ ? this : nullptr;
    const bool result = poll();
    collector() = nullptr;
    return result;
  }

  /// Keeps an actor that has been woken, or else hands it to the scheduler.
  void take(seam::task job);

  /// Hands the kept actors to the scheduler, and keeps no more during this `collect`.
  void stop_collecting() noexcept;

  bool has_ready() const noexcept { return has_ready_.load(std::memory_order_relaxed); }

  /// Returns whether this thread must now call `run`.
  bool claim() noexcept;

  /// Runs the kept actors. Sets the timer of `standby` for a `rescue` if actors wait behind the
  /// first, or if the lane `is_unarmed`.
  void run(drivers::standby& standby, bool is_unarmed) noexcept;

  /// Returns whether an actor has kept its thread for long. Those behind it go to the scheduler.
  bool rescue(drivers::standby& standby) noexcept;

  /// From now on every actor goes to the scheduler. Returns the thread that is running a batch, if
  /// any.
  std::thread::id stop() noexcept;

private:
  using clock = std::chrono::steady_clock;

  struct slow_actor {
    const void* identity = nullptr;
    int turns_away = 0; ///< On the scheduler, before it is tried here again.
  };

  static actor_runner*& collector() noexcept {
    [[gnu::tls_model("initial-exec")]] static constinit thread_local actor_runner* current =
        nullptr;
    return current;
  }

  slow_actor& record_of(seam::task job) noexcept;
  void hand_back_all() noexcept;

  caf::actor_system& system_;
  seam::context& host_;
  bool is_enabled_;
  std::atomic<bool> has_ready_ = false;

  std::mutex mutex_; ///< Guards the rest.
  std::vector<seam::task> ready_;
  std::size_t next_ = 0;
  std::thread::id claimant_;
  std::optional<clock::time_point> watched_since_; ///< The start of a batch that may need a rescue.
  bool has_stopped_ = false;
  std::array<slow_actor, 64> slow_;
};

} // namespace troupe::actors
