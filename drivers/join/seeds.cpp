#include "drivers/join/seeds.hpp"

#include <algorithm>
#include <functional>
#include <stdexcept>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

namespace troupe::drivers {

std::vector<std::string> split_addresses(std::string_view text) {
  constexpr std::size_t most = 64;
  std::vector<std::string> entries;
  for (const absl::string_view piece :
       absl::StrSplit(absl::string_view{text.data(), text.size()}, absl::ByAnyChar(",; \t\r\n\"'"),
                      absl::SkipEmpty{})) {
    std::string word{piece};
    // There may be spaces around the colon.
    if (!entries.empty() && (word.starts_with(':') || entries.back().ends_with(':')))
      entries.back() += word;
    else
      entries.push_back(std::move(word));
  }
  if (entries.size() > most)
    throw std::runtime_error{
        fmt::format("it has {} addresses; the limit is {}", entries.size(), most)};
  if (entries.empty())
    entries.emplace_back();
  for (std::string& each : entries) {
    try {
      split_address(each);
    } catch (const std::runtime_error& failure) {
      throw std::runtime_error{entries.size() == 1 ? failure.what()
                                                   : fmt::format("{:?} {}", each, failure.what())};
    }
    // An interface's name keeps its case.
    if (each.find('%') == std::string::npos)
      absl::AsciiStrToLower(&each);
  }
  std::ranges::sort(entries);
  entries.erase(std::unique(entries.begin(), entries.end()), entries.end());
  return entries;
}

resolved_seeds resolve_seeds(const std::vector<std::string>& entries) {
  resolved_seeds found;
  for (const std::string& each : entries) {
    try {
      resolved_address its = resolve(each);
      // Name servers rotate their answers.
      std::ranges::sort(its.endpoints, {}, [](const ip_endpoint& at) { return at.address.bytes; });
      its.endpoints.erase(std::unique(its.endpoints.begin(), its.endpoints.end()),
                          its.endpoints.end());
      found.has_names = found.has_names || its.by_name;
      if (std::ranges::count(found.seeds, its.endpoints, &seed::endpoints) == 0)
        found.seeds.push_back({std::move(its.endpoints)});
    } catch (const std::runtime_error& failure) {
      found.has_names = true;
      found.seeds.push_back({{}, fmt::format("{} ({})", each, failure.what())});
    }
  }
  if (entries.size() != 1)
    return found;
  std::vector<ip_endpoint> hosts = found.seeds.front().endpoints;
  const auto is_v4 = [](const ip_endpoint& each) { return each.address.is_v4(); };
  if (std::ranges::any_of(hosts, is_v4))
    std::erase_if(hosts, std::not_fn(is_v4));
  if (hosts.size() > 1) {
    found.seeds.clear();
    for (const ip_endpoint& each : hosts)
      found.seeds.push_back({{each}});
  }
  return found;
}

} // namespace troupe::drivers
