#include "drivers/control/channel.hpp"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <stdexcept>

#include "drivers/ip/tcp.hpp"

namespace troupe::drivers {
namespace {

/// The frames that can come without TLS.
bool is_sent_in_clear(frame_kind kind) noexcept {
  return kind == frame_kind::hello || kind == frame_kind::refusal || kind == frame_kind::attach ||
         kind == frame_kind::goodbye;
}

bool is_stream(const descriptor& socket) noexcept {
  int type = 0;
  socklen_t length = sizeof type;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_TYPE, &type, &length);
  return type == SOCK_STREAM;
}

} // namespace

channel::channel(descriptor socket)
    : socket_{share_socket(std::move(socket))},
      stream_{is_stream(*socket_) ? std::make_unique<tcp_stream>(socket_->get()) : nullptr} {}

void channel::secure_as_caller(std::string key_name, const secret_key& key) {
  stream_->start_tls(std::move(key_name), key);
  stream_->flush();
}

std::error_code channel::send(frame_kind kind, std::span<const std::byte> body,
                              std::span<const descriptor> descriptors) const noexcept try {
  if (!is_tcp())
    return send_frame(socket(), kind, body, descriptors);
  if (!descriptors.empty())
    return std::make_error_code(std::errc::operation_not_supported);
  if (body.size() > max_frame_bytes)
    return std::make_error_code(std::errc::message_size);
  if (!stream_->is_open())
    return std::make_error_code(std::errc::not_connected);
  is_active_ = is_active_ || (kind != frame_kind::probe && kind != frame_kind::alive &&
                              kind != frame_kind::knock);
  std::vector<std::byte> whole;
  append(whole, header{kind, static_cast<std::uint32_t>(body.size())});
  whole.insert(whole.end(), body.begin(), body.end());
  stream_->queue(whole);
  while (!stream_->flush() && !stream_->send_failure())
    if (!await_room())
      return std::make_error_code(std::errc::timed_out);
  return stream_->send_failure();
} catch (const std::exception&) {
  return std::make_error_code(std::errc::protocol_error);
}

bool channel::is_clear() const noexcept {
  int unsent = 0;
  return ::ioctl(socket().get(), SIOCOUTQ, &unsent) == 0 && unsent < 2048;
}

/// A timeout shuts the socket down, so that no later send waits again or follows half a frame.
bool channel::await_room() const noexcept {
  if (pollfd room{socket().get(), POLLOUT, 0}; ::poll(&room, 1, room_timeout_ms_) != 0)
    return true;
  ::shutdown(socket().get(), SHUT_RDWR);
  return false;
}

/// Returns false while no byte has come.
bool channel::choose_protocol() {
  constexpr unsigned char first_record_type = 20;
  constexpr unsigned char last_record_type = 23;
  unsigned char first = 0;
  const ssize_t got = ::recv(socket().get(), &first, 1, MSG_PEEK | MSG_DONTWAIT);
  if (got < 0 && errno == EAGAIN)
    return false;
  if (got <= 0)
    throw end_of_stream{{got < 0 ? errno : 0, std::generic_category()}};
  if (first < first_record_type || first > last_record_type)
    stream_->abandon_tls();
  else if (find_key_)
    stream_->start_tls(std::move(find_key_));
  return has_chosen_ = true;
}

/// Reads until the partial frame has `bytes`, and no further: a driver may get the socket next.
bool channel::fill(std::size_t bytes) {
  std::array<std::byte, 1024> room{};
  while (partial_.size() < bytes) {
    iovec into{room.data(), std::min(room.size(), bytes - partial_.size())};
    const std::size_t got = stream_->read({&into, 1});
    if (got == 0)
      return false;
    partial_.insert(partial_.end(), room.data(), room.data() + got);
  }
  return true;
}

bool channel::receive_from_stream(frame& into) {
  header start{};
  if ((!has_chosen_ && !choose_protocol()) || !fill(sizeof start))
    return false;
  std::memcpy(&start, partial_.data(), sizeof start);
  if (!is_secure() && (start.bytes > max_frame_bytes || !is_sent_in_clear(start.kind)))
    throw foreign_protocol{};
  if (start.bytes > max_frame_bytes)
    throw std::runtime_error{"a control message is malformed"};
  if (!fill(sizeof start + start.bytes))
    return false;
  into = {start.kind, {partial_.begin() + sizeof start, partial_.end()}};
  partial_.clear();
  return true;
}

receipt channel::receive(frame& into) {
  if (!is_tcp())
    return receive_frame(socket(), into);
  try {
    return receive_from_stream(into) ? receipt::frame : receipt::nothing;
  } catch (const end_of_stream& end) {
    if (end.code == std::errc::timed_out || end.code == std::errc::host_unreachable ||
        end.code == std::errc::network_unreachable)
      throw silent_host{};
    return receipt::closed;
  } catch (const tls_error&) {
    // A refusal in the clear can say more than TLS's alert, if the caller has yet to see a record.
    if (stream_->sent() == 0)
      stream_->abandon_tls();
    stream_->flush();
    throw;
  }
}

} // namespace troupe::drivers
