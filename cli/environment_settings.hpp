#pragma once

#include "drivers/environment.hpp"
#include "drivers/join/open_session.hpp"
#include "drivers/logger.hpp"
#include "protocols/settings.hpp"

namespace troupe::cli {

/// The settings that a node would read here. Prints warnings, and throws `errc::invalid_setting`.
inline protocols::settings environment_settings() {
  protocols::settings settings;
  for (const std::string& warning : settings.read_environment(drivers::environment()))
    drivers::logger{settings}.warning("{}", warning);
  settings.check();
  return settings;
}

/// As `environment_settings`, for a rank, whose node or launcher prints the warnings.
inline protocols::settings rank_settings() {
  protocols::settings settings;
  settings.read_environment(drivers::environment());
  return settings;
}

/// Whether this process has been started as a rank.
inline bool in_job() {
  return drivers::is_launched(rank_settings());
}

} // namespace troupe::cli
