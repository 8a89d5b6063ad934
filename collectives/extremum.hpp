// The minimum and maximum of IEEE 754-2019, on the bits of a number. Hosts and GPUs share them.
#pragma once

#include <type_traits>

#if defined(__CUDACC__) || defined(__HIPCC__)
#define TROUPE_HOST_AND_DEVICE __host__ __device__
#else
#define TROUPE_HOST_AND_DEVICE
#endif

namespace troupe::collectives {

/// The greater or the lesser of two floating-point numbers, each held in a signed integer.
///
/// A NaN beats every number, and -0 is below +0. No two different operands tie, so the order in
/// which a reduction takes them cannot show in its result.
template <class Word>
[[gnu::always_inline]] TROUPE_HOST_AND_DEVICE inline Word extremum(bool is_max, Word infinity,
                                                                   Word left, Word right) {
  constexpr auto magnitude = static_cast<Word>(static_cast<std::make_unsigned_t<Word>>(-1) >> 1);
  const auto rank_of = [&](Word bits) {
    const auto size = static_cast<Word>(bits & magnitude);
    const bool is_behind = size <= infinity && (bits < 0) == is_max;
    return is_behind ? static_cast<Word>(~size) : size;
  };
  const Word of_left = rank_of(left);
  const Word of_right = rank_of(right);
  // The only different operands that tie are NaNs that differ in sign. The AND picks the positive.
  const Word winner = of_left < of_right ? right : left;
  return of_left == of_right ? static_cast<Word>(left & right) : winner;
}

} // namespace troupe::collectives
