#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "protocols/fault.hpp"

namespace troupe::protocols {

/// The fault of an access at `offset` of a region of `size` bytes.
[[gnu::cold, gnu::noinline]] fault refused_access(errc why, std::uint64_t offset,
                                                  std::uint64_t size);

/// The fault of a get or a flush that the target at `rank` has answered with `why`.
fault failed_at_target(errc why, int rank);

/// Does an atomic to the word at `place`, and returns what that held.
inline std::uint64_t apply_atomic(bool adds, std::byte* place, std::uint64_t operand,
                                  std::uint64_t expected) noexcept {
  const std::atomic_ref word{*reinterpret_cast<std::uint64_t*>(place)};
  if (adds)
    return word.fetch_add(operand);
  word.compare_exchange_strong(expected, operand);
  return expected;
}

} // namespace troupe::protocols
