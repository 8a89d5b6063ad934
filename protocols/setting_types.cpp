#include "protocols/setting_types.hpp"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "protocols/quantities.hpp"

namespace troupe::protocols::setting_types {
namespace {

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

template <class T, class Parse, class Format>
setting::type or_auto(std::optional<T> settings::*field, T least, T most, std::string_view what,
                      Parse parse, Format format) {
  return {fmt::format("auto, or {} from {} to {}", what, format(least), format(most)),
          [=](settings& into, std::string_view text) {
            const std::optional<T> value = into.*field = parse(text);
            return text == "auto" || (value && *value >= least && *value <= most);
          },
          [=](const settings& from) { return from.*field ? format(*(from.*field)) : "auto"; }};
}

/// A count, such as that of packets, may be written `64k`.
std::optional<int> parse_number(std::string_view text) {
  if (int value = 0; absl::SimpleAtoi(std::string{text}, &value))
    return value;
  const auto count = parse_size(text);
  return count && std::in_range<int>(*count) ? std::optional{static_cast<int>(*count)}
                                             : std::nullopt;
}

std::string format_number(int value) {
  return fmt::to_string(value);
}

bool parse_flag(std::string_view text, bool& value) {
  return absl::SimpleAtob(std::string{text == "on" ? "yes" : text == "off" ? "no" : text}, &value);
}

} // namespace

setting::type size(std::uint64_t settings::*field, std::uint64_t least, std::uint64_t most) {
  return ranged(field, least, most, "a size", parse_size, format_size);
}

setting::type duration(std::chrono::nanoseconds settings::*field, std::chrono::nanoseconds least,
                       std::chrono::nanoseconds most) {
  return ranged(field, least, most, "a duration with its unit,", parse_duration, format_duration);
}

setting::type size_or_auto(std::optional<std::uint64_t> settings::*field, std::uint64_t most) {
  return or_auto(field, std::uint64_t{0}, most, "a size", parse_size, format_size);
}

setting::type number_or_auto(std::optional<int> settings::*field, int least, int most) {
  return or_auto(field, least, most, "a number", parse_number, format_number);
}

setting::type hexadecimal_or_auto(std::optional<int> settings::*field, int least, int most) {
  const auto parse = [](std::string_view text) {
    int value = 0;
    return absl::SimpleHexAtoi(std::string{text}, &value) ? std::optional{value} : std::nullopt;
  };
  return or_auto(field, least, most, "a hexadecimal number", parse,
                 [](int value) { return fmt::format("{:#06x}", value); });
}

setting::type number(int settings::*field, int least, int most) {
  return ranged(field, least, most, "a number", parse_number, format_number);
}

setting::type fraction(double settings::*field) {
  return {"a fraction from 0 to below 1, such as 0.25 or 25%",
          [=](settings& into, std::string_view text) {
            const bool percent = text.ends_with('%');
            text.remove_suffix(percent ? 1 : 0);
            const bool parsed = absl::SimpleAtod(std::string{text}, &(into.*field));
            into.*field /= percent ? 100 : 1;
            return parsed && into.*field >= 0 && into.*field < 1;
          },
          [=](const settings& from) { return fmt::to_string(from.*field); }};
}

setting::type text(std::string settings::*field, std::string_view what, std::size_t longest) {
  return {std::string{what},
          [=](settings& into, std::string_view typed) {
            into.*field = absl::AsciiStrToLower(std::string{typed}) == "auto" ? "" : typed;
            return typed.size() <= longest;
          },
          [=](const settings& from) { return (from.*field).empty() ? "auto" : from.*field; }, true};
}

setting::type ports(std::optional<port_range> settings::*field) {
  return {"any, a port, or FIRST-LAST, from 1 to 65535",
          [=](settings& into, std::string_view text) {
            (into.*field).reset();
            if (text == "any" || text == "auto")
              return true;
            const std::vector<std::string> ends = absl::StrSplit(
                absl::StrReplaceAll(std::string{text}, {{"..", "-"}, {"\u2013", "-"}, {":", "-"}}),
                '-');
            int first = 0;
            int last = 0;
            if (ends.size() > 2 || !absl::SimpleAtoi(ends.front(), &first) ||
                !absl::SimpleAtoi(ends.back(), &last) || first < 1 || last < first || last > 65535)
              return false;
            into.*field = {static_cast<std::uint16_t>(first), static_cast<std::uint16_t>(last)};
            return true;
          },
          [=](const settings& from) {
            const std::optional<port_range>& range = from.*field;
            return range ? fmt::format("{}-{}", range->first, range->last) : "any";
          }};
}

setting::type file_or_off(std::string settings::*field) {
  return {"off, or a file",
          [=](settings& into, std::string_view typed) {
            const std::string word = absl::AsciiStrToLower(std::string{typed});
            bool is_on = false;
            const bool is_file = word != "auto" && word != "none" && !parse_flag(word, is_on);
            into.*field = is_file ? typed : "";
            return !is_on;
          },
          [=](const settings& from) { return (from.*field).empty() ? "off" : from.*field; }, true};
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

setting::type name_list(std::vector<std::string> settings::*field, std::string_view for_none) {
  return {fmt::format("{}, or names between commas", for_none),
          [=](settings& into, std::string_view text) {
            into.*field = absl::StrSplit(absl::StrReplaceAll(std::string{text}, {{": ", ":"}}),
                                         absl::ByAnyChar(",; \t"), absl::SkipEmpty());
            if (text == for_none)
              (into.*field).clear();
            return text == for_none || !(into.*field).empty();
          },
          [=](const settings& from) {
            return (from.*field).empty() ? std::string{for_none}
                                         : fmt::format("{}", fmt::join(from.*field, ","));
          }};
}

} // namespace troupe::protocols::setting_types
