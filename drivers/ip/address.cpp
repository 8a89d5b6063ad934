#include "drivers/ip/address.hpp"

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <stdexcept>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

namespace troupe::drivers {
namespace {

constexpr std::array<unsigned char, 12> v4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

} // namespace

bool ip_address::is_v4() const noexcept {
  return std::equal(v4_prefix.begin(), v4_prefix.end(), bytes.begin());
}

bool ip_address::is_loopback() const noexcept {
  return is_v4() ? bytes[12] == 127 : bytes == std::bit_cast<decltype(bytes)>(in6addr_loopback);
}

bool ip_address::is_unspecified() const noexcept {
  return std::all_of(bytes.begin() + (is_v4() ? 12 : 0), bytes.end(), std::logical_not{});
}

bool ip_address::is_link_local() const noexcept {
  return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
}

std::string ip_address::text() const {
  std::array<char, INET6_ADDRSTRLEN> out{};
  return ::inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes.at(is_v4() ? v4_prefix.size() : 0),
                     out.data(), out.size());
}

ip_endpoint ip_endpoint::loopback(std::uint16_t port) noexcept {
  return {{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1}}, port};
}

std::optional<ip_endpoint> ip_endpoint::of(const sockaddr* system) noexcept {
  if (system == nullptr || (system->sa_family != AF_INET && system->sa_family != AF_INET6))
    return std::nullopt;
  ip_endpoint made;
  auto& bytes = made.address.bytes;
  if (system->sa_family == AF_INET) {
    const auto& v4 = *reinterpret_cast<const sockaddr_in*>(system);
    std::memcpy(std::ranges::copy(v4_prefix, bytes.data()).out, &v4.sin_addr, sizeof v4.sin_addr);
    made.port = ntohs(v4.sin_port);
  } else {
    const auto& v6 = *reinterpret_cast<const sockaddr_in6*>(system);
    std::memcpy(bytes.data(), &v6.sin6_addr, bytes.size());
    made.port = ntohs(v6.sin6_port);
    made.scope = v6.sin6_scope_id;
  }
  return made;
}

socklen_t ip_endpoint::write(sockaddr_storage& system) const noexcept {
  if (address.is_v4()) {
    sockaddr_in v4{AF_INET, htons(port), {}, {}};
    std::memcpy(&v4.sin_addr, &address.bytes[v4_prefix.size()], sizeof v4.sin_addr);
    std::memcpy(&system, &v4, sizeof v4);
    return sizeof v4;
  }
  const sockaddr_in6 v6{AF_INET6, htons(port), 0, std::bit_cast<in6_addr>(address.bytes), scope};
  std::memcpy(&system, &v6, sizeof v6);
  return sizeof v6;
}

ip_endpoint ip_endpoint::everywhere() const noexcept {
  ip_endpoint all{{}, port};
  if (address.is_v4())
    std::ranges::copy(v4_prefix, all.address.bytes.begin());
  return all;
}

std::string ip_endpoint::text() const {
  if (address.is_v4())
    return fmt::format("{}:{}", address.text(), port);
  std::array<char, IF_NAMESIZE> zone{};
  if (scope != 0 && ::if_indextoname(scope, zone.data()) != nullptr)
    return fmt::format("[{}%{}]:{}", address.text(), zone.data(), port);
  return fmt::format("[{}]:{}", address.text(), port);
}

bool has_port(std::string_view text) noexcept {
  return text.find("]:") != std::string_view::npos || std::ranges::count(text, ':') == 1;
}

host_and_port split_address(std::string_view text, std::uint16_t least_port) {
  const std::size_t colon = std::min(text.rfind(':'), text.size());
  std::string host{text.substr(0, colon)};
  absl::StripAsciiWhitespace(&host);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed)
    host = host.substr(1, host.size() - 2);
  unsigned port = 0;
  if (colon == text.size() || !absl::SimpleAtoi(std::string{text.substr(colon + 1)}, &port) ||
      port < least_port || port > 65535 || host.empty() ||
      (!bracketed && host.find(':') != std::string::npos))
    throw std::runtime_error{
        fmt::format("must be HOST:PORT or [IPV6]:PORT, with a port from {} to 65535", least_port)};
  return {std::move(host), static_cast<std::uint16_t>(port), bracketed};
}

resolved_address resolve(std::string_view text, std::uint16_t least_port) {
  const auto [host, port, bracketed] = split_address(text, least_port);
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); code != 0)
    throw std::runtime_error{fmt::format("its host is not found: {}", ::gai_strerror(code))};
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owned{first, ::freeaddrinfo};
  in_addr v4{};
  resolved_address found{{}, !bracketed && ::inet_pton(AF_INET, host.c_str(), &v4) != 1};
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next)
    if (const auto endpoint = ip_endpoint::of(each->ai_addr))
      found.endpoints.push_back(endpoint->with_port(port));
  if (std::ranges::any_of(found.endpoints, [](const ip_endpoint& each) {
        return each.address.is_link_local() && each.scope == 0;
      }))
    throw std::runtime_error{"a link-local address needs its interface, as in [fe80::1%eth0]:7000"};
  return found;
}

} // namespace troupe::drivers
