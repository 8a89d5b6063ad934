#pragma once

#include <algorithm>
#include <cstdio>

#include <fmt/format.h>

#include "protocols/settings.hpp"

namespace troupe::drivers {

/// Prints the lines that `log_level` asks for, each in one write to standard error.
class logger {
public:
  logger() noexcept = default;

  explicit logger(const protocols::settings& settings) noexcept
      : level_{std::ranges::find(protocols::log_levels, settings.log_level) -
               protocols::log_levels.begin()} {}

  /// Errors are printed at every level.
  template <class... Values>
  static void error(fmt::format_string<Values...> text, Values&&... values) {
    print(text, fmt::make_format_args(values...));
  }

  template <class... Values>
  void warning(fmt::format_string<Values...> text, Values&&... values) const {
    if (level_ >= 1)
      print(text, fmt::make_format_args(values...));
  }

  template <class... Values>
  void info(fmt::format_string<Values...> text, Values&&... values) const {
    if (level_ >= 2)
      print(text, fmt::make_format_args(values...));
  }

  template <class... Values>
  void debug(fmt::format_string<Values...> text, Values&&... values) const {
    if (level_ >= 3)
      print(text, fmt::make_format_args(values...));
  }

private:
  /// Unlike `fmt::print`, it does not throw when standard error is closed or full.
  static void print(fmt::string_view text, fmt::format_args values) {
    std::fputs(fmt::format("troupe: {}\n", fmt::vformat(text, values)).c_str(), stderr);
  }

  std::ptrdiff_t level_ = 1;
};

} // namespace troupe::drivers
