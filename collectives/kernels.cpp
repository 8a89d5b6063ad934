#include "collectives/kernels.hpp"

#include <algorithm>
#include <cstdint>
#include <type_traits>

namespace troupe::collectives {
namespace {

template <reduction How, class T>
T combine(T left, T right) {
  // Unsigned arithmetic wraps around, where signed overflow would be undefined.
  using number = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if constexpr (How == reduction::sum)
    return static_cast<T>(static_cast<number>(left) + static_cast<number>(right));
  else if constexpr (How == reduction::product)
    return static_cast<T>(static_cast<number>(left) * static_cast<number>(right));
  else if constexpr (How == reduction::min)
    return std::min(left, right);
  else
    return std::max(left, right);
}

template <reduction How, class T>
void reduce(std::span<std::byte> out, const std::byte* left, const std::byte* right) {
  const auto* const first = reinterpret_cast<const T*>(left);
  std::transform(first, first + out.size() / sizeof(T), reinterpret_cast<const T*>(right),
                 reinterpret_cast<T*>(out.data()), [](T a, T b) { return combine<How>(a, b); });
}

template <class T>
kernel kernel_of(reduction how) {
  switch (how) {
  case reduction::sum:
    return reduce<reduction::sum, T>;
  case reduction::product:
    return reduce<reduction::product, T>;
  case reduction::min:
    return reduce<reduction::min, T>;
  case reduction::max:
    return reduce<reduction::max, T>;
  }
  return nullptr;
}

template <class Signed>
kernel integer_kernel(detail::element_type type, reduction how) {
  return type.kind == detail::element_type::family::signed_integer
             ? kernel_of<Signed>(how)
             : kernel_of<std::make_unsigned_t<Signed>>(how);
}

} // namespace

kernel kernel_for(detail::element_type type, reduction how) noexcept {
  if (type.kind == detail::element_type::family::floating_point)
    return type.size == sizeof(float) ? kernel_of<float>(how) : kernel_of<double>(how);
  switch (type.size) {
  case 1:
    return integer_kernel<std::int8_t>(type, how);
  case 2:
    return integer_kernel<std::int16_t>(type, how);
  case 4:
    return integer_kernel<std::int32_t>(type, how);
  default:
    return integer_kernel<std::int64_t>(type, how);
  }
}

} // namespace troupe::collectives
