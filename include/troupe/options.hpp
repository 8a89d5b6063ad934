// What an operation takes besides its data: sources, tags, deadlines and options.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <limits>
#include <map>
#include <string>

#include <troupe/gpu_stream.hpp>

namespace troupe {

/// Values of settings by name, as in docs/settings.md.
using setting_values = std::map<std::string, std::string>;

/// Accepts a message from every rank. It is not -1, so that a rank computed wrongly is an error.
inline constexpr int any_source = std::numeric_limits<int>::min();

/// The tags that a receive accepts: those equal to `bits` wherever `mask` is set.
struct tag_pattern {
  /// Accepts this one tag.
  constexpr tag_pattern(std::uint64_t tag) noexcept : bits{tag} {}

  std::uint64_t bits;
  std::uint64_t mask = ~std::uint64_t{0};
};

/// Accepts every tag that equals `tag` in the bits of `mask`.
constexpr tag_pattern masked(std::uint64_t tag, std::uint64_t mask) noexcept {
  tag_pattern pattern{tag & mask};
  pattern.mask = mask;
  return pattern;
}

/// Accepts every tag.
inline constexpr tag_pattern any_tag = masked(0, 0);

/// A moment on the steady clock, given as such or as a duration from now. By default, never.
class deadline {
public:
  using clock = std::chrono::steady_clock;

  /// Never.
  constexpr deadline() noexcept = default;

  /// At `when`.
  constexpr deadline(clock::time_point when) noexcept : when_{when} {}

  /// After `delay` from now.
  template <class Rep, class Period>
  deadline(std::chrono::duration<Rep, Period> delay) noexcept {
    using seconds = std::chrono::duration<double>;
    // Longer delays, such as hours::max(), would overflow the clock.
    if (seconds{delay} <= seconds::zero())
      when_ = clock::now();
    else if (seconds{delay} < std::chrono::years{100})
      when_ = clock::now() + std::chrono::ceil<clock::duration>(delay);
  }

  /// The moment; `time_point::max()` for never.
  constexpr clock::time_point when() const noexcept { return when_; }

private:
  clock::time_point when_ = clock::time_point::max();
};

/// The `deadline` of an operation's options. A duration counts from each call that is given it, so
/// options can be kept and used again. By default, there is no limit.
class time_limit {
public:
  /// None.
  constexpr time_limit() noexcept = default;

  /// The same moment for every call.
  constexpr time_limit(deadline moment) noexcept
      : ticks_{std::max(moment.when().time_since_epoch(), duration{})} {}
  constexpr time_limit(deadline::clock::time_point moment) noexcept
      : time_limit{deadline{moment}} {}

  /// `delay` after each call.
  template <class Rep, class Period>
  constexpr time_limit(std::chrono::duration<Rep, Period> delay) noexcept {
    using seconds = std::chrono::duration<double>;
    if (seconds{delay} <= seconds::zero())
      ticks_ = {};
    else if (seconds{delay} < std::chrono::years{100})
      ticks_ = -std::chrono::ceil<duration>(delay);
  }

  /// Whether there is a limit.
  constexpr bool is_set() const noexcept { return ticks_ != duration::max(); }

  /// The moment, for a call that is made now.
  deadline::clock::time_point when() const noexcept {
    return ticks_ < duration{} ? deadline::clock::now() - ticks_
                               : deadline::clock::time_point{ticks_};
  }

  /// As `when`.
  operator deadline() const noexcept { return when(); }

private:
  using duration = deadline::clock::duration;

  duration ticks_ = duration::max(); // A moment; or a delay, negated.
};

/// Options of the calls that have only a deadline, and by default wait for ever.
struct wait_options {
  /// An operation that still waits by then fails with `errc::timed_out`. A stream's call has then
  /// moved no block; an active message, a remote call, an atomic or a flush has not started.
  time_limit deadline = {};
};

/// Options of the calls that need an answer from other nodes.
struct call_options {
  /// Ten seconds from the call, unless given.
  time_limit deadline = std::chrono::seconds{10};
};

/// Options of `group::send`.
struct send_options {
  /// A send still unmatched by then is withdrawn, and fails with `errc::timed_out`.
  time_limit deadline = {};
  /// Under the `priority` strategy, higher values overtake waiting messages with other tags.
  int priority = 0;
  /// Completes only once a receive has matched the message.
  bool synchronous = false;
  /// The send starts once the work that is now on this stream has finished, and later sends of the
  /// group wait behind it. The stream must be the current device's.
  gpu_stream stream = {};
  /// Later work on that stream waits until it may overwrite the data.
  bool stream_waits = false;
};

/// Options of `group::recv`, `group::recv_new` and `group::probe`.
struct recv_options {
  /// A receive still unmatched by then fails with `errc::timed_out`.
  time_limit deadline = {};
  /// Keeps an `any_source` receive waiting when a member of the group dies.
  bool survive_loss = false;
  /// The most that `recv_new` allocates. A larger message fails it and stays receivable.
  std::uint64_t max_bytes = std::uint64_t{1} << 30;
  /// The receive starts once the work that is now on this stream has finished.
  gpu_stream stream = {};
  /// Later work on that stream waits until the receive has ended, and then sees its data.
  bool stream_waits = false;
};

} // namespace troupe
