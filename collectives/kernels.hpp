#pragma once

#include <cstddef>
#include <span>

#include <troupe/reduction.hpp>

namespace troupe::collectives {

/// Fills `out` with `left` combined with `right`, element by element. `out` may be either of them.
using kernel = void (*)(std::span<std::byte> out, const std::byte* left, const std::byte* right);

kernel kernel_for(detail::element_type type, reduction how) noexcept;

} // namespace troupe::collectives
