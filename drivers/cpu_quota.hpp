#pragma once

#include <filesystem>

namespace troupe::drivers {

/// The cores' worth of time that this process's control groups allow; infinite without a quota.
double cpu_quota(const std::filesystem::path& root = "/");

/// The processors that this thread may run on.
int allowed_processors();

} // namespace troupe::drivers
