#pragma once

#include <memory>
#include <span>
#include <system_error>
#include <utility>
#include <vector>

#include "drivers/control/frame.hpp"
#include "drivers/ip/tcp_stream.hpp"

namespace troupe::drivers {

/// What a channel throws when the system has given up on the other end.
struct silent_host : std::runtime_error {
  silent_host() : runtime_error{"its host has stopped answering"} {}
};

/// What a channel throws when the other end is some other program.
struct foreign_protocol : std::runtime_error {
  foreign_protocol() : runtime_error{"the other end is not a Troupe node"} {}
};

/// A socket that carries frames. On TCP, each has its kind and length in front, and goes under TLS.
///
/// The first byte from the other end shows whether that has started TLS too. If not, frames are in
/// the clear: that is how a refusal comes, or an `attach`, or the `hello` of wire version 1.
class channel {
public:
  explicit channel(descriptor socket);

  const descriptor& socket() const noexcept { return *socket_; }

  /// For those who use the socket after this channel, or beside it.
  const std::shared_ptr<const descriptor>& shared_socket() const noexcept { return socket_; }

  bool is_tcp() const noexcept { return stream_ != nullptr; }

  /// Whether the handshake of TLS is over, and has proved a key.
  bool is_secure() const noexcept { return is_tcp() && stream_->tls() && stream_->is_open(); }

  /// Starts TLS as the client.
  void secure_as_caller(std::string key_name, const secret_key& key);

  /// Will be the server, if the other end starts TLS.
  void secure_as_callee(tls_session::key_finder find) { find_key_ = std::move(find); }

  /// As `send_frame`. On TCP it waits briefly for room, since half a frame cannot be taken back.
  /// Amid the handshake it sends nothing.
  std::error_code send(frame_kind kind, std::span<const std::byte> body = {},
                       std::span<const descriptor> descriptors = {}) const noexcept;

  /// Whether the socket's send queue is nearly empty, so that an optional frame delays no other.
  bool is_clear() const noexcept;

  /// From now on a full socket ends the connection at once, so a slow peer cannot block this end.
  void never_wait() noexcept { room_timeout_ms_ = 0; }

  /// Whether a frame other than a knock, a probe or its answer has been sent since the last call.
  bool take_activity() noexcept { return std::exchange(is_active_, false); }

  /// As `receive_frame`.
  receipt receive(frame& into);

private:
  struct header {
    frame_kind kind;
    std::uint32_t bytes;
  };

  bool await_room() const noexcept;
  bool choose_protocol();
  bool fill(std::size_t bytes);
  bool receive_from_stream(frame& into);

  std::shared_ptr<const descriptor> socket_;
  std::unique_ptr<tcp_stream> stream_;
  tls_session::key_finder find_key_;
  int room_timeout_ms_ = 5000;
  bool has_chosen_ = false;
  mutable bool is_active_ = false;
  std::vector<std::byte> partial_;
};

} // namespace troupe::drivers
