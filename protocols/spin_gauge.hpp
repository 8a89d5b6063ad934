#pragma once

#include <algorithm>
#include <chrono>

namespace troupe::protocols {

/// Decides whether a thread that has run out of work polls on for a while, or sleeps at once.
///
/// A spin that finds work saves a wake-up, and a spin that finds none costs about two. A spin can
/// also be the very reason that no work comes, if the sender needs this processor. So each time
/// that spinning has stopped paying, it takes more evidence to try again.
class spin_gauge {
public:
  bool pays() const noexcept { return balance_ > 0; }

  void note_spin(bool has_found_work) noexcept {
    if (has_found_work) {
      balance_ = std::min(balance_ + 1, most_balance);
      if (balance_ == most_balance)
        needed_ = std::max(1, needed_ / 2);
    } else if (balance_ = std::max(0, balance_ - 2); balance_ == 0) {
      needed_ = std::min(2 * needed_, most_needed);
    }
  }

  /// Counts a sleep that a spin might have saved.
  void note_short_sleep() noexcept {
    if (!pays() && ++evidence_ >= needed_) {
      evidence_ = 0;
      balance_ = 1;
    }
  }

private:
  static constexpr int most_balance = 8;
  static constexpr int most_needed = 256;

  int balance_ = 0;
  int evidence_ = 0;
  int needed_ = 1;
};

/// Decides how long an idle thread may spin. A thread that has just worked for long is likely to be
/// waiting for the answer to that work. So it may spin for as long as it has worked since it woke.
class spin_allowance {
public:
  using duration = std::chrono::nanoseconds;

  /// About what it costs to sleep and be woken twice.
  static constexpr duration least = std::chrono::microseconds{50};

  duration longest_spin() const noexcept { return std::max(earned_, least); }

  void note_work(duration time) noexcept { earned_ = std::min(earned_ + time, most); }
  void note_spin(duration time) noexcept { earned_ -= std::clamp(time, {}, earned_); }

private:
  /// Beside a longer wait, a wake-up does not matter.
  static constexpr duration most = std::chrono::milliseconds{1};

  duration earned_{};
};

/// Decides whether a spinning thread may yield. That lets a sender on the same processor go on at
/// once. But a thread that computes would keep the processor for its whole time slice, while
/// nobody polls. So long absences may take a hundredth of the time, beyond a first few.
class yield_gauge {
public:
  using time_point = std::chrono::steady_clock::time_point;

  bool allows(time_point now) const noexcept { return now >= resumes_at_ && now < busy_until_; }

  /// Only a thread that has lately had a long batch yields. One that trades single messages does
  /// better to sleep, since its wake-up then moves it to a free processor.
  void note_work(time_point began, time_point ended) noexcept {
    constexpr std::chrono::microseconds long_batch{40};
    constexpr std::chrono::microseconds lately{500};
    if (ended - began >= long_batch)
      busy_until_ = ended + lately;
  }

  void note_yield(time_point left, time_point returned) noexcept {
    constexpr std::chrono::milliseconds long_absence{1};
    constexpr std::chrono::seconds most_saved{1};
    constexpr int pause_per_absence = 100;
    if (returned - left >= long_absence)
      resumes_at_ = std::min(std::max(resumes_at_, returned - most_saved) +
                                 pause_per_absence * (returned - left),
                             returned + most_saved);
  }

private:
  time_point resumes_at_;
  time_point busy_until_;
};

} // namespace troupe::protocols
