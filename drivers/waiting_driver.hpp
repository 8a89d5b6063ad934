#pragma once

#include <memory>

#include <troupe/driver.hpp>

namespace troupe::drivers {

/// If `plain` should be waited for by its blocking calls, wraps it in a driver that makes them on
/// helper threads, and has a descriptor as others do.
std::unique_ptr<driver> with_helper_threads(std::unique_ptr<driver> plain);

} // namespace troupe::drivers
