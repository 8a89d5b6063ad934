#pragma once

#include <sched.h>

#include <array>
#include <filesystem>

namespace troupe::drivers {

/// The cores' worth of time that this process's control groups allow; infinite without a quota.
double cpu_quota(const std::filesystem::path& root = "/");

/// The kernel supports up to 8,192 processors, and refuses a mask that is too short for the host's.
using affinity_mask = std::array<cpu_set_t, 8>;

/// The processors that this thread may run on. Throws `std::system_error`.
affinity_mask own_affinity();

/// How many processors `own_affinity` has.
int allowed_processors();

} // namespace troupe::drivers
