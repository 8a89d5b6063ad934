#pragma once

#include <string>

#include "drivers/control/job.hpp"
#include "drivers/control/keyring.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// The key that follows from a file of any 16 to 4096 bytes, besides white space, which does not
/// count. Throws `errc::cannot_join` if it is unfit, or if others can read it.
job_key read_key_file(const std::string& path);

/// The file with a cluster's key: that of the setting, or else the user's default.
std::string cluster_key_file(const protocols::settings& settings);

/// A cluster's keys, which it reads again each time: those in `key_file`, in `client_key_file`, and
/// in the same two with `.old` after their names. Throws if the first two are unfit now; if the
/// node's own is later, it keeps the last one and warns.
keyring cluster_keys(const protocols::settings& settings);

/// Writes a new key that only its owner can read, unless the file exists. Returns whether it has.
/// Throws `errc::cannot_join`.
bool make_key_file(const std::string& path);

} // namespace troupe::drivers
