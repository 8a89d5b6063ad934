// This host's network interfaces.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "drivers/ip/address.hpp"

namespace troupe::drivers {

struct interface_address {
  std::string name; ///< Of the device, also for an alias such as `eth0:1`.
  ip_address address;
  ip_address netmask = {};
  std::uint32_t index = 0; ///< The system's number of the interface.

  ip_endpoint endpoint(std::uint16_t port = 0) const noexcept {
    return {address, port, 0, address.is_link_local() ? index : 0};
  }

  bool has_in_subnet(const ip_address& other) const noexcept;
};

/// The addresses of the interfaces that are up: IPv4 first, and link-local IPv6 ones last.
std::vector<interface_address> all_interface_addresses();

/// The addresses that are not link-local, and so mean the same on other hosts.
std::vector<interface_address> interface_addresses();

/// The addresses of the interfaces that get a `tcp` rail. Not all do, since a host of containers
/// has hundreds with only a link-local address.
std::vector<interface_address> rail_addresses();

/// Its rail also serves interfaces without one, such as those that have come up since the start.
inline constexpr std::string_view loopback_interface = "lo";

/// The entry of `among` for an end of a socket on this host; null if there is none.
const interface_address* owner_of(std::span<const interface_address> among,
                                  const ip_endpoint& near) noexcept;

/// One address of each interface in `among` that has `far` in its subnet. The routing table would
/// send everything through the first of them.
std::vector<interface_address> neighbours_of(std::span<const interface_address> among,
                                             const ip_address& far);

/// For errors: "this host has 10.0.0.1, fd00::1".
std::string describe_own_addresses();

/// Bytes a second, if the interface tells.
std::optional<std::uint64_t> interface_speed(const std::string& name);

/// Whether `name` is among `wanted`, which are in lower case.
bool is_named(std::span<const std::string> wanted, const std::string& name);

} // namespace troupe::drivers
