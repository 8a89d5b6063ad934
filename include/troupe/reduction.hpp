// How a reduction combines elements.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include <troupe/half.hpp>

namespace troupe {

/// The operators that come with Troupe. Integers wrap around; the bitwise ones need integers.
enum class reduction : std::uint8_t { sum, product, min, max, bit_and, bit_or, bit_xor };

/// Short names of the same.
inline constexpr reduction sum = reduction::sum;
inline constexpr reduction product = reduction::product;
inline constexpr reduction min = reduction::min;
inline constexpr reduction max = reduction::max;
inline constexpr reduction bit_and = reduction::bit_and;
inline constexpr reduction bit_or = reduction::bit_or;
inline constexpr reduction bit_xor = reduction::bit_xor;

/// An element that they take: an integer or a floating-point number of up to 64 bits.
template <class T>
concept reducible =
    (std::integral<T> && !std::same_as<T, bool> && sizeof(T) <= 8) || std::same_as<T, float> ||
    std::same_as<T, double> || std::same_as<T, float16> || std::same_as<T, bfloat16>;

/// Marks a function of your own whose operands may be swapped, which allows more algorithms.
template <class Function>
struct commutative {
  Function function;

  template <class T>
  auto operator()(const T& left, const T& right) const -> decltype(function(left, right)) {
    return function(left, right);
  }
};

template <class Function>
commutative(Function) -> commutative<Function>;

/// A `reduction`, or an associative function `T(const T&, const T&)`. The function gets its
/// operands in the order of their ranks. It runs inside the engine, so it must not block.
template <class Operator, class T>
concept operator_for = (std::same_as<Operator, reduction> && reducible<T>) ||
                       std::is_invocable_r_v<T, const Operator&, const T&, const T&>;

/// What a collective knows of its elements.
struct element_type {
  enum class family : std::uint8_t {
    other,
    signed_integer,
    unsigned_integer,
    floating_point,
    brain_float
  };

  family kind = family::other; ///< `other` for a type that only a user's function can reduce.
  std::uint32_t size = 1;      ///< In bytes.
};

namespace detail {

template <class T>
inline constexpr element_type element_type_of{
    !reducible<T>               ? element_type::family::other
    : std::same_as<T, bfloat16> ? element_type::family::brain_float
    : !std::integral<T>         ? element_type::family::floating_point
    : std::is_signed_v<T>       ? element_type::family::signed_integer
                                : element_type::family::unsigned_integer,
    sizeof(T)};

/// A user's function, with its type erased.
class user_operator {
public:
  explicit user_operator(bool swaps) noexcept : commutes{swaps} {}
  virtual ~user_operator() = default;

  virtual void apply(std::byte* out, const std::byte* left, const std::byte* right,
                     std::size_t bytes) const = 0;

  bool commutes;
};

template <class Function>
inline constexpr bool is_commutative = false;
template <class Function>
inline constexpr bool is_commutative<commutative<Function>> = true;

template <class T, class Function>
class user_operator_of final : public user_operator {
public:
  explicit user_operator_of(Function function)
      : user_operator{is_commutative<Function>}, function_{std::move(function)} {}

  void apply(std::byte* out, const std::byte* left, const std::byte* right,
             std::size_t bytes) const override {
    for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
      const auto result = static_cast<T>(function_(load(left + at), load(right + at)));
      std::memcpy(out + at, &result, sizeof result);
    }
  }

private:
  /// The engine's buffers need not be aligned for `T`.
  static T load(const std::byte* from) noexcept {
    std::array<std::byte, sizeof(T)> raw; // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::memcpy(raw.data(), from, raw.size());
    return std::bit_cast<T>(raw);
  }

  Function function_;
};

} // namespace detail
} // namespace troupe
