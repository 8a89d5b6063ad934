#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace troupe {

/// How `allreduce` combines two elements. Integers wrap around.
enum class reduction : std::uint8_t { sum, product, min, max };

inline constexpr reduction sum = reduction::sum;
inline constexpr reduction product = reduction::product;
inline constexpr reduction min = reduction::min;
inline constexpr reduction max = reduction::max;

/// An element that can be reduced: an integer of up to 64 bits, a float or a double.
template <class T>
concept reducible = (std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= 8) ||
                    std::same_as<T, float> || std::same_as<T, double>;

namespace detail {

struct element_type {
  enum class family : std::uint8_t { signed_integer, unsigned_integer, floating_point };

  family kind;
  std::uint8_t size;
};

template <reducible T>
inline constexpr element_type element_type_of{
    std::floating_point<T> ? element_type::family::floating_point
    : std::is_signed_v<T>  ? element_type::family::signed_integer
                           : element_type::family::unsigned_integer,
    sizeof(T)};

} // namespace detail
} // namespace troupe
