#include "drivers/control/frame.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "drivers/limits.hpp"

namespace troupe::drivers {
namespace {

/// The arguments of sendmsg and recvmsg.
struct socket_message {
  socket_message(frame_kind& kind, std::span<const std::byte> body) noexcept
      : parts{{{&kind, sizeof kind}, {const_cast<std::byte*>(body.data()), body.size()}}} {
    header.msg_iov = parts.data();
    header.msg_iovlen = parts.size();
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  std::array<iovec, 2> parts;
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(max_frame_descriptors * sizeof(int))> control{};
  msghdr header{};
};

} // namespace

std::string printable(std::string_view text) {
  std::string safe{text};
  std::ranges::replace_if(
      safe, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return safe;
}

std::string frame::text() const {
  return printable({reinterpret_cast<const char*>(body.data()), body.size()});
}

std::error_code send_frame(const descriptor& socket, frame_kind kind,
                           std::span<const std::byte> body,
                           std::span<const descriptor> descriptors) noexcept {
  if (body.size() > max_frame_bytes || descriptors.size() > max_frame_descriptors)
    return std::make_error_code(std::errc::message_size);
  socket_message message{kind, body};
  if (descriptors.empty()) {
    message.header.msg_controllen = 0;
  } else {
    cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
    *rights = {CMSG_LEN(descriptors.size() * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    std::ranges::transform(descriptors, reinterpret_cast<int*>(CMSG_DATA(rights)),
                           &descriptor::get);
    message.header.msg_controllen = CMSG_SPACE(descriptors.size() * sizeof(int));
  }
  if (::sendmsg(socket.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
    return {errno, std::generic_category()};
  return {};
}

receipt receive_frame(const descriptor& socket, frame& into, int flags) {
  into = {{}, std::vector<std::byte>(max_frame_bytes)};
  socket_message message{into.kind, into.body};
  ssize_t bytes = 0;
  // A reset is reported once, ahead of the frames that were sent before it.
  do
    bytes = ::recvmsg(socket.get(), &message.header, flags | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  while (bytes < 0 && errno == ECONNRESET);
  if (bytes <= 0)
    return bytes < 0 && errno == EAGAIN ? receipt::nothing : receipt::closed;
  for (cmsghdr* each = CMSG_FIRSTHDR(&message.header); each != nullptr;
       each = CMSG_NXTHDR(&message.header, each)) {
    if (each->cmsg_type == SCM_CREDENTIALS)
      into.sender = reinterpret_cast<const ucred*>(CMSG_DATA(each))->pid;
    if (each->cmsg_type != SCM_RIGHTS)
      continue;
    const auto* const numbers = reinterpret_cast<const int*>(CMSG_DATA(each));
    for (const int number : std::span{numbers, (each->cmsg_len - CMSG_LEN(0)) / sizeof(int)})
      into.descriptors.emplace_back(number);
  }
  if ((message.header.msg_flags & MSG_CTRUNC) != 0)
    throw std::runtime_error{"too many open files" + limit_behind(EMFILE)};
  if ((message.header.msg_flags & MSG_TRUNC) != 0 || bytes < ssize_t{sizeof into.kind})
    throw std::runtime_error{"a control message is malformed"};
  into.body.resize(static_cast<std::size_t>(bytes) - sizeof into.kind);
  return receipt::frame;
}

} // namespace troupe::drivers
