#include "protocols/settings.hpp"

#include <algorithm>
#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <troupe/error.hpp>

#include "protocols/quantities.hpp"
#include "protocols/strategy.hpp"

namespace troupe::protocols {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kib = 1 << 10;
constexpr std::uint64_t mib = 1 << 20;
constexpr std::uint64_t gib = 1 << 30;

template <class T, class Parse, class Format>
setting::type ranged(T settings::*field, T least, T most, std::string_view what, Parse parse,
                     Format format) {
  return {fmt::format("{} from {} to {}", what, format(least), format(most)),
          [=](settings& into, std::string_view text) {
            const auto value = parse(text);
            if (!value || *value < least || *value > most)
              return false;
            into.*field = *value;
            return true;
          },
          [=](const settings& from) { return format(from.*field); }};
}

setting::type size(std::uint64_t settings::*field, std::uint64_t least, std::uint64_t most) {
  return ranged(field, least, most, "a size", parse_size, format_size);
}

setting::type duration(std::chrono::nanoseconds settings::*field, std::chrono::nanoseconds least,
                       std::chrono::nanoseconds most) {
  return ranged(field, least, most, "a duration", parse_duration, format_duration);
}

setting::type choice(std::string settings::*field, const std::vector<std::string_view>& names) {
  return {fmt::format("one of {}", fmt::join(names, ", ")),
          [=](settings& into, std::string_view text) {
            if (std::ranges::find(names, text) == names.end())
              return false;
            into.*field = text;
            return true;
          },
          [=](const settings& from) { return from.*field; }};
}

bool parse_flag(std::string_view text, bool& value) {
  return absl::SimpleAtob(std::string{text == "on" ? "yes" : text == "off" ? "no" : text}, &value);
}

setting::type flag(bool settings::*field) {
  return {"on or off",
          [=](settings& into, std::string_view text) { return parse_flag(text, into.*field); },
          [=](const settings& from) { return from.*field ? "on" : "off"; }};
}

setting::type flag_or_auto(std::optional<bool> settings::*field) {
  return {"auto, on or off",
          [=](settings& into, std::string_view text) {
            (into.*field).reset();
            return text == "auto" || parse_flag(text, (into.*field).emplace());
          },
          [=](const settings& from) {
            return !(from.*field) ? "auto" : *(from.*field) ? "on" : "off";
          }};
}

setting::type name_list(std::vector<std::string> settings::*field) {
  return {"all, or names between commas",
          [=](settings& into, std::string_view text) {
            into.*field =
                absl::StrSplit(std::string{text}, absl::ByAnyChar(",; \t"), absl::SkipEmpty());
            if (text == "all")
              (into.*field).clear();
            return text == "all" || !(into.*field).empty();
          },
          [=](const settings& from) {
            return (from.*field).empty() ? "all" : fmt::format("{}", fmt::join(from.*field, ","));
          }};
}

/// Lower case, without the white space and quotes that files of variables leave around a value.
std::string cleaned(std::string_view typed) {
  constexpr std::string_view wrapping = " \t\r\n\"'";
  typed.remove_prefix(std::min(typed.find_first_not_of(wrapping), typed.size()));
  return absl::AsciiStrToLower(std::string{typed.substr(0, typed.find_last_not_of(wrapping) + 1)});
}

const setting* find_setting(std::string_view typed) {
  std::string name = cleaned(typed);
  std::ranges::replace(name, '-', '_');
  const auto table = setting_table();
  const auto found = std::ranges::find(table, name, &setting::name);
  return found == table.end() ? nullptr : &*found;
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

std::string nearest_name(std::string_view typed) {
  const std::string name = cleaned(typed);
  const auto table = setting_table();
  return std::string{std::ranges::min_element(table, {}, [&](const setting& each) {
                       return edit_distance(name, each.name);
                     })->name};
}

} // namespace

std::span<const setting> setting_table() {
  static const std::vector<setting> table{
      {"delivery", "direct", choice(&settings::delivery, {"direct", "mailbox"}),
       "How engine actors get messages: by a call when idle, or always through the CAF mailbox."},
      {"drivers", "all", name_list(&settings::drivers),
       "The drivers that may reach other nodes. A node always reaches itself."},
      {"strategy", "aggregate", choice(&settings::strategy, strategy_names()),
       "How waiting sends are ordered and packed."},
      {"eager_limit", "16 KiB", size(&settings::eager_limit, 0, 64 * kib),
       "The longest message sent before a receive matches it. A driver's packets may lower it."},
      {"credit", "2 MiB", size(&settings::credit, 0, gib),
       "The unexpected bytes that one peer may store here. A message counts 128 more than it has."},
      {"piece_size", "16 KiB", size(&settings::piece_size, 64, 64 * kib),
       "The step of a pipelined copy through a driver's own memory."},
      {"shm_ring_size", "256 KiB", size(&settings::shm_ring_size, 128 * kib, 64 * mib),
       "The ring for each peer's small track, rounded up to a power of two. The large has four "
       "times it."},
      {"shm_single_copy", "on", flag(&settings::shm_single_copy),
       "Whether large messages are copied straight between processes, where the kernel allows."},
      {"shm_single_copy_from", "128 KiB", size(&settings::shm_single_copy_from, 0, 1024 * gib),
       "The shortest message that the kernel copies between processes."},
      {"shm_detour", "auto", flag_or_auto(&settings::shm_detour),
       "Whether large messages bypass the caches. With auto, they do while that is the quicker."},
      {"spin_time", "2 ms", duration(&settings::spin_time, 0s, 1min),
       "How long a waiting thread with a core of its own polls in vain before it sleeps."},
      {"takeover_time", "4 ms", duration(&settings::takeover_time, 50us, 1s),
       "How long nobody may poll before the progress thread does."},
      {"close_timeout", "30 s", duration(&settings::close_timeout, 0s, 24h),
       "How long closing a node waits for unfinished sends, unless given a deadline."},
  };
  return table;
}

settings::settings() {
  for (const setting& each : setting_table())
    each.values.parse(*this, each.default_text);
}

void settings::set(std::string_view name, std::string_view text, std::string_view origin) {
  const setting* const found = find_setting(name);
  if (found == nullptr)
    throw error{errc::invalid_setting, fmt::format("there is no setting {:?}; did you mean {}?",
                                                   name, nearest_name(name))};
  const std::string value = cleaned(text);
  if (value.empty())
    return;
  if (!found->values.parse(*this, value))
    throw error{errc::invalid_setting,
                fmt::format("{} is {:?}, but must be {}", origin, text, found->values.allowed)};
  origins.insert_or_assign(std::string{found->name}, origin);
}

std::vector<std::string> settings::read_environment(std::span<const std::string_view> entries) {
  constexpr std::string_view prefix = "troupe_";
  std::vector<std::string> warnings;
  for (const std::string_view entry : entries) {
    const std::string_view variable = entry.substr(0, entry.find('='));
    const std::string lowered = cleaned(variable);
    if (variable == entry || variable == job_variable || !lowered.starts_with(prefix))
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
