// Handlers cannot stop halfway, so the engine's small allocations must not fail. When address space
// runs out, parts of this reserve are unmapped, and new work is refused until they are back.
#pragma once

#include <atomic>
#include <cstddef>

namespace troupe::drivers::memory_reserve {

/// Gives up a part, so that an allocation can be tried again. Returns false if none is left.
bool spend() noexcept;

/// Maps again what has been spent, as far as it can. Returns whether there is enough to go on.
bool refill() noexcept;

inline constexpr std::size_t part_count = 8;
inline constinit std::atomic<std::size_t> mapped_parts = 0;

/// Whether `refill` has nothing to do.
inline bool is_whole() noexcept {
  return mapped_parts.load(std::memory_order_relaxed) == part_count;
}

} // namespace troupe::drivers::memory_reserve
