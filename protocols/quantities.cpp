#include "protocols/quantities.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

namespace troupe::protocols {
namespace {

struct unit {
  std::uint64_t factor;
  const char* name;
  const char* spellings; ///< In lower case, between commas.
};

constexpr std::array size_units{
    unit{1, "B", ",b,byte,bytes"},
    unit{std::uint64_t{1} << 10, "KiB", "k,kb,ki,kib"},
    unit{std::uint64_t{1} << 20, "MiB", "m,mb,mi,mib"},
    unit{std::uint64_t{1} << 30, "GiB", "g,gb,gi,gib"},
    unit{std::uint64_t{1} << 40, "TiB", "t,tb,ti,tib"},
};

constexpr std::array duration_units{
    unit{1, "ns", "ns,nsec"},
    unit{1'000, "us", "us,µs,μs,usec"},
    unit{1'000'000, "ms", "ms,msec"},
    unit{1'000'000'000, "s", "s,sec,secs,second,seconds"},
    unit{60'000'000'000, "min", "m,min,mins,minute,minutes"},
    unit{3'600'000'000'000, "h", "h,hour,hours"},
};

std::optional<std::uint64_t> parse_quantity(std::string_view typed, std::span<const unit> units) {
  std::string text = absl::AsciiStrToLower(std::string{typed});
  absl::StripAsciiWhitespace(&text);
  double number = 0;
  const auto [rest, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (failure != std::errc{} || !(number >= 0))
    return std::nullopt;
  const auto suffix = absl::StripLeadingAsciiWhitespace(rest);
  if (number == 0 && suffix.empty())
    return 0;
  for (const unit& each : units) {
    const auto spellings = absl::StrSplit(each.spellings, ',');
    const double value = std::round(number * static_cast<double>(each.factor));
    if (std::find(spellings.begin(), spellings.end(), suffix) != spellings.end() && value < 0x1p63)
      return static_cast<std::uint64_t>(value);
  }
  return std::nullopt;
}

std::string format_quantity(std::uint64_t value, std::span<const unit> units) {
  if (value == 0)
    return "0";
  const auto largest = std::find_if(units.rbegin(), units.rend(),
                                    [&](const unit& each) { return value % each.factor == 0; });
  return fmt::format("{} {}", value / largest->factor, largest->name);
}

} // namespace

std::optional<std::uint64_t> parse_size(std::string_view text) {
  return parse_quantity(text, size_units);
}

std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text) {
  const auto count = parse_quantity(text, duration_units);
  return count ? std::optional{std::chrono::nanoseconds{*count}} : std::nullopt;
}

std::string format_size(std::uint64_t bytes) {
  return format_quantity(bytes, size_units);
}

std::string format_duration(std::chrono::nanoseconds duration) {
  return format_quantity(static_cast<std::uint64_t>(duration.count()), duration_units);
}

} // namespace troupe::protocols
