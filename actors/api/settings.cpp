#include "protocols/settings.hpp"

#include <troupe/settings.hpp>

#include "drivers/environment.hpp"

namespace troupe {

std::vector<setting_description> describe_settings(const setting_values& given) {
  protocols::settings settings;
  settings.read_environment(drivers::environment());
  for (const auto& [name, text] : given)
    settings.set(name, text, "the setting " + name);
  std::vector<setting_description> all;
  for (const protocols::setting& each : protocols::setting_table())
    all.push_back({std::string{each.name}, each.values.show(settings), std::string{each.help}});
  return all;
}

} // namespace troupe
