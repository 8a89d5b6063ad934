#pragma once

#include <cstdint>

#include <troupe/collective_driver.hpp>

namespace troupe::collectives {

/// The vector instructions that a kernel may use. All give the same bits.
enum class vector_width : std::uint8_t { baseline, avx2, avx512 };

/// Whether this processor can run such kernels.
bool is_supported(vector_width width) noexcept;

/// Null if there is no such operator for the type.
reducer::kernel kernel_for(element_type type, reduction how, vector_width width) noexcept;

/// The kernel of the width that is quickest on this processor, or null.
reducer::kernel kernel_for(element_type type, reduction how) noexcept;

} // namespace troupe::collectives
