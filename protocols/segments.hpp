#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include <troupe/layout.hpp>

namespace troupe::protocols {

/// Lists up to `most` blocks of `data` that hold up to `bytes` from `offset` on, and returns their
/// length. Returns 0 if the blocks are so short that a copy is quicker.
inline std::size_t list_segments(const detail::placement& data, std::uint64_t offset,
                                 std::size_t bytes, std::uint64_t most,
                                 std::vector<std::span<const std::byte>>& segments) {
  constexpr std::size_t worthwhile_block = 512;
  segments.clear();
  most = std::min<std::uint64_t>(most, bytes / worthwhile_block + 1);
  std::size_t covered = 0;
  while (covered < bytes && segments.size() < most) {
    const auto block = data.block_at(offset + covered);
    covered += segments.emplace_back(block.first(std::min(block.size(), bytes - covered))).size();
  }
  return covered == bytes || covered >= segments.size() * worthwhile_block ? covered : 0;
}

} // namespace troupe::protocols
