// How a reduction combines elements.
#pragma once

#include <array>
#include <bit>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include <troupe/error.hpp>
#include <troupe/half.hpp>

namespace troupe {

/// The operators that come with Troupe. Integers wrap around; the bitwise ones need integers.
enum class reduction : std::uint8_t { sum, product, min, max, bit_and, bit_or, bit_xor };

/// Short names of the built-in operators.
inline constexpr reduction sum = reduction::sum;
inline constexpr reduction product = reduction::product;
inline constexpr reduction min = reduction::min;
inline constexpr reduction max = reduction::max;
inline constexpr reduction bit_and = reduction::bit_and;
inline constexpr reduction bit_or = reduction::bit_or;
inline constexpr reduction bit_xor = reduction::bit_xor;

/// An element that the built-in operators take: an integer or a floating-point number of up to 64
/// bits.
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

/// A value and where it was found, as `minloc` and `maxloc` take them.
template <class T, class Index = int>
struct located {
  T value;
  Index index;

  bool operator==(const located&) const = default;
};

namespace detail {

template <class Before>
struct first_by {
  /// A NaN comes first, as it does for `min` and `max`.
  template <class T, class Index>
  located<T, Index> operator()(const located<T, Index>& left,
                               const located<T, Index>& right) const {
    const auto wins = [](const T& one, const T& other) {
      return Before{}(one, other) ||
             (std::not_equal_to{}(one, one) && std::equal_to{}(other, other));
    };
    return wins(right.value, left.value) ||
                   (!wins(left.value, right.value) && right.index < left.index)
               ? right
               : left;
  }
};

template <class Connective>
struct on_truth {
  template <std::integral T>
  T operator()(T left, T right) const {
    return static_cast<T>(Connective{}(left != T{}, right != T{}));
  }
};

template <class T>
inline constexpr bool is_complex = false;
template <class T>
inline constexpr bool is_complex<std::complex<T>> = true;

} // namespace detail

/// The least or the greatest value, with the lowest index that has it.
inline constexpr commutative<detail::first_by<std::less<>>> minloc{};
inline constexpr commutative<detail::first_by<std::greater<>>> maxloc{};

/// For `bool` and integers, of which any but 0 is true.
inline constexpr commutative<detail::on_truth<std::logical_and<>>> logical_and{};
inline constexpr commutative<detail::on_truth<std::logical_or<>>> logical_or{};
inline constexpr commutative<detail::on_truth<std::not_equal_to<>>> logical_xor{};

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

/// An operator for buffers of bytes, whose elements have a type that is known only at run time.
struct byte_operator {
  /// Fills `out`, which may be either operand, with `left` combined with `right`. None of the three
  /// need be aligned.
  using kernel = std::function<void(std::byte* out, const std::byte* left, const std::byte* right,
                                    std::size_t bytes)>;

  element_type type;
  reduction how = {}; ///< Used if `function` is empty.
  kernel function = {};
  bool commutes = true; ///< Whether the operands of `function` may be swapped.

  /// Applies the operator on this thread, as a `kernel` does. For `how`, the buffers must be
  /// aligned. Throws `errc::invalid_argument` if the type has no such operator.
  void operator()(std::byte* out, const std::byte* left, const std::byte* right,
                  std::size_t bytes) const;
};

/// A `reduction`, or an associative function `T(const T&, const T&)`. The function gets its
/// operands in the order of their ranks. It runs inside the engine, so it must not block.
template <class Operator, class T>
concept operator_for = (std::same_as<Operator, reduction> &&
                        (reducible<T> || detail::is_complex<T>)) ||
                       (std::same_as<Operator, byte_operator> && std::same_as<T, std::byte>) ||
                       std::is_invocable_r_v<T, const Operator&, const T&, const T&>;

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

class user_kernel final : public user_operator {
public:
  explicit user_kernel(byte_operator how)
      : user_operator{how.commutes}, kernel_{std::move(how.function)} {}

  void apply(std::byte* out, const std::byte* left, const std::byte* right,
             std::size_t bytes) const override {
    kernel_(out, left, right, bytes);
  }

private:
  byte_operator::kernel kernel_;
};

struct builtin_operator {
  element_type type;
  std::optional<reduction> how = {}; ///< Nothing if there is a function, or no operator.
};

template <class Operator, class T>
inline constexpr bool may_be_builtin = std::same_as<Operator, std::nullopt_t> ||
                                       std::same_as<Operator, byte_operator> ||
                                       (std::same_as<Operator, reduction> && reducible<T>);

template <class T, class Operator>
builtin_operator builtin_in(const Operator& how) noexcept {
  if constexpr (std::same_as<Operator, byte_operator>)
    return {how.type, how.function ? std::nullopt : std::optional{how.how}};
  else if constexpr (may_be_builtin<Operator, T>)
    return {element_type_of<T>, how};
  else
    return {element_type_of<T>};
}

/// Null for a built-in operator, or none.
template <class T, class Operator>
std::unique_ptr<user_operator> function_in(Operator how) {
  if constexpr (std::same_as<Operator, byte_operator>) {
    return how.function ? std::make_unique<user_kernel>(std::move(how)) : nullptr;
  } else if constexpr (may_be_builtin<Operator, T>) {
    return nullptr;
  } else if constexpr (std::same_as<Operator, reduction>) {
    return function_in<T>(commutative{[how](const T& left, const T& right) {
      if (how != reduction::sum && how != reduction::product)
        throw error{errc::invalid_argument, "complex numbers have only a sum and a product"};
      return how == reduction::sum ? left + right : left * right;
    }});
  } else {
    return std::make_unique<user_operator_of<T, Operator>>(std::move(how));
  }
}

} // namespace detail
} // namespace troupe
