// TCP sockets that do not block. What fails throws `std::system_error`.
#pragma once

#include <chrono>

#include "drivers/descriptor.hpp"
#include "drivers/ip/address.hpp"

namespace troupe::drivers {

/// On port 0, the system chooses one. The unspecified IPv6 address takes both families.
descriptor listen_at(const ip_endpoint& where);

/// Starts to connect. The socket turns writable when that has ended.
descriptor dial(const ip_endpoint& where);

/// How the connecting has ended.
std::error_code dial_result(const descriptor& socket) noexcept;

/// Has the kernel break the connection once the other host has been silent for `limit`.
void limit_silence(const descriptor& socket, std::chrono::nanoseconds limit) noexcept;

/// The two ends of a socket; unspecified if it is not TCP, or no longer connected.
ip_endpoint near_end(const descriptor& socket) noexcept;
ip_endpoint far_end(const descriptor& socket) noexcept;

} // namespace troupe::drivers
