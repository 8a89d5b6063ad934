// Floating-point numbers of 16 bits, laid out as a GPU's are.
#pragma once

#include <bit>
#include <cstdint>

namespace troupe {

/// IEEE 754 binary16, as `__half`. A conversion rounds to the nearest, and a tie to even.
struct float16 {
  float16() noexcept = default;
  explicit float16(float value) noexcept;
  explicit operator float() const noexcept;

  std::uint16_t bits;
};

/// The upper half of a float, as `__nv_bfloat16`. It rounds as `float16` does.
struct bfloat16 {
  bfloat16() noexcept = default;

  explicit bfloat16(float value) noexcept {
    const auto all = std::bit_cast<std::uint32_t>(value);
    const bool is_nan = (all & 0x7fff'ffff) > 0x7f80'0000;
    bits = static_cast<std::uint16_t>(is_nan ? 0x7fff : (all + 0x7fff + (all >> 16 & 1)) >> 16);
  }

  explicit operator float() const noexcept {
    return std::bit_cast<float>(std::uint32_t{bits} << 16);
  }

  std::uint16_t bits;
};

} // namespace troupe
