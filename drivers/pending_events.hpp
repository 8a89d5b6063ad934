#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include <troupe/driver.hpp>

namespace troupe::drivers {

/// Moves as many of the oldest `pending` events as fit to `out`, and returns how many.
inline std::size_t take_events(std::vector<driver_event>& pending,
                               std::span<driver_event> out) noexcept {
  const std::size_t count = std::min(out.size(), pending.size());
  std::copy_n(pending.begin(), count, out.begin());
  pending.erase(pending.begin(), pending.begin() + static_cast<std::ptrdiff_t>(count));
  return count;
}

} // namespace troupe::drivers
