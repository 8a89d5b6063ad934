// Lists of hosts, from a flag or a host file.

#include <algorithm>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "mpi/launch/job.hpp"
#include "mpi/launch/parsing.hpp"

namespace troupe::mpi::launch {
namespace {

host parse_host(const std::string& word, std::string_view origin) {
  // An IPv6 address has colons of its own, and so takes brackets before its slots.
  const std::size_t end = word.starts_with('[') ? word.find(']') : 0;
  const std::size_t colon = std::ranges::count(word, ':') == 1 || word.starts_with('[')
                                ? word.find(':', std::min(end, word.size()))
                                : std::string::npos;
  host made{word.starts_with('[') ? word.substr(1, end - 1)
                                  : absl::AsciiStrToLower(word.substr(0, colon))};
  if (made.name.empty() || made.name.starts_with('-') || end == std::string::npos)
    throw usage_error{fmt::format("{} has {:?}, which is no host", origin, word)};
  if (colon != std::string::npos)
    made.slots =
        positive(word.substr(colon + 1), fmt::format("the slots of {} in {}", made.name, origin));
  return made;
}

/// Joins `a : 4` and `slots = 4`.
std::string without_inner_spaces(const std::string& line) {
  std::string joined;
  for (const std::string& word : words_of(line, " \t,;\"")) {
    const bool continues = joined.empty() || joined.ends_with('=') || word.starts_with('=') ||
                           (joined.ends_with(':') && !joined.ends_with("::")) ||
                           (word.starts_with(':') && !word.starts_with("::"));
    joined += (continues ? "" : " ") + word;
  }
  return joined;
}

} // namespace

std::vector<host> parse_hosts(std::string_view text, std::string_view origin) {
  std::vector<host> all;
  for (const std::string& line : lines_of(text)) {
    const std::size_t before = all.size();
    const std::string lower = absl::AsciiStrToLower(without_inner_spaces(line));
    // A table may start with a heading.
    if (all.empty() && (lower == "host slots" || lower == "hostname slots" || lower == "hostname" ||
                        lower == "host"))
      continue;
    for (const std::string& word : words_of(without_inner_spaces(line))) {
      const std::size_t equals = word.find('=');
      const std::string key = absl::AsciiStrToLower(word.substr(0, equals));
      const bool is_number = word.find_first_not_of("0123456789") == std::string::npos;
      if (all.size() == before || (equals == std::string::npos && !is_number))
        all.push_back(parse_host(word, origin));
      else if (is_number || key == "slots" || key == "cpu" || key == "count")
        all.back().slots = positive(word.substr(equals + 1),
                                    fmt::format("the slots of {} in {}", all.back().name, origin));
    }
  }
  if (all.empty())
    throw usage_error{fmt::format("{} names no host", origin)};
  return all;
}

} // namespace troupe::mpi::launch
