// libfabric cannot end one connection. Its TCP providers' sockets are this process's, though.
#pragma once

#include <chrono>

#include "drivers/ip/address.hpp"

namespace troupe::drivers::ofi {

/// Breaks the connections between the endpoints that listen at `own` and at `lost`, so that the
/// provider fails their work. A connection that `lost` has dialled looks like any other from its
/// host. So if that host `has_others`, such connections break only after `timeout` of silence.
void break_connections(const ip_endpoint& own, const ip_endpoint& lost, bool has_others,
                       std::chrono::nanoseconds timeout) noexcept;

/// Ends the input of the listener at `own`, and of all that it has accepted. Returns how many.
int shut_down_listener(const ip_endpoint& own) noexcept;

} // namespace troupe::drivers::ofi
