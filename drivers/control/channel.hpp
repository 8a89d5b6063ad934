#pragma once

#include <span>
#include <system_error>
#include <vector>

#include "drivers/control/frame.hpp"

namespace troupe::drivers {

/// What a channel throws when the system has given up on the other end.
struct silent_host : std::runtime_error {
  silent_host() : runtime_error{"its host has stopped answering"} {}
};

/// A socket that carries frames. On TCP, each follows its kind and its length.
class channel {
public:
  explicit channel(descriptor socket) noexcept;

  const descriptor& socket() const noexcept { return socket_; }
  bool is_tcp() const noexcept { return tcp_; }

  /// As `send_frame`. On TCP it waits briefly for room, since half a frame cannot be taken back.
  std::error_code send(frame_kind kind, std::span<const std::byte> body = {},
                       std::span<const descriptor> descriptors = {}) const noexcept;

  /// As `receive_frame`.
  receipt receive(frame& into);

private:
  struct header {
    frame_kind kind;
    std::uint32_t bytes;
  };

  bool await_room() const noexcept;
  receipt fill(std::size_t bytes);

  descriptor socket_;
  bool tcp_;
  std::vector<std::byte> partial_;
};

} // namespace troupe::drivers
