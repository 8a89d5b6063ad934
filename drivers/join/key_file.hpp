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

/// A cluster's keys, read afresh on each use from `key_file`, `client_key_file`, and both with
/// `.old` appended. Throws if either of the first two is unfit now. If `key_file` becomes unfit
/// later, the keyring keeps its last key and warns.
keyring cluster_keys(const protocols::settings& settings);

/// Writes a new key that only its owner can read, unless the file exists. Returns whether it has.
/// Throws `errc::cannot_join`.
bool make_key_file(const std::string& path);

} // namespace troupe::drivers
