// The values of the settings, for a program to read. See docs/settings.md.
#pragma once

#include <string>
#include <vector>

#include <troupe/options.hpp>

namespace troupe {

/// A row of docs/settings.md, with a value.
struct setting_description {
  std::string name;
  std::string value;
  std::string meaning;
};

/// Every setting, as a node would have it from this process's environment and `given`. Throws
/// `errc::invalid_setting`.
std::vector<setting_description> describe_settings(const setting_values& given = {});

} // namespace troupe
