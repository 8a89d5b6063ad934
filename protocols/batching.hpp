#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>

namespace troupe::protocols {

/// Decides when short messages wait for the next poll, so that they share a packet.
///
/// A socket sends inside the post, and takes as long for one message as for a hundred. So messages
/// that closely follow a packet wait. While a caller posts burst after burst, the first message of
/// each burst waits too, until one has waited in vain.
class batching {
public:
  using clock = std::chrono::steady_clock;

  /// `latency` is that of the rail.
  explicit batching(std::chrono::nanoseconds latency) noexcept : latency_{latency} {}

  /// Whether a message of `bytes` must wait, given how many `polls` the lane has made.
  bool holds_back(std::size_t bytes, std::uint64_t polls, clock::time_point now) noexcept {
    constexpr int latencies_between_bursts = 16;
    if (waiter_ != waiter::none && polls != held_in_poll_)
      return false;
    const bool follows = polls == sent_in_poll_ && now - sent_at_ < latency_;
    if (!follows && (!is_bursting_ || now - sent_at_ >= latencies_between_bursts * latency_))
      return false;
    first_bytes_ = bytes;
    waiter_ = follows ? waiter::follower : waiter::leader;
    held_in_poll_ = polls;
    return true;
  }

  void note_packet(std::size_t bytes, std::uint64_t polls, clock::time_point now) noexcept {
    // Some pairs never merge, since their first message is waited for. Trying costs each a poll.
    constexpr int pairs_between_tries = 32;
    if (waiter_ == waiter::none || bytes > first_bytes_) {
      is_bursting_ = waiter_ != waiter::none;
    } else {
      pairs_to_skip_ =
          waiter_ == waiter::leader ? pairs_between_tries : std::max(pairs_to_skip_ - 1, 0);
      is_bursting_ = pairs_to_skip_ == 0;
    }
    waiter_ = waiter::none;
    sent_in_poll_ = polls;
    sent_at_ = now;
  }

  bool is_bursting() const noexcept { return is_bursting_; }

private:
  /// Which message waits for the next poll.
  enum class waiter : std::uint8_t {
    none,
    leader,   ///< The first of what may be another burst.
    follower, ///< It closely follows a packet, as a flush does its put, so a burst has begun.
  };

  std::chrono::nanoseconds latency_;
  clock::time_point sent_at_;
  std::uint64_t sent_in_poll_ = 0;
  std::uint64_t held_in_poll_ = 0;
  std::size_t first_bytes_ = 0; ///< Of the message that waits.
  waiter waiter_ = waiter::none;
  bool is_bursting_ = false;
  int pairs_to_skip_ = 0;
};

} // namespace troupe::protocols
