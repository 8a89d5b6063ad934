#include "drivers/ip/tcp.hpp"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include <fmt/format.h>

namespace troupe::drivers {
namespace {

void set(const descriptor& socket, int level, int option, int value) {
  checked(::setsockopt(socket.get(), level, option, &value, sizeof value), "setsockopt");
}

/// For an option that the socket can do without.
void try_to_set(const descriptor& socket, int level, int option, int value) noexcept {
  ::setsockopt(socket.get(), level, option, &value, sizeof value);
}

descriptor socket_for(const ip_endpoint& where) {
  descriptor socket{checked(::socket(where.address.is_v4() ? AF_INET : AF_INET6,
                                     SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                            "socket")};
  // Accepted sockets inherit these.
  set(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // A short message would otherwise wait behind megabytes that the network has yet to take.
  set(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 256 << 10);
  return socket;
}

void bind_to(const descriptor& socket, const ip_endpoint& where) {
  sockaddr_storage system{};
  const socklen_t length = where.write(system);
  checked(::bind(socket.get(), reinterpret_cast<const sockaddr*>(&system), length), "bind");
}

/// Before Linux 5.7 this needs a privilege. The source address alone then steers the packets, as
/// far as the routing rules go by it.
void use_interface(const descriptor& socket, const interface_address& own) noexcept {
  ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, own.name.data(),
               static_cast<socklen_t>(own.name.size()));
}

/// The interface on which the first packet of an accepted IPv4 socket has come.
int arrival_interface(const descriptor& socket) {
  set(socket, IPPROTO_IP, IP_PKTINFO, 1);
  std::array<std::byte, CMSG_SPACE(sizeof(in_pktinfo))> option{};
  socklen_t length = option.size();
  ::getsockopt(socket.get(), IPPROTO_IP, IP_PKTOPTIONS, option.data(), &length);
  in_pktinfo facts{};
  std::memcpy(&facts, &option[CMSG_LEN(0)], sizeof facts);
  return facts.ipi_ifindex;
}

/// Gives nothing if the port is taken at any of `places`.
std::optional<std::vector<descriptor>> listen_on_port(std::span<const ip_endpoint> places,
                                                      std::uint16_t port) {
  std::vector<descriptor> listeners;
  for (const ip_endpoint& each : places) {
    try {
      port = near_end(listeners.emplace_back(listen_at(each.with_port(port)))).port;
    } catch (const std::system_error& failure) {
      if (failure.code() == std::errc::address_in_use)
        return std::nullopt;
      // An IPv6 address cannot be bound until it is known to be unique.
      if (failure.code() != std::errc::address_not_available || places.size() == 1)
        throw;
    }
  }
  return listeners;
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
  bind_to(socket, where);
  // Its connections inherit this. Without it they would keep a successor off the port for a minute.
  set(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  checked(::listen(socket.get(), SOMAXCONN), "listen");
  return socket;
}

std::vector<descriptor> listen_at(std::span<const ip_endpoint> places,
                                  const std::optional<protocols::port_range>& ports) {
  // Two processes that take one port at the same moment can both fail, so each is tried again.
  const int rounds = ports ? 3 : 100;
  const auto [first, last] = ports.value_or(protocols::port_range{});
  for (int round = 0; round < rounds; ++round)
    for (int port = first; port <= last; ++port)
      if (auto listeners = listen_on_port(places, static_cast<std::uint16_t>(port)))
        return std::move(*listeners);
  throw std::system_error{std::make_error_code(std::errc::address_in_use),
                          fmt::format("no port from {} to {} is free", first, last)};
}

descriptor dial(const dial_plan& plan) {
  descriptor socket = socket_for(plan.to);
  if (plan.from) {
    use_interface(socket, *plan.from);
    bind_to(socket, plan.from->endpoint());
  }
  sockaddr_storage system{};
  const socklen_t length = plan.to.write(system);
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&system), length) != 0 &&
      errno != EINPROGRESS)
    throw std::system_error{errno, std::generic_category(), "connect"};
  return socket;
}

std::pair<descriptor, descriptor> loopback_pair() {
  constexpr int patience_ms = 5000;
  const descriptor listener = listen_at(ip_endpoint::loopback());
  descriptor dialled = dial({near_end(listener)});
  for (pollfd call{listener.get(), POLLIN, 0}; ::poll(&call, 1, patience_ms) != 0;) {
    descriptor accepted{
        checked(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept")};
    // Any process on this host could have called in between.
    if (far_end(accepted) != near_end(dialled))
      continue;
    // Loopback has no congestion, and an algorithm that paces its packets only slows it.
    for (constexpr std::string_view unpaced = "reno";
         const int each : {dialled.get(), accepted.get()})
      ::setsockopt(each, IPPROTO_TCP, TCP_CONGESTION, unpaced.data(), unpaced.size());
    return {std::move(dialled), std::move(accepted)};
  }
  throw std::system_error{std::make_error_code(std::errc::timed_out), "connect on loopback"};
}

void answer_where_called(const descriptor& socket, std::span<const interface_address> interfaces) {
  const interface_address* const own = owner_of(interfaces, near_end(socket));
  if (own == nullptr || neighbours_of(interfaces, far_end(socket).address).size() < 2)
    return;
  // Linux answers ARP on every interface, so the caller's packets may be coming through another.
  if (!own->address.is_v4() || std::cmp_equal(arrival_interface(socket), own->index))
    use_interface(socket, *own);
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
  try_to_set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  try_to_set(socket, IPPROTO_TCP, TCP_KEEPIDLE, std::min(seconds / 2, 3600));
  try_to_set(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
  try_to_set(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, 1000 * seconds);
}

void keep_probing(const descriptor& socket, std::chrono::nanoseconds timeout) noexcept {
  using std::chrono::milliseconds;
  // TCP_RTO_MAX_MS caps the back-off from Linux 6.15 on. An older kernel refuses the option, so a
  // dead path takes longer to show there.
  constexpr int tcp_rto_max_ms = 44;
  // The kernel gives up after 15 unanswered probes of a closed window, which must outlast the
  // timeout.
  const auto pause = static_cast<int>(std::clamp<milliseconds::rep>(
      duration_cast<milliseconds>(timeout).count() / 12, 1000, 120'000));
  try_to_set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  try_to_set(socket, IPPROTO_TCP, TCP_KEEPIDLE, pause / 1000);
  try_to_set(socket, IPPROTO_TCP, TCP_KEEPINTVL, pause / 1000);
  try_to_set(socket, IPPROTO_TCP, tcp_rto_max_ms, pause);
  try_to_set(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, std::numeric_limits<int>::max() / 2);
}

std::shared_ptr<const descriptor> share_socket(descriptor socket) {
  return {new descriptor{std::move(socket)}, [](const descriptor* last) {
            if (*last)
              try_to_set(*last, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
            delete last;
          }};
}

protocols::path_reading read_path(const descriptor& socket) noexcept {
  tcp_info facts{};
  socklen_t length = sizeof facts;
  ::getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &facts, &length);
  int unread = 0;
  ::ioctl(socket.get(), FIONREAD, &unread);
  return {.awaits_answer = facts.tcpi_unacked != 0 || facts.tcpi_probes != 0,
          .is_sending = facts.tcpi_unacked != 0 && facts.tcpi_snd_wnd != 0,
          .has_unread = unread != 0,
          .since_answer = std::chrono::milliseconds{facts.tcpi_last_ack_recv},
          .bytes_acknowledged = facts.tcpi_bytes_acked,
          .bytes_received = facts.tcpi_bytes_received,
          .segments_received = facts.tcpi_segs_in};
}

ip_endpoint near_end(const descriptor& socket) noexcept {
  return end_of(socket, ::getsockname);
}

ip_endpoint far_end(const descriptor& socket) noexcept {
  return end_of(socket, ::getpeername);
}

} // namespace troupe::drivers
