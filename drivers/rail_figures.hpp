#pragma once

#include <span>

#include "drivers/registry.hpp"

namespace troupe::drivers {

/// Fills in each rail's `end`: from its driver, the profile, and where its NIC lies. Throws
/// `troupe::error` if a driver or the profile is unfit.
void assess_rails(std::span<driver_set::rail> rails, const protocols::settings& settings);

} // namespace troupe::drivers
