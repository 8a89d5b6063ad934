#pragma once

#include <atomic>
#include <chrono>
#include <mutex>

#include "drivers/doorbell.hpp"

namespace troupe::drivers {

/// Where a lane's progress threads sleep. The descriptors and the timer can be changed without
/// waking a thread. Each event wakes only the thread that fell asleep last. Any thread may call.
class standby {
public:
  using clock = std::chrono::steady_clock;

  enum class cause : std::uint8_t { timer, event };

  /// Throws `std::system_error`.
  standby();

  /// Has `descriptor` wake a thread once, as soon as it is readable. Returns false if the system
  /// refuses.
  bool listen_to(int descriptor) const noexcept;
  void ignore(int descriptor) const noexcept;

  void ring() const noexcept { bell_.ring(); }

  /// Has the timer run out at `when`, unless it will sooner. It keeps only the earliest time.
  void wake_by(clock::time_point when) noexcept {
    if (when < due_.load(std::memory_order_relaxed))
      set_timer(when);
  }

  cause await() noexcept;

private:
  void set_timer(clock::time_point when) noexcept;

  descriptor poller_;
  descriptor timer_;
  doorbell bell_;
  std::mutex mutex_; ///< Keeps `due_` and the timer alike.
  std::atomic<clock::time_point> due_ = clock::time_point::max();
};

} // namespace troupe::drivers
