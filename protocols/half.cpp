#include <cmath>
#include <limits>

#include <troupe/half.hpp>

namespace troupe {

// Not every compiler that builds Troupe has _Float16.

float16::float16(float value) noexcept : bits{0x7fff} {
  if (std::isnan(value))
    return;
  constexpr int infinite = 0x7c00;
  const float size = std::fmin(std::fabs(value), 65536.0F);
  const int exponent = size < 0x1p-14F ? -14 : std::ilogb(size);
  // The leading bit, and any carry from the rounding, add to the exponent's field.
  const float scaled = std::ldexp(size, 10 - exponent);
  // Unlike lrint, remainder rounds to the nearest whatever mode this thread has set.
  const int field =
      ((exponent + 14) << 10) + static_cast<int>(scaled - std::remainder(scaled, 1.0F));
  bits = static_cast<std::uint16_t>((std::signbit(value) ? 0x8000 : 0) |
                                    (field < infinite ? field : infinite));
}

float16::operator float() const noexcept {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  float size =
      std::ldexp(static_cast<float>(exponent == 0 ? 2 * fraction : 1024 + fraction), exponent - 25);
  if (exponent == 31)
    size = fraction == 0 ? std::numeric_limits<float>::infinity()
                         : std::numeric_limits<float>::quiet_NaN();
  return (bits & 0x8000) != 0 ? -size : size;
}

} // namespace troupe
