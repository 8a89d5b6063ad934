#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <troupe/partition.hpp>

namespace troupe::streams {

/// Two sides, as one of their members sees them. Neither is empty.
struct sides {
  std::size_t rank;
  std::size_t own_size;
  std::size_t other_size;
  bool leads; ///< True on exactly one side, unless the two are the same. It breaks a tie in size.
};

/// The ranks on the other side that this member is paired with, in order. Both sides find the same
/// pairs without communicating.
std::vector<std::size_t> partners_of(const sides& between, mapping how, std::uint64_t seed);

} // namespace troupe::streams
