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

  /// Gives nothing for another family.
  static std::optional<ip_endpoint> of(const sockaddr* system) noexcept;

  /// Writes the system's form, and returns its length.
  socklen_t write(sockaddr_storage& system) const noexcept;

  std::string text() const;
};

struct resolved_address {
  std::vector<ip_endpoint> endpoints;
  bool by_name;
};

/// Looks up `host:port` or `[v6]:port`. Throws `std::runtime_error`.
resolved_address resolve(std::string_view text, std::uint16_t least_port = 1);

} // namespace troupe::drivers
