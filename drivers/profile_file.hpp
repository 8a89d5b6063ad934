// Where the calibration profile is kept.
#pragma once

#include <filesystem>

#include "protocols/profile.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// The file that the `profile` setting means; empty if none.
std::filesystem::path profile_path(const protocols::settings& settings);

/// Empty if there is no such file. Throws `errc::invalid_setting` if there is a bad one.
protocols::profile read_profile(const std::filesystem::path& file);

/// Adds `measured` to the file, which is replaced whole or not at all.
void extend_profile(const std::filesystem::path& file, const protocols::profile& measured);

} // namespace troupe::drivers
