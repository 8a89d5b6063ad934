// What a processor does with one box. Its offsets count from `to` and `from`.
#pragma once

#include <cstddef>
#include <span>

#include <troupe/collective_driver.hpp>

#include "protocols/copies/box.hpp"

namespace troupe::copies {

/// With `uncached`, long runs go past the caches.
void copy_box(std::byte* to, const std::byte* from, const box& part,
              bool uncached = false) noexcept;

void reduce_box(std::byte* to, const std::byte* from, const box& part,
                const reducer& combine) noexcept;

/// Each run starts `phase` bytes into `value`.
void fill_box(std::byte* to, std::span<const std::byte> value, std::size_t phase,
              const box& part) noexcept;

} // namespace troupe::copies
