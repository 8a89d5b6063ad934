// The encoding of services' control messages.
//
// A plain value or structure goes as its bytes. Any other structure has a function `fields` beside
// it, which ties its members in their order on the wire. Lists, optional values and variants are
// built in. A function `is_possible` beside a type says which of its values a peer may send.
#pragma once

#include <chrono>
#include <cmath>
#include <memory>
#include <optional>
#include <ranges>
#include <tuple>
#include <utility>
#include <variant>

#include <troupe/error.hpp>

#include "protocols/byte_stream.hpp"

namespace troupe::protocols {
namespace codec {

// clang-format off
template <class T> bool is_possible(const T& /*it*/) { return true; }
inline bool is_possible(double it) { return it >= 0 && std::isfinite(it); }
inline bool is_possible(std::chrono::nanoseconds it) { return it.count() >= 0; }
inline bool is_possible(errc it) { return it >= errc::cancelled && it <= errc::no_quorum; }

template <class T> concept structure = requires(T& value) { fields(value); };
template <class T> concept pair = requires(T& value) { value.first; value.second; } && !structure<T>;
template <class T> concept list = requires(T& value) { value.insert(value.end(), *value.begin()); };
template <class T> concept maybe = requires(T& value) { value.reset(); };
template <class T> concept variant = requires(T& value) { value.valueless_by_exception(); };
template <class T> concept plain = std::is_trivially_copyable_v<T> && !structure<T> && !pair<T> &&
                                   !maybe<T> && !variant<T>;
// clang-format on

template <class T>
void write(std::vector<std::byte>& bytes, const T& value) {
  if constexpr (structure<T>) {
    std::apply([&](const auto&... each) { (write(bytes, each), ...); },
               fields(const_cast<T&>(value)));
  } else if constexpr (pair<T>) {
    write(bytes, value.first);
    write(bytes, value.second);
  } else if constexpr (variant<T>) {
    put(bytes, static_cast<std::uint8_t>(value.index()));
    std::visit([&](const auto& each) { write(bytes, each); }, value);
  } else if constexpr (maybe<T>) {
    put(bytes, static_cast<bool>(value));
    if (value)
      write(bytes, *value);
  } else if constexpr (list<T>) {
    put(bytes, static_cast<std::uint32_t>(value.size()));
    for (const auto& each : value)
      write(bytes, each);
  } else {
    static_assert(plain<T>, "it needs a function `fields`");
    put(bytes, value);
  }
}

template <class T>
T read_unchecked(std::span<const std::byte>& rest);

template <class T>
std::remove_const_t<T> read(std::span<const std::byte>& rest) {
  auto value = read_unchecked<std::remove_const_t<T>>(rest);
  if (!is_possible(std::as_const(value)))
    throw std::runtime_error{"it has a value that is impossible"};
  return value;
}

template <class Variant, std::size_t Index = 0>
Variant read_alternative(std::span<const std::byte>& rest, std::size_t index) {
  if constexpr (Index == std::variant_size_v<Variant>)
    throw std::runtime_error{"it is of no known kind"};
  else
    return index == Index ? read<std::variant_alternative_t<Index, Variant>>(rest)
                          : read_alternative<Variant, Index + 1>(rest, index);
}

template <class T>
T read_unchecked(std::span<const std::byte>& rest) {
  if constexpr (structure<T>) {
    T value{};
    std::apply([&]<class... Each>(Each&... each) { ((each = read<Each>(rest)), ...); },
               fields(value));
    return value;
  } else if constexpr (pair<T>) {
    return {read<typename T::first_type>(rest), read<typename T::second_type>(rest)};
  } else if constexpr (variant<T>) {
    return read_alternative<T>(rest, take<std::uint8_t>(rest));
  } else if constexpr (requires { typename T::element_type; }) {
    using element = typename T::element_type;
    return read<bool>(rest) ? std::make_shared<element>(read<element>(rest)) : nullptr;
  } else if constexpr (maybe<T>) {
    return read<bool>(rest) ? T{read<typename T::value_type>(rest)} : T{};
  } else if constexpr (list<T>) {
    // It grows as its elements are read, so a claimed length allocates nothing.
    T value;
    for (auto count = take<std::uint32_t>(rest); count != 0; --count)
      value.insert(value.end(), read<typename T::value_type>(rest));
    return value;
  } else if constexpr (std::same_as<T, bool>) {
    return take<std::uint8_t>(rest) != 0;
  } else {
    return take<T>(rest);
  }
}

} // namespace codec

template <class Message>
std::vector<std::byte> encode(const Message& message) {
  std::vector<std::byte> bytes;
  codec::write(bytes, message);
  return bytes;
}

/// Throws `std::runtime_error` unless `bytes` are one `Message` whose values are all possible.
template <class Message>
Message decode(std::span<const std::byte> bytes) {
  auto message = codec::read<Message>(bytes);
  if (!bytes.empty())
    throw std::runtime_error{"it is too long"};
  return message;
}

} // namespace troupe::protocols
