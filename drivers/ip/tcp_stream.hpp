#pragma once

#include <sys/uio.h>

#include <optional>
#include <span>
#include <system_error>

#include "drivers/ip/tls.hpp"

namespace troupe::drivers {

/// Nothing more will come. An empty `code` means that the other end has closed the connection.
struct end_of_stream : std::runtime_error {
  explicit end_of_stream(std::error_code why)
      : runtime_error{why ? why.message() : "the other end has closed it"}, code{why} {}

  std::error_code code;
};

/// The bytes of a connected socket, in the clear or under TLS. Nothing blocks.
class tcp_stream {
public:
  /// The socket must outlive it.
  explicit tcp_stream(int socket) noexcept : socket_{socket} {}

  /// Starts a handshake, with the arguments of a `tls_session`. It goes on inside `read`.
  template <class... Keys>
  void start_tls(Keys... keys) {
    tls_.emplace(in_, out_, std::move(keys)...);
  }

  /// Goes back to the clear, and drops the records that have not left.
  void abandon_tls() noexcept;

  const std::optional<tls_session>& tls() const noexcept { return tls_; }

  /// Whether `write` may be called.
  bool is_open() const noexcept { return !tls_ || tls_->is_established(); }

  /// Fills the start of `into`, and returns how much. Throws `end_of_stream` or `tls_error`.
  std::size_t read(std::span<iovec> into);

  /// Whether `read` may find something although the socket is not readable.
  bool has_input() const noexcept { return tls_ && tls_->has_input(); }

  /// How many bytes the socket has given.
  std::uint64_t received() const noexcept { return received_; }

  /// Sends what the socket takes of `bytes`, and queues the rest.
  void write(std::span<const std::byte> bytes);

  /// Only queues.
  void queue(std::span<const std::byte> bytes);

  /// In the clear: room in the queue, to be filled at once.
  std::span<std::byte> queue_room(std::size_t bytes);

  /// Sends what the socket takes of the queue. Returns whether that was all.
  bool flush() noexcept;

  /// Without TLS: sends the queue and then `parts`, whose first entry it overwrites for the queue.
  /// Returns how many bytes of the other parts have left.
  std::size_t flush_with(std::span<iovec> parts) noexcept;

  std::size_t queued() const noexcept { return out_.size(); }

  /// How many bytes the socket has taken.
  std::uint64_t sent() const noexcept { return sent_; }

  /// Why nothing more can leave. What has arrived can still be read, up to `end_of_stream`.
  std::error_code send_failure() const noexcept { return send_failure_; }

private:
  void write_whole(std::span<const std::byte> bytes);
  std::size_t receive(std::span<iovec> into);
  std::size_t decrypt(std::span<iovec> into);
  std::size_t note_sent(ssize_t result) noexcept;

  int socket_;
  byte_queue in_; ///< Received TLS records. Unused in the clear.
  byte_queue out_;
  std::optional<tls_session> tls_;
  std::uint64_t received_ = 0;
  std::uint64_t sent_ = 0;
  std::error_code send_failure_;
};

} // namespace troupe::drivers
