// TCP sockets that do not block. What fails throws `std::system_error`.
#pragma once

#include <chrono>
#include <memory>

#include "drivers/descriptor.hpp"
#include "drivers/ip/address.hpp"
#include "drivers/ip/interfaces.hpp"
#include "protocols/path_watch.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// On port 0, the system chooses one. The unspecified IPv6 address takes both families.
descriptor listen_at(const ip_endpoint& where);

/// Listens at all of `places` on one port: the first of `ports` that is free, or any port without
/// `ports`. It passes over an address that cannot be bound yet.
std::vector<descriptor> listen_at(std::span<const ip_endpoint> places,
                                  const std::optional<protocols::port_range>& ports);

/// Where to connect, and from which interface if the routing table is not to choose.
struct dial_plan {
  ip_endpoint to;
  std::optional<interface_address> from = {};
};

/// Starts to connect. The socket turns writable when that has ended.
descriptor dial(const dial_plan& plan);

/// The two ends of a new connection over loopback. No port stays open.
std::pair<descriptor, descriptor> loopback_pair();

/// Has an accepted socket answer through the interface on which it was called, where the routing
/// table would choose another one in the same subnet.
void answer_where_called(const descriptor& socket, std::span<const interface_address> interfaces);

/// How the connecting has ended.
std::error_code dial_result(const descriptor& socket) noexcept;

/// Has the kernel break the connection once the other host has been silent for `limit`.
void limit_silence(const descriptor& socket, std::chrono::nanoseconds limit) noexcept;

/// Has the kernel probe an idle connection and retry a silent one often within `timeout`, and
/// never give up by itself: `read_path` and a `protocols::path_watch` decide that.
void keep_probing(const descriptor& socket, std::chrono::nanoseconds timeout) noexcept;

/// Shares a socket. Its last holder undoes `keep_probing`, or the kernel would go on sending to a
/// dead host for days.
std::shared_ptr<const descriptor> share_socket(descriptor socket);

/// What the kernel knows of the connection.
protocols::path_reading read_path(const descriptor& socket) noexcept;

/// The two ends of a socket; unspecified if it is not TCP, or no longer connected.
ip_endpoint near_end(const descriptor& socket) noexcept;
ip_endpoint far_end(const descriptor& socket) noexcept;

} // namespace troupe::drivers
