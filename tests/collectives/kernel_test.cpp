#include <algorithm>
#include <random>

#include "collectives/kernels.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

using collectives::vector_width;

template <class T>
T plainly(reduction how, T left, T right) {
  if (how == min || how == max)
    return how == min ? std::min(left, right) : std::max(left, right);
  if constexpr (std::floating_point<T>) {
    return how == sum ? left + right : left * right;
  } else {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): the high bits are dropped again.
    const auto [a, b] =
        std::array{static_cast<std::uint64_t>(left), static_cast<std::uint64_t>(right)};
    return static_cast<T>(
        std::array{a + b, a * b, a, a, a & b, a | b, a ^ b}.at(static_cast<std::size_t>(how)));
  }
}

template <class T>
void check_kernels(vector_width width) {
  std::mt19937_64 random{sizeof(T)};
  const auto draw = [&](std::size_t count) {
    std::vector<T> made(count);
    std::ranges::generate(made,
                          [&] { return static_cast<T>(static_cast<std::int64_t>(random())); });
    return made;
  };
  for (const reduction how : {sum, product, min, max, bit_and, bit_or, bit_xor}) {
    const reducer combine{
        collectives::kernel_for(detail::element_type_of<T>, how, width), {}, {}, {}};
    REQUIRE((combine.function == nullptr) == (std::floating_point<T> && how >= bit_and));
    for (std::size_t count = 0; combine.function != nullptr && count < 300;
         count += 1 + count / 4) {
      // The first and last elements are guards, and they put the rest off a vector's boundary.
      std::vector<T> left = draw(count + 2);
      const std::vector<T> right = draw(count + 2);
      std::vector<T> expected = left;
      for (std::size_t i = 1; i <= count; ++i)
        expected[i] = plainly(how, left[i], right[i]);
      auto* const out = reinterpret_cast<std::byte*>(&left[1]);
      CHECK(combine(out, out, reinterpret_cast<const std::byte*>(&right[1]), count * sizeof(T)));
      REQUIRE(left == expected);
    }
  }
}

template <class... Types>
void check_types(vector_width width) {
  SKIP_UNLESS(collectives::is_supported(width), "this processor lacks the instructions");
  (check_kernels<Types>(width), ...);
}

constexpr auto check_width =
    check_types<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
                std::int64_t, std::uint64_t, float, double>;

TEST_CASE("each reduction's baseline kernel gives what a plain loop does") {
  check_width(vector_width::baseline);
}

TEST_CASE("each reduction's AVX2 kernel gives what a plain loop does") {
  check_width(vector_width::avx2);
}

TEST_CASE("each reduction's AVX-512 kernel gives what a plain loop does") {
  check_width(vector_width::avx512);
}

} // namespace
} // namespace troupe::test
