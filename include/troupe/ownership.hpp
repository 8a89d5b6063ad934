// Who keeps an operation's memory alive: the caller, or the request.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include <troupe/layout.hpp>

namespace troupe {

/// Memory that the caller has promised to keep alive; see `borrow`.
template <class Data>
struct borrowed {
  Data data;
};

/// Promises that `data` outlives the operation, so that `then` and `detach` accept it.
template <plain_view Range>
auto borrow(Range&& data) noexcept {
  return borrowed<std::span<detail::element_of<Range>>>{
      {std::ranges::data(data), std::ranges::size(data)}};
}

/// Promises that the memory of `data` outlives the operation.
template <class Byte>
borrowed<basic_layout<Byte>> borrow(basic_layout<Byte> data) noexcept {
  return {std::move(data)};
}

/// As the other `borrow`, and keeps the type of the elements.
template <class T>
borrowed<layout_of<T>> borrow(layout_of<T> data) noexcept {
  return {std::move(data)};
}

namespace detail {

/// An rvalue container, which its request owns.
template <class Data>
concept owned_range = plain_range<Data> && !plain_view<Data> && std::movable<Data>;

template <class Data>
inline constexpr bool is_borrowed = false;
template <class Data>
inline constexpr bool is_borrowed<borrowed<Data>> = true;

/// A range, a layout or a `borrow` of either that can be viewed as `Layout`.
template <class Data, class Layout>
concept data_for = std::convertible_to<Data, Layout> ||
                   (owned_range<Data>&& std::convertible_to<Data&, Layout>) ||
                   (is_borrowed<std::remove_cvref_t<Data>> &&
                    std::convertible_to<decltype(std::declval<Data>().data), Layout>);

/// Memory that stays valid only while its caller waits: an lvalue, a view or a layout.
template <class Data>
concept callers_memory = std::convertible_to<Data, const_layout> && !owned_range<Data>;

/// A layout that has lost its type has bytes.
template <class Data>
struct element_in {
  using type = std::byte;
};
template <plain_range Data>
struct element_in<Data> {
  using type = std::remove_const_t<element_of<Data>>;
};
template <class T>
struct element_in<layout_of<T>> {
  using type = std::remove_const_t<T>;
};
template <class Data>
struct element_in<borrowed<Data>> : element_in<Data> {};

template <class Data>
using element_t = typename element_in<std::remove_cvref_t<Data>>::type;

/// Keeps a container alive, at a fixed address, for as long as the engine needs it.
class holder {
public:
  virtual ~holder() = default;

  /// The size of one element of a container that `resize` can fit to a message.
  virtual std::size_t element_size() const noexcept { return 1; }

  /// Makes the container `bytes` long and returns its memory.
  virtual std::byte* resize(std::uint64_t /*bytes*/) { return nullptr; }
};

template <class Container>
class holder_of : public holder {
public:
  explicit holder_of(Container&& held) : container{std::move(held)} {}

  Container container;
};

template <class Container>
class growing_holder final : public holder_of<Container> {
public:
  growing_holder() : holder_of<Container>{Container{}} {}

  std::size_t element_size() const noexcept override { return sizeof(element_of<Container>); }

  std::byte* resize(std::uint64_t bytes) override {
    this->container.resize(bytes / element_size());
    return reinterpret_cast<std::byte*>(std::ranges::data(this->container));
  }
};

/// An operation's memory, with its type erased.
struct payload {
  placement where = {};
  std::unique_ptr<holder> owner = {};
  bool detachable = true; ///< The memory stays valid without a caller who waits.
};

template <class Data>
payload payload_of(Data&& data) {
  if constexpr (is_borrowed<std::remove_cvref_t<Data>>) {
    return {placement_of(const_layout{data.data})};
  } else if constexpr (owned_range<Data>) {
    auto owner = std::make_unique<holder_of<Data>>(std::forward<Data>(data));
    return {placement_of(const_layout{owner->container}), std::move(owner)};
  } else if constexpr (plain_view<Data>) {
    const auto bytes = bytes_of(data);
    return {{const_cast<std::byte*>(bytes.data()), bytes.size()}, nullptr, false};
  } else {
    return {placement_of(data), nullptr, false};
  }
}

/// The bytes of `data`, if they are contiguous and no request would own them.
template <class Data>
std::optional<std::span<const std::byte>>
lent_block(const std::remove_reference_t<Data>& data) noexcept {
  if constexpr (is_borrowed<std::remove_cvref_t<Data>>) {
    return lent_block<decltype((data.data))>(data.data);
  } else if constexpr (plain_view<Data>) {
    return bytes_of(data);
  } else if constexpr (std::derived_from<std::remove_cvref_t<Data>, layout> ||
                       std::derived_from<std::remove_cvref_t<Data>, const_layout>) {
    if (const placement& where = placement_of(data); where.form == nullptr)
      return std::span{where.base, where.size};
    return std::nullopt;
  } else {
    return std::nullopt;
  }
}

/// A payload, or just the bytes of a plain view, which is quicker to pass.
template <class Data>
auto argument_of(Data&& data) {
  if constexpr (plain_view<Data>)
    return bytes_of(data);
  else
    return payload_of(std::forward<Data>(data));
}

} // namespace detail

// Compilers quote these two definitions, so each has its advice on the same line.

/// What `send` accepts.
template <class Data>
concept readable = detail::data_for<Data, const_layout>; // No pointers; wrap one object in value().

/// What `recv` accepts.
template <class Data>
concept writable = detail::data_for<Data, layout>; // Wrap one object in troupe::value. Not const.

} // namespace troupe
