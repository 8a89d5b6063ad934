// Floating-point results that must not depend on the driver, the algorithm or the caller's modes.

#include <bit>
#include <cfenv>
#include <cmath>

#include "tests/support/collectives.hpp"

namespace troupe::test {
namespace {

template <class T>
void check_extrema(const members& ranks, const collective_options& options) {
  const auto size = ranks.size();
  // Element i has a NaN at rank i, and element size + i a zero whose sign only rank i has.
  const auto operands = [&](const group& each, float common_zero) {
    std::vector<T> own(2 * size + 40, static_cast<T>(static_cast<float>(each.rank() - 2)));
    const auto rank = static_cast<std::size_t>(each.rank());
    own[rank] = static_cast<T>(rank % 2 == 0 ? NAN : -NAN);
    for (std::size_t i = 0; i < size; ++i)
      own[size + i] = static_cast<T>(i == rank ? -common_zero : common_zero);
    return own;
  };
  for (const reduction how : {min, max}) {
    const float common_zero = how == min ? 0.0F : -0.0F;
    for (const std::vector<T>& result : take_all(on_all(ranks, [&](const group& each) {
           return each.allreduce(operands(each, common_zero), how, options);
         }))) {
      for (std::size_t i = 0; i < size; ++i) {
        CHECK(std::isnan(static_cast<float>(result[i])));
        CHECK(std::bit_cast<std::uint32_t>(static_cast<float>(result[size + i])) ==
              std::bit_cast<std::uint32_t>(-common_zero));
      }
      CHECK(static_cast<float>(result.back()) == (how == min ? -2 : static_cast<float>(size) - 3));
    }
  }
}

TEST_CASE("min and max give NaN if any operand is NaN, and put -0 below +0") {
  with_and_without_driver(5, [](const members& ranks) {
    for (const char* algorithm : {"", "flat", "ring", "recursive_doubling"}) {
      check_extrema<float>(ranks, {.algorithm = algorithm});
      check_extrema<double>(ranks, {.algorithm = algorithm});
      check_extrema<float16>(ranks, {.algorithm = algorithm});
      check_extrema<bfloat16>(ranks, {.algorithm = algorithm});
    }
  });
}

TEST_CASE("a reduction has one result whatever floating-point modes its callers have set") {
  with_and_without_driver(3, [](const members& ranks) {
    const auto add = [](double one, double other) { return one + other; };
    const auto reduce = [&](const group& each, int rounding, auto how) {
      femode_t before{};
      ::fegetmode(&before);
      std::fesetround(rounding);
#ifdef __x86_64__
      __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); // Subnormals count as zero.
#endif
      auto sums =
          each.allreduce(std::vector{each.rank() == 0 ? 1.0 : 0x1p-60, 0x1p-1074}, how).take();
      CHECK(std::fegetround() == rounding);
      CHECK(float16{1.0001F}.bits == 0x3c00);
      ::fesetmode(&before);
      CHECK(sums == std::vector{1.0, 0x3p-1074});
    };
    std::vector<std::jthread> callers;
    for (const group& each : ranks)
      callers.emplace_back([&] {
        for (const int rounding : {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST}) {
          reduce(each, rounding, sum);
          reduce(each, rounding, add);
        }
      });
  });
}

} // namespace
} // namespace troupe::test
