#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace troupe::test {

using bytes = std::vector<std::byte>;

/// Bytes that differ with `seed` and do not repeat, so that a misplaced piece shows.
inline bytes pattern(std::size_t size, std::uint64_t seed = 1) {
  bytes made(size + 8);
  std::byte* const data = made.data();
  for (std::size_t at = 0; at < size; at += 8) {
    const std::uint64_t word = (at + 1 + seed * 1'000'003) * 0x9e37'79b9'7f4a'7c15;
    std::memcpy(data + at, &word, 8);
  }
  made.resize(size);
  return made;
}

inline bool same(std::span<const std::byte> left, std::span<const std::byte> right) {
  return left.size() == right.size() &&
         (left.empty() || std::memcmp(left.data(), right.data(), left.size()) == 0);
}

} // namespace troupe::test
