#pragma once

#include "drivers/registry.hpp"

namespace troupe::drivers {

/// Fills in each rail's `end`: from its driver, the profile, and where its NIC lies. Throws
/// `troupe::error` if a driver or the profile is unfit.
void assess_rails(driver_set& made, const resources& node);

} // namespace troupe::drivers
