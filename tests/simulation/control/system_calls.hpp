// The program replaces the C library's calls on sockets and eventfds, in the engine too. In a
// simulated process they act on its descriptors and its network.
#pragma once

#include "drivers/ip/address.hpp"
#include "tests/simulation/control/tcp_socket.hpp"

namespace troupe::simulation {

/// Each host has this one interface, in one subnet with the others.
inline constexpr const char* interface_name = "eth0";

drivers::ip_endpoint endpoint_of(socket_address at);

} // namespace troupe::simulation
