#pragma once

#include <chrono>

#include "drivers/control/job.hpp"

namespace troupe::drivers {

/// For a launcher whose member has died. It answers in that one's place for a moment, and so tells
/// the members of other hosts that they need not wait for a lease to end. It can take the port only
/// if the member has really gone, and otherwise does nothing.
void give_death_notice(const ip_endpoint& bound, const contact& listed,
                       const keyring& keys) noexcept;

} // namespace troupe::drivers
