#include "drivers/control/channel.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <stdexcept>

namespace troupe::drivers {
namespace {

constexpr int room_timeout_ms = 5000;

bool is_stream(const descriptor& socket) noexcept {
  int type = 0;
  socklen_t length = sizeof type;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_TYPE, &type, &length);
  return type == SOCK_STREAM;
}

} // namespace

channel::channel(descriptor socket) noexcept
    : socket_{std::move(socket)}, tcp_{is_stream(socket_)} {}

std::error_code channel::send(frame_kind kind, std::span<const std::byte> body,
                              std::span<const descriptor> descriptors) const noexcept {
  if (!tcp_)
    return send_frame(socket_, kind, body, descriptors);
  if (!descriptors.empty())
    return std::make_error_code(std::errc::operation_not_supported);
  if (body.size() > max_frame_bytes)
    return std::make_error_code(std::errc::message_size);
  std::vector<std::byte> whole;
  append(whole, header{kind, static_cast<std::uint32_t>(body.size())});
  whole.insert(whole.end(), body.begin(), body.end());
  for (std::span rest{whole}; !rest.empty();) {
    const ssize_t sent =
        ::send(socket_.get(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0)
      rest = rest.subspan(static_cast<std::size_t>(sent));
    else if (errno != EAGAIN)
      return {errno, std::generic_category()};
    else if (!await_room())
      return std::make_error_code(std::errc::timed_out);
  }
  return {};
}

/// Giving up ends the connection, so that it holds nobody up twice, and nothing follows half a
/// frame.
bool channel::await_room() const noexcept {
  if (pollfd room{socket_.get(), POLLOUT, 0}; ::poll(&room, 1, room_timeout_ms) != 0)
    return true;
  ::shutdown(socket_.get(), SHUT_RDWR);
  return false;
}

/// Reads until the partial frame has `bytes`.
receipt channel::fill(std::size_t bytes) {
  for (std::size_t had = partial_.size(); had < bytes; had = partial_.size()) {
    partial_.resize(bytes);
    const ssize_t got = ::recv(socket_.get(), &partial_[had], bytes - had, MSG_DONTWAIT);
    if (got < 0 && (errno == ETIMEDOUT || errno == EHOSTUNREACH || errno == ENETUNREACH))
      throw silent_host{};
    const bool later = got < 0 && errno == EAGAIN;
    partial_.resize(had + static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
    if (got <= 0)
      return later ? receipt::nothing : receipt::closed;
  }
  return receipt::frame;
}

receipt channel::receive(frame& into) {
  if (!tcp_)
    return receive_frame(socket_, into);
  header start{};
  if (const receipt got = fill(sizeof start); got != receipt::frame)
    return got;
  std::memcpy(&start, partial_.data(), sizeof start);
  if (start.bytes > max_frame_bytes)
    throw std::runtime_error{"a control message is malformed"};
  if (const receipt got = fill(sizeof start + start.bytes); got != receipt::frame)
    return got;
  into = {start.kind, {partial_.begin() + sizeof start, partial_.end()}};
  partial_.clear();
  return receipt::frame;
}

} // namespace troupe::drivers
