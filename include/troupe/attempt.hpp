// What the try form of a post answers.
#pragma once

#include <cstdint>

#include <troupe/request.hpp>

namespace troupe {

/// What has become of a `try_` call.
enum class post_outcome : std::uint8_t {
  done,   ///< It has finished, and its buffer is free.
  posted, ///< Its request will finish.
  retry,  ///< Nothing has happened.
};

/// Why a post must be tried again.
enum class retry_reason : std::uint8_t {
  none,      ///< The outcome is not `retry`.
  lock,      ///< Another thread is running the lane.
  no_packet, ///< The data would have to wait in a packet, and the lane's pool is empty.
  no_room,   ///< As many tried posts wait for the peer as `net_max_sends` allows.
  backlog,   ///< Ordinary posts wait for the peer.
};

/// The answer of a try form whose ordinary form returns a `Request`. Dropping one that was `posted`
/// waits for its request, unless that has been moved out or an exception unwinds past it.
template <class Request>
struct TROUPE_NODISCARD basic_attempt {
  basic_attempt() noexcept = default;
  basic_attempt(post_outcome what, retry_reason why, Request posted = {}) noexcept
      : outcome{what}, reason{why}, pending{std::move(posted)} {}
  basic_attempt(basic_attempt&& other) noexcept = default;

  basic_attempt& operator=(basic_attempt&& other) noexcept {
    const basic_attempt old{std::move(*this)};
    outcome = other.outcome;
    reason = other.reason;
    pending = std::move(other.pending);
    return *this;
  }

  ~basic_attempt() {
    if (outcome == post_outcome::posted)
      detail::finish_attempt(pending);
  }

  post_outcome outcome = post_outcome::retry;
  retry_reason reason = retry_reason::none;
  Request pending = {}; ///< Empty after a retry. If done, it has the status.

  /// Whether the post was taken.
  explicit operator bool() const noexcept { return outcome != post_outcome::retry; }
};

/// The answer of all try forms but the atomics'.
using attempt = basic_attempt<request>;

} // namespace troupe
