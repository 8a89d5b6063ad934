#include "protocols/settings.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <troupe/error.hpp>

#include "protocols/edit_distance.hpp"

namespace troupe::protocols {
namespace {

/// Without the white space and quotes that files of variables leave around a value.
std::string unwrapped(std::string_view typed) {
  constexpr std::string_view wrapping = " \t\r\n\"'";
  typed.remove_prefix(std::min(typed.find_first_not_of(wrapping), typed.size()));
  return std::string{typed.substr(0, typed.find_last_not_of(wrapping) + 1)};
}

std::string cleaned(std::string_view typed) {
  return absl::AsciiStrToLower(unwrapped(typed));
}

const setting* find_setting(std::string_view typed) {
  std::string name = cleaned(typed);
  std::ranges::replace(name, '-', '_');
  const auto table = setting_table();
  const auto found = std::ranges::find(table, name, &setting::name);
  return found == table.end() ? nullptr : &*found;
}

std::string nearest_name(std::string_view typed) {
  const std::string name = cleaned(typed);
  const auto table = setting_table();
  return std::string{std::ranges::min_element(table, {}, [&](const setting& each) {
                       return edit_distance(name, each.name);
                     })->name};
}

} // namespace

settings::settings() {
  for (const setting& each : setting_table())
    each.values.parse(*this, each.default_text);
}

void settings::set(std::string_view name, std::string_view text, std::string_view origin) {
  const setting* const found = find_setting(name);
  if (found == nullptr)
    throw error{errc::invalid_setting, fmt::format("there is no setting {:?}; did you mean {}?",
                                                   name, nearest_name(name))};
  std::string value = found->values.keeps_case ? unwrapped(text) : cleaned(text);
  // No shell has expanded it, if it comes from a systemd unit or a configuration file.
  if (value.starts_with("~/") && !home.empty())
    value.replace(0, 1, home);
  if (value.empty())
    return;
  if (!found->values.parse(*this, value))
    throw error{errc::invalid_setting,
                fmt::format("{} is {:?}, but must be {}", origin, text, found->values.allowed)};
  origins.insert_or_assign(std::string{found->name}, origin);
}

settings settings::specialised(resource kind, const setting_values& given) const {
  settings own = *this;
  for (const auto& [name, text] : given) {
    const setting* const found = find_setting(name);
    if (found != nullptr && found->scope != kind &&
        (kind != resource::lane || found->scope == resource::node))
      throw error{errc::invalid_setting,
                  fmt::format("{} is a setting of a {}, and a {} cannot have its own", found->name,
                              name_of(found->scope), name_of(kind))};
    own.set(name, text, fmt::format("the {}'s setting {}", name_of(kind), name));
  }
  own.check();
  return own;
}

void settings::fit_to_job(int size) {
  if (size == 1 && !origins.contains("failure_timeout"))
    failure_timeout = std::chrono::seconds{5};
}

void settings::check() const {
  if (imm_nbits_tag + imm_nbits_rcomp > 31)
    throw error{errc::invalid_setting,
                fmt::format("{} is {} and {} is {}, but together they may be at most 31",
                            origin_of("imm_nbits_tag"), imm_nbits_tag, origin_of("imm_nbits_rcomp"),
                            imm_nbits_rcomp)};
}

std::string_view name_of(resource kind) noexcept {
  constexpr std::array names{"node",  "lane",         "pool",    "matcher",
                             "queue", "synchronizer", "handler", "stream"};
  return names[static_cast<std::size_t>(kind)];
}

std::string settings_in_markdown() {
  const auto section = [](std::string_view heading, std::span<const setting> rows) {
    std::string text = fmt::format(
        "## {}\n\n| Name | Default | Allowed | Meaning | Scope |\n|---|---|---|---|---|\n",
        heading);
    for (const setting& each : rows)
      text += fmt::format("| `{}` | {} | {} | {} | {} |\n", each.name, each.default_text,
                          each.values.allowed, each.help, name_of(each.scope));
    return text;
  };
  return section("Common settings", setting_table().first(common_settings)) + "\n" +
         section("Other settings", setting_table().subspan(common_settings));
}

std::string settings::origin_of(std::string_view name) const {
  const auto found = origins.find(name);
  return found != origins.end() ? found->second
                                : "TROUPE_" + absl::AsciiStrToUpper(std::string{name});
}

std::vector<std::string> settings::read_environment(std::span<const std::string_view> entries) {
  constexpr std::string_view prefix = "troupe_";
  for (const std::string_view entry : entries)
    if (constexpr std::string_view name = "HOME="; entry.starts_with(name))
      home = entry.substr(name.size());
  std::vector<std::string> warnings;
  for (const std::string_view entry : entries) {
    const std::string_view variable = entry.substr(0, entry.find('='));
    const std::string lowered = cleaned(variable);
    if (variable == entry || variable == job_variable ||
        std::ranges::count(rank_variables, variable) != 0 || !lowered.starts_with(prefix))
      continue;
    const std::string name = lowered.substr(prefix.size());
    if (find_setting(name) != nullptr)
      set(name, entry.substr(variable.size() + 1), variable);
    else
      warnings.push_back(fmt::format("{} is not a setting and is ignored; did you mean TROUPE_{}?",
                                     variable, absl::AsciiStrToUpper(nearest_name(name))));
  }
  return warnings;
}

} // namespace troupe::protocols
