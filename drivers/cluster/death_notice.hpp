#pragma once

#include <chrono>

#include "drivers/control/job.hpp"

namespace troupe::drivers {

/// A launcher calls this when its member has died. It briefly answers at the member's port, to tell
/// the members on other hosts that they need not wait for the lease to end. It does nothing if the
/// port is still taken, since the member may then be alive.
void give_death_notice(const ip_endpoint& bound, const contact& listed,
                       const keyring& keys) noexcept;

} // namespace troupe::drivers
