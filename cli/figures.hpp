// A rail's figures, as people like to read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include <fmt/format.h>

namespace troupe::cli {

inline std::string describe_latency(std::chrono::nanoseconds latency) {
  return fmt::format("{:.4g} us", std::chrono::duration<double, std::micro>{latency}.count());
}

inline std::string describe_bandwidth(std::uint64_t bytes_per_second) {
  return fmt::format("{:.4g} GB/s", static_cast<double>(bytes_per_second) / 1e9);
}

} // namespace troupe::cli
