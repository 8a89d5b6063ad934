#pragma once

#include "drivers/registry.hpp"

namespace troupe::drivers {

/// Fills in each rail's `end`: from its driver, the profile, and where its NIC lies. Throws
/// `troupe::error` if a driver or the profile is unfit. `finds_near_nics` is optional, since that
/// search takes longer than the whole life of a quick client.
void assess_rails(driver_set& made, const protocols::settings& settings, bool finds_near_nics);

} // namespace troupe::drivers
