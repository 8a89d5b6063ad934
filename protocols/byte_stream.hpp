// Plain values, one after another.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <stdexcept>
#include <vector>

namespace troupe::protocols {

template <class T>
void put(std::vector<std::byte>& bytes, T value) {
  // For so few bytes, this is quicker than an insertion.
  for (const std::byte each : std::as_bytes(std::span{&value, 1}))
    bytes.push_back(each);
}

/// Takes `count` bytes off `rest`. Throws `std::runtime_error`.
inline std::span<const std::byte> take_bytes(std::span<const std::byte>& rest, std::size_t count) {
  if (count > rest.size())
    throw std::runtime_error{"it is cut short"};
  const auto taken = rest.first(count);
  rest = rest.subspan(count);
  return taken;
}

template <class T>
T take(std::span<const std::byte>& rest) {
  T value;
  std::memcpy(&value, take_bytes(rest, sizeof value).data(), sizeof value);
  return value;
}

} // namespace troupe::protocols
