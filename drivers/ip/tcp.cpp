#include "drivers/ip/tcp.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>

namespace troupe::drivers {
namespace {

void set(const descriptor& socket, int level, int option, int value) {
  checked(::setsockopt(socket.get(), level, option, &value, sizeof value), "setsockopt");
}

descriptor socket_for(const ip_endpoint& where) {
  descriptor socket{checked(::socket(where.address.is_v4() ? AF_INET : AF_INET6,
                                     SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                            "socket")};
  // Accepted sockets inherit it.
  set(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return socket;
}

template <class Ask>
ip_endpoint end_of(const descriptor& socket, Ask ask) noexcept {
  sockaddr_storage system{};
  socklen_t length = sizeof system;
  auto* const address = reinterpret_cast<sockaddr*>(&system);
  ask(socket.get(), address, &length);
  return ip_endpoint::of(address).value_or(ip_endpoint{});
}

} // namespace

descriptor listen_at(const ip_endpoint& where) {
  descriptor socket = socket_for(where);
  set(socket, SOL_SOCKET, SO_REUSEADDR, where.port != 0 ? 1 : 0);
  if (!where.address.is_v4())
    set(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  sockaddr_storage system{};
  const socklen_t length = where.write(system);
  checked(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&system), length), "bind");
  checked(::listen(socket.get(), SOMAXCONN), "listen");
  return socket;
}

descriptor dial(const ip_endpoint& where) {
  descriptor socket = socket_for(where);
  sockaddr_storage system{};
  const socklen_t length = where.write(system);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&system), length) != 0 &&
      errno != EINPROGRESS)
    throw std::system_error{errno, std::generic_category(), "connect"};
  return socket;
}

std::error_code dial_result(const descriptor& socket) noexcept {
  int code = 0;
  socklen_t length = sizeof code;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &code, &length);
  return {code, std::generic_category()};
}

void limit_silence(const descriptor& socket, std::chrono::nanoseconds limit) noexcept {
  // Probes count in seconds, and the first must leave time for an answer.
  const int seconds =
      std::max(2, static_cast<int>(std::chrono::ceil<std::chrono::seconds>(limit).count()));
  for (const auto& [level, option, value] :
       {std::array<int, 3>{SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, std::min(seconds / 2, 3600)},
        {IPPROTO_TCP, TCP_KEEPINTVL, 1},
        {IPPROTO_TCP, TCP_USER_TIMEOUT, 1000 * seconds}})
    ::setsockopt(socket.get(), level, option, &value, sizeof value);
}

ip_endpoint near_end(const descriptor& socket) noexcept {
  return end_of(socket, ::getsockname);
}

ip_endpoint far_end(const descriptor& socket) noexcept {
  return end_of(socket, ::getpeername);
}

} // namespace troupe::drivers
