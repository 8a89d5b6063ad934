#pragma once

#include <fmt/format.h>

#include "drivers/environment.hpp"
#include "drivers/join/take_seat.hpp"
#include "protocols/settings.hpp"

namespace troupe::cli {

/// The settings that a node would read here. Prints warnings, and throws `errc::invalid_setting`.
inline protocols::settings environment_settings() {
  protocols::settings settings;
  for (const std::string& warning : settings.read_environment(drivers::environment()))
    fmt::print(stderr, "troupe: {}\n", warning);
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
