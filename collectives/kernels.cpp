#include "collectives/kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <type_traits>

#include "collectives/extremum.hpp"
#include "collectives/float_modes.hpp"

#ifdef __x86_64__
#define TROUPE_TARGET(features) [[gnu::target(features)]]
#define TROUPE_CPU_HAS(feature) (__builtin_cpu_supports(feature) != 0)
#else
#define TROUPE_TARGET(features)
#define TROUPE_CPU_HAS(feature) false
#endif

namespace troupe::collectives {
namespace {

template <class T>
constexpr auto infinity_bits = std::int16_t{std::is_same_v<T, float16> ? 0x7c00 : 0x7f80};
template <>
constexpr auto infinity_bits<float> = std::int32_t{0x7f80'0000};
template <>
constexpr auto infinity_bits<double> = std::int64_t{0x7ff0'0000'0000'0000};

template <reduction How, class T>
[[gnu::always_inline]] inline T choose(T left, T right) {
  if constexpr (std::is_integral_v<T>) {
    return (How == reduction::max ? left < right : right < left) ? right : left;
  } else {
    using word = std::remove_const_t<decltype(infinity_bits<T>)>;
    return std::bit_cast<T>(extremum(How == reduction::max, infinity_bits<T>,
                                     std::bit_cast<word>(left), std::bit_cast<word>(right)));
  }
}

template <reduction How, class T>
[[gnu::always_inline]] inline T apply(T left, T right) {
  // A short type would be promoted to int, whose overflow is undefined.
  using compared = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
  using number = std::conditional_t<(sizeof(compared) < sizeof(unsigned)), unsigned, compared>;
  if constexpr (How == reduction::sum)
    return static_cast<T>(static_cast<number>(left) + static_cast<number>(right));
  else if constexpr (How == reduction::product)
    return static_cast<T>(static_cast<number>(left) * static_cast<number>(right));
  else if constexpr (How == reduction::min || How == reduction::max)
    return choose<How>(left, right);
  else if constexpr (How == reduction::bit_and)
    return left & right;
  else if constexpr (How == reduction::bit_or)
    return left | right;
  else
    return left ^ right;
}

/// The loop of one operator and type, compiled for each vector width.
template <reduction How, class T>
struct loop {
  static constexpr bool rounds =
      !std::is_integral_v<T> && (How == reduction::sum || How == reduction::product);
  static constexpr bool is_vectorised = !std::is_same_v<T, float16>; // float16 converts by calls.

  [[gnu::always_inline]] static bool run(std::byte* out, const std::byte* left,
                                         const std::byte* right, std::size_t bytes) noexcept {
    // The output may be an operand, but no element depends on another.
#pragma omp simd if (simd : is_vectorised)
    for (std::size_t i = 0; i < bytes / sizeof(T); ++i)
      reinterpret_cast<T*>(out)[i] =
          apply<How>(reinterpret_cast<const T*>(left)[i], reinterpret_cast<const T*>(right)[i]);
    return true;
  }

  static bool baseline(const reducer& /*self*/, std::byte* out, const std::byte* left,
                       const std::byte* right, std::size_t bytes) noexcept {
    return run(out, left, right, bytes);
  }

  TROUPE_TARGET("avx2")
  static bool avx2(const reducer& /*self*/, std::byte* out, const std::byte* left,
                   const std::byte* right, std::size_t bytes) noexcept {
    return run(out, left, right, bytes);
  }

  TROUPE_TARGET("avx512f,avx512bw,avx512dq")
  static bool avx512(const reducer& /*self*/, std::byte* out, const std::byte* left,
                     const std::byte* right, std::size_t bytes) noexcept {
    return run(out, left, right, bytes);
  }
};

using by_width = std::array<reducer::kernel, 3>;

/// Never inlined, since a compiler may move arithmetic past a change of modes.
[[gnu::noinline]] bool call_with_modes_reset(reducer::kernel loop, const reducer& self,
                                             std::byte* out, const std::byte* left,
                                             const std::byte* right, std::size_t bytes) noexcept {
  const default_float_modes inside;
  return loop(self, out, left, right, bytes);
}

template <reducer::kernel Loop>
bool in_default_modes(const reducer& self, std::byte* out, const std::byte* left,
                      const std::byte* right, std::size_t bytes) noexcept {
  return default_float_modes::hold() ? Loop(self, out, left, right, bytes)
                                     : call_with_modes_reset(Loop, self, out, left, right, bytes);
}

template <class Loop>
constexpr by_width widths_of() {
  if constexpr (Loop::rounds)
    return {in_default_modes<Loop::baseline>, in_default_modes<Loop::avx2>,
            in_default_modes<Loop::avx512>};
  else
    return {Loop::baseline, Loop::avx2, Loop::avx512};
}

template <reduction How, class T>
constexpr by_width widths = widths_of<loop<How, T>>();

/// Only min and max care for a sign, and the bitwise operators not even for a size.
template <class T, class Wrapping = T>
constexpr std::array<by_width, 7> operators{
    widths<reduction::sum, Wrapping>,
    widths<reduction::product, Wrapping>,
    widths<reduction::min, T>,
    widths<reduction::max, T>,
    std::is_integral_v<T> ? widths<reduction::bit_and, std::uint8_t> : by_width{},
    std::is_integral_v<T> ? widths<reduction::bit_or, std::uint8_t> : by_width{},
    std::is_integral_v<T> ? widths<reduction::bit_xor, std::uint8_t> : by_width{}};

/// By family, and then by the logarithm of the size.
constexpr std::array<std::array<std::array<by_width, 7>, 4>, 5> all_kernels{{
    {},
    {operators<std::int8_t, std::uint8_t>, operators<std::int16_t, std::uint16_t>,
     operators<std::int32_t, std::uint32_t>, operators<std::int64_t, std::uint64_t>},
    {operators<std::uint8_t>, operators<std::uint16_t>, operators<std::uint32_t>,
     operators<std::uint64_t>},
    {{{}, operators<float16>, operators<float>, operators<double>}},
    {{{}, operators<bfloat16>}},
}};

[[gnu::noinline]] vector_width best_width() noexcept {
  // Processors from before VBMI2 lower their clocks for 512 bits, and so slow the application.
  if (is_supported(vector_width::avx512) && TROUPE_CPU_HAS("avx512vbmi2"))
    return vector_width::avx512;
  return is_supported(vector_width::avx2) ? vector_width::avx2 : vector_width::baseline;
}

} // namespace

bool is_supported(vector_width width) noexcept {
  if (width == vector_width::avx512)
    return TROUPE_CPU_HAS("avx512bw") && TROUPE_CPU_HAS("avx512dq");
  return width == vector_width::baseline || TROUPE_CPU_HAS("avx2");
}

reducer::kernel kernel_for(element_type type, reduction how, vector_width width) noexcept {
  if (how > reduction::bit_xor ||
      (type.size != 1 && type.size != 2 && type.size != 4 && type.size != 8))
    return nullptr;
  return all_kernels[static_cast<std::size_t>(type.kind)][static_cast<std::size_t>(
      std::countr_zero(type.size))][static_cast<std::size_t>(how)][static_cast<std::size_t>(width)];
}

[[gnu::flatten]] reducer::kernel kernel_for(element_type type, reduction how) noexcept {
  static const vector_width width = best_width();
  return kernel_for(type, how, width);
}

} // namespace troupe::collectives

void troupe::byte_operator::operator()(std::byte* out, const std::byte* left,
                                       const std::byte* right, std::size_t bytes) const {
  if (function)
    return function(out, left, right, bytes);
  const reducer combine{collectives::kernel_for(type, how), nullptr, type, how};
  if (combine.function == nullptr || !combine(out, left, right, bytes))
    throw error{errc::invalid_argument, "there is no such operator for this type"};
}
