#pragma once

#include <sys/types.h>

#include <optional>
#include <span>

#include "drivers/descriptor.hpp"

namespace troupe::drivers {

/// Lends a socket the pages of a payload, so that the kernel need not copy them. The kernel may
/// read the pages until the receiver has read the bytes, so they must not change before the
/// receiver confirms that.
///
/// The pages pass through a pipe, which serves any number of sockets. While it holds bytes that one
/// full socket has not taken, the other sockets must copy.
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
