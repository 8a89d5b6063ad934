// Figures, as people like to read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

namespace troupe::cli {

inline std::string describe_latency(std::chrono::nanoseconds latency) {
  return fmt::format("{:.4g} us", std::chrono::duration<double, std::micro>{latency}.count());
}

inline std::string describe_bandwidth(std::uint64_t bytes_per_second) {
  return fmt::format("{:.4g} GB/s", static_cast<double>(bytes_per_second) / 1e9);
}

inline const char* source_of_figures(bool measured) {
  return measured ? "measured" : "declared";
}

/// Prints a row of a table, without the padding of its last cell.
inline void print_trimmed(std::string row) {
  absl::StripTrailingAsciiWhitespace(&row);
  fmt::print("{}\n", row);
}

} // namespace troupe::cli
