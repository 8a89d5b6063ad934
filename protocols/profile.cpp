#include "protocols/profile.hpp"

#include <cmath>
#include <stdexcept>

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace troupe::protocols {
namespace {

using nlohmann::json;

std::string plain(const std::string& name) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(name));
}

/// The member `name` of `object`, in whatever letter case; null if it has none.
const json& member(const json& object, std::string_view name) {
  static const json absent;
  if (object.is_object())
    for (const auto& [key, value] : object.get_ref<const json::object_t&>())
      if (plain(key) == name)
        return value;
  return absent;
}

std::int64_t figure(const std::string& rail, const json& figures, std::string_view name,
                    double most) {
  const json& value = member(figures, name);
  if (!value.is_number() || value.get<double>() < 1 || value.get<double>() > most)
    throw std::runtime_error{
        fmt::format("{} of the rail {:?} must be a number from 1 to {:g}", name, rail, most)};
  return std::llround(value.get<double>());
}

} // namespace

profile parse_profile(std::string_view text) {
  json whole;
  try {
    whole = json::parse(text, nullptr, true, true);
  } catch (const json::exception& failure) {
    throw std::runtime_error{fmt::format("it is not JSON: {}", failure.what())};
  }
  const json& version = member(whole, "version");
  if (!version.is_number() || !member(whole, "rails").is_object())
    throw std::runtime_error{R"(it needs a number "version" and an object "rails")"};
  if (version != profile_version)
    throw std::runtime_error{fmt::format("it has version {}, but this Troupe reads version {}",
                                         version.dump(), profile_version)};
  const std::chrono::duration<double, std::nano> longest{longest_latency};
  profile rails;
  for (const auto& [name, figures] : member(whole, "rails").get_ref<const json::object_t&>())
    rails[plain(name)] = {
        std::chrono::nanoseconds{figure(name, figures, "latency_ns", longest.count())},
        static_cast<std::uint64_t>(figure(name, figures, "bytes_per_second", widest_bandwidth))};
  return rails;
}

std::string format_profile(const profile& rails) {
  nlohmann::ordered_json whole{{"version", profile_version}, {"rails", json::object()}};
  for (const auto& [name, figures] : rails)
    whole["rails"][name] = {{"latency_ns", figures.latency.count()},
                            {"bytes_per_second", figures.bandwidth}};
  return whole.dump(2) + "\n";
}

} // namespace troupe::protocols
