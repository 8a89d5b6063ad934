// What `troupe calibrate` has measured, and the text in which it is stored.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace troupe::protocols {

inline constexpr int profile_version = 1;

/// Upper limits for a rail's figures, whatever their source.
inline constexpr std::chrono::seconds longest_latency{10};
inline constexpr std::uint64_t widest_bandwidth = 1'000'000'000'000'000;

struct measurement {
  std::chrono::nanoseconds latency;
  std::uint64_t bandwidth; ///< In bytes a second.

  bool operator==(const measurement&) const = default;
};

/// The name under which a profile has the speed of a copy within the host's memory.
inline constexpr std::string_view memcpy_rail = "memcpy";

/// By rail name, in lower case.
using profile = std::map<std::string, measurement, std::less<>>;

/// Throws `std::runtime_error`, saying what is wrong.
profile parse_profile(std::string_view text);

std::string format_profile(const profile& rails);

} // namespace troupe::protocols
