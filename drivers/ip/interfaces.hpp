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
  std::string name;
  ip_address address;
};

/// The addresses of the interfaces that are up, IPv4 first. Link-local IPv6 ones are left out,
/// since they mean nothing without an interface of the host that uses them.
std::vector<interface_address> interface_addresses();

/// For errors: "this host has 10.0.0.1, fd00::1".
std::string describe_own_addresses();

/// Bytes a second, if the interface tells.
std::optional<std::uint64_t> interface_speed(const std::string& name);

/// Whether `name` is among `wanted`, which are in lower case.
bool is_named(std::span<const std::string> wanted, const std::string& name);

} // namespace troupe::drivers
