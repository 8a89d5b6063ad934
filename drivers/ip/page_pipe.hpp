#pragma once

#include <sys/types.h>

#include <optional>
#include <span>

#include "drivers/descriptor.hpp"

namespace troupe::drivers {

/// Lends a socket the pages of a payload, so that the kernel need not copy them. It reads them
/// until the other end has, so they must not change before that end says so.
///
/// The pages pass through a pipe, which serves any number of sockets. What a full socket leaves
/// there keeps the others out.
class page_pipe {
public:
  /// As a `send` that does not wait and raises no signal. The next call for `socket` must go on
  /// where this one has ended. Returns nothing if the caller must copy instead.
  std::optional<ssize_t> send(int socket, std::span<const std::byte> bytes) noexcept;

  /// Drops what `socket` has left in the pipe.
  void forget(int socket) noexcept;

private:
  /// Makes the pipe if there is none. Returns whether both ends are open.
  bool open() noexcept;

  /// Puts the start of `bytes` into the empty pipe. Returns whether any went in.
  bool take(int socket, std::span<const std::byte> bytes) noexcept;

  descriptor read_end_;
  descriptor write_end_;
  int socket_ = -1;
  std::size_t held_ = 0; ///< Bytes for `socket_`.
};

} // namespace troupe::drivers
