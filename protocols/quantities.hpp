// Sizes and durations, as people type them and as they like to read them.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace troupe::protocols {

/// Reads `4096`, `64k`, `64 KiB`, `64KB` or `1.5M`. Every unit is a power of 1024.
std::optional<std::uint64_t> parse_size(std::string_view text);

/// Reads `250us`, `1.5 ms`, `2s`, `1min` or `0`.
std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text);

/// Writes a size in the largest unit that keeps it whole.
std::string format_size(std::uint64_t bytes);

/// Writes a duration in the largest unit that keeps it whole.
std::string format_duration(std::chrono::nanoseconds duration);

} // namespace troupe::protocols
