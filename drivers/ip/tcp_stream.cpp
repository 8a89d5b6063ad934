#include "drivers/ip/tcp_stream.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "drivers/race_token.hpp"

namespace troupe::drivers {
namespace {

constexpr int send_flags = MSG_DONTWAIT | MSG_NOSIGNAL;

/// Enough to make the system call cheap, and little enough to stay in the cache.
constexpr std::size_t record_bytes_per_call = 128 << 10;

// The C library's calls are points of cancellation, which takes two atomic instructions each.
ssize_t send_now(int socket, std::span<const std::byte> bytes) noexcept {
  race_token{}.release();
  return ::syscall(SYS_sendto, socket, bytes.data(), bytes.size(), send_flags, nullptr, 0);
}

ssize_t receive_now(int socket, const iovec& into) noexcept {
  return ::syscall(SYS_recvfrom, socket, into.iov_base, into.iov_len, MSG_DONTWAIT, nullptr,
                   nullptr);
}

msghdr message_of(std::span<iovec> parts) noexcept {
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  return message;
}

} // namespace

void tcp_stream::abandon_tls() noexcept {
  tls_.reset();
  out_.clear();
}

std::size_t tcp_stream::receive(std::span<iovec> into) {
  msghdr message = message_of(into);
  // recvmsg takes longer to read its arguments than recv takes to find nothing.
  const ssize_t got =
      into.size() == 1 ? receive_now(socket_, into[0]) : ::recvmsg(socket_, &message, MSG_DONTWAIT);
  if (got < 0 && errno == EAGAIN)
    return 0;
  // A send may have taken the reason from the socket.
  if (got <= 0)
    throw end_of_stream{got < 0 ? std::error_code{errno, std::generic_category()} : send_failure_};
  race_token{}.acquire();
  received_ += static_cast<std::size_t>(got);
  return static_cast<std::size_t>(got);
}

std::size_t tcp_stream::decrypt(std::span<iovec> into) {
  std::size_t total = 0;
  for (const iovec& part : into) {
    for (std::span rest{static_cast<std::byte*>(part.iov_base), part.iov_len}; !rest.empty();) {
      const std::size_t got = tls_->open(rest);
      if (got == 0)
        return total;
      total += got;
      rest = rest.subspan(got);
    }
  }
  return total;
}

std::size_t tcp_stream::read(std::span<iovec> into) {
  if (!tls_)
    return receive(into);
  for (;;) {
    if (!tls_->has_input()) {
      iovec room{in_.room(record_bytes_per_call).data(), record_bytes_per_call};
      in_.grow(receive({&room, 1}));
      if (in_.empty())
        return 0;
    }
    const bool shakes_hands = !tls_->is_established();
    const std::size_t got = decrypt(into);
    if (shakes_hands)
      flush();
    if (got != 0)
      return got;
  }
}

std::size_t tcp_stream::note_sent(ssize_t result) noexcept {
  if (result < 0 && errno != EAGAIN && !send_failure_) {
    send_failure_ = {errno, std::generic_category()};
    // After some failures the socket lives on, and neither end would ever hear of them.
    ::shutdown(socket_, SHUT_RDWR);
  }
  const auto bytes = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
  sent_ += bytes;
  return bytes;
}

void tcp_stream::write(std::span<const std::byte> bytes) {
  // The other end can work on the first half while this one works on the second.
  if (constexpr std::size_t least_halved = 48 << 10; bytes.size() >= least_halved) [[unlikely]] {
    write_whole(bytes.first(bytes.size() / 2));
    bytes = bytes.subspan(bytes.size() / 2);
  }
  write_whole(bytes);
}

void tcp_stream::write_whole(std::span<const std::byte> bytes) {
  if (tls_ || !out_.empty()) {
    queue(bytes);
    flush();
  } else if (const std::size_t sent = note_sent(send_now(socket_, bytes)); sent < bytes.size()) {
    out_.append(bytes.subspan(sent));
  }
}

void tcp_stream::queue(std::span<const std::byte> bytes) {
  if (!bytes.empty())
    tls_ ? tls_->seal(bytes) : out_.append(bytes);
}

std::span<std::byte> tcp_stream::queue_room(std::size_t bytes) {
  const std::span<std::byte> room = out_.room(bytes);
  out_.grow(bytes);
  return room;
}

bool tcp_stream::flush() noexcept {
  if (!out_.empty())
    out_.drop(note_sent(send_now(socket_, out_.bytes())));
  return out_.empty();
}

std::size_t tcp_stream::flush_with(std::span<iovec> parts) noexcept {
  parts.front() = {out_.bytes().data(), out_.size()};
  const msghdr message = message_of(parts);
  race_token{}.release();
  const std::size_t sent = note_sent(::sendmsg(socket_, &message, send_flags));
  const std::size_t own = std::min(sent, out_.size());
  out_.drop(own);
  return sent - own;
}

} // namespace troupe::drivers
