#pragma once

#include <poll.h>

#include <chrono>
#include <optional>
#include <system_error>

#include "drivers/ip/tcp.hpp"

namespace troupe::drivers {

/// Connects a socket. It starts afresh every two seconds, so that it gets through as soon as a cut
/// has healed, and not after TCP's ever longer pauses.
class dialler {
public:
  using clock = std::chrono::steady_clock;

  explicit dialler(dial_plan plan) : plan_{std::move(plan)} { start(); }

  const dial_plan& plan() const noexcept { return plan_; }
  pollfd awaited() const noexcept { return {socket_.get(), POLLOUT, 0}; }

  /// When it must be served, whatever its socket does.
  clock::time_point next_try() const noexcept { return next_try_; }

  /// Why the last try has failed, until one gets further. Another follows regardless.
  std::error_code failure() const noexcept { return failure_; }

  /// Gives the socket once it is connected.
  descriptor serve() {
    if (pollfd ready = awaited(); ::poll(&ready, 1, 0) > 0) {
      descriptor ended = std::exchange(socket_, {});
      if (failure_ = dial_result(ended); !failure_)
        return ended;
    } else if (clock::now() >= next_try_) {
      start();
    }
    return {};
  }

private:
  void start() noexcept {
    next_try_ = clock::now() + std::chrono::seconds{2};
    socket_ = {};
    try {
      socket_ = dial(plan_);
    } catch (const std::system_error& refused) {
      failure_ = refused.code();
    }
  }

  dial_plan plan_;
  descriptor socket_;
  clock::time_point next_try_;
  std::error_code failure_;
};

} // namespace troupe::drivers
