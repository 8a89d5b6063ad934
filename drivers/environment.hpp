#pragma once

#include <unistd.h>

#include <string_view>
#include <vector>

namespace troupe::drivers {

/// The `NAME=value` entries of this process's environment.
inline std::vector<std::string_view> environment() {
  std::vector<std::string_view> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry)
    entries.emplace_back(*entry);
  return entries;
}

} // namespace troupe::drivers
