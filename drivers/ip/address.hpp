// IP addresses of both families, as plain values that can travel.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace troupe::drivers {

/// An IPv6 address, or an IPv4 one mapped into IPv6.
struct ip_address {
  std::array<unsigned char, 16> bytes{};

  bool is_v4() const noexcept;
  bool is_loopback() const noexcept;
  bool is_link_local() const noexcept;
  bool is_unspecified() const noexcept;
  std::string text() const;

  bool operator==(const ip_address&) const = default;
};

struct ip_endpoint {
  ip_address address;
  std::uint16_t port = 0;
  std::uint16_t unused = 0; ///< In place of padding, since this travels.
  std::uint32_t scope = 0;  ///< This host's interface that leads to a link-local address.

  ip_endpoint with_port(std::uint16_t other) const noexcept { return {address, other, 0, scope}; }

  /// Every address of this one's family, at its port.
  ip_endpoint everywhere() const noexcept;

  bool operator==(const ip_endpoint&) const = default;

  /// 127.0.0.1, at `port`.
  static ip_endpoint loopback(std::uint16_t port = 0) noexcept;

  /// Gives nothing unless `system` is of IPv4 or IPv6.
  static std::optional<ip_endpoint> of(const sockaddr* system) noexcept;

  /// Writes the system's form, and returns its length.
  socklen_t write(sockaddr_storage& system) const noexcept;

  std::string text() const;
};

struct resolved_address {
  std::vector<ip_endpoint> endpoints;
  bool by_name;
};

struct host_and_port {
  std::string host;
  std::uint16_t port;
  bool is_bracketed;
};

/// Checks the form of what `resolve` takes. Throws `std::runtime_error`.
host_and_port split_address(std::string_view text, std::uint16_t least_port = 1);

/// Looks up `host:port`, `[v6]:port` or `[v6%interface]:port`. Throws `std::runtime_error`.
resolved_address resolve(std::string_view text, std::uint16_t least_port = 1);

/// Whether `text` ends in a port, unlike a bare name or address.
bool has_port(std::string_view text) noexcept;

} // namespace troupe::drivers
