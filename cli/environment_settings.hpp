#pragma once

#include <fmt/format.h>

#include "drivers/environment.hpp"
#include "protocols/settings.hpp"

namespace troupe::cli {

/// The settings that a node would read here. Prints warnings, and throws `errc::invalid_setting`.
inline protocols::settings environment_settings() {
  protocols::settings settings;
  for (const std::string& warning : settings.read_environment(drivers::environment()))
    fmt::print(stderr, "troupe: {}\n", warning);
  return settings;
}

} // namespace troupe::cli
