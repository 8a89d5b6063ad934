#include <cmath>

#include <troupe/half.hpp>

#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

/// `infinite` is the first pattern of bits that is no finite number.
template <class Half>
void check_rounding(std::uint16_t infinite) {
  const auto value_of = [](int bits) {
    return static_cast<float>(std::bit_cast<Half>(static_cast<std::uint16_t>(bits)));
  };
  int wrong = 0;
  for (int bits = 0; bits + 1 < infinite; ++bits) {
    const float middle = value_of(bits) + (value_of(bits + 1) - value_of(bits)) / 2;
    const bool holds =
        Half{value_of(bits)}.bits == bits && Half{-value_of(bits)}.bits == (bits | 0x8000) &&
        Half{middle}.bits == bits + bits % 2 && Half{std::nextafter(middle, 0.0F)}.bits == bits &&
        Half{std::nextafter(middle, INFINITY)}.bits == bits + 1;
    wrong += holds ? 0 : 1;
  }
  CHECK(wrong == 0);
  CHECK(Half{INFINITY}.bits == infinite);
  CHECK(value_of(infinite) == INFINITY);
  CHECK(std::isnan(static_cast<float>(Half{NAN})));
}

TEST_CASE("float16 and bfloat16 round to the nearest, and a tie to even") {
  check_rounding<float16>(0x7c00);
  check_rounding<bfloat16>(0x7f80);
  CHECK(float16{1.0F}.bits == 0x3c00);
  CHECK(float16{0x1p-24F}.bits == 1);
  CHECK(float16{65519.0F}.bits == 0x7bff);
  CHECK(float16{65520.0F}.bits == 0x7c00);
  CHECK(bfloat16{1.0F}.bits == 0x3f80);
}

} // namespace
} // namespace troupe::test
