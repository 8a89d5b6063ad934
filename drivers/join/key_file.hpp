#pragma once

#include <string>

#include "drivers/control/job.hpp"

namespace troupe::drivers {

/// The key that follows from a file of any 16 to 4096 bytes, besides white space, which does not
/// count. Throws `errc::cannot_join` if it is unfit, or if others can read it.
job_key read_key_file(const std::string& path);

} // namespace troupe::drivers
