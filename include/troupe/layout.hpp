// Descriptions of where a message's bytes lie in memory. The two ends need not agree.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace troupe {

namespace detail {

template <class Range>
using element_of = std::remove_reference_t<std::ranges::range_reference_t<Range>>;

template <class T>
struct address_in : std::bool_constant<std::is_pointer_v<T> || std::ranges::borrowed_range<T>> {};

/// Whether `T` is a pointer or a view, or a standard type that holds one.
template <class T>
inline constexpr bool holds_address =
    address_in<std::remove_cv_t<std::remove_all_extents_t<T>>>::value;

template <class T>
struct address_in<std::reference_wrapper<T>> : std::true_type {};
template <class T>
struct address_in<std::initializer_list<T>> : std::true_type {};
template <class T, std::size_t Count>
struct address_in<std::array<T, Count>> : std::bool_constant<holds_address<T>> {};
template <class T>
struct address_in<std::optional<T>> : std::bool_constant<holds_address<T>> {};
template <class... Types>
struct address_in<std::variant<Types...>> : std::bool_constant<(holds_address<Types> || ...)> {};

} // namespace detail

/// A trivially copyable value that means the same in another process: not a pointer or a view.
template <class T>
concept plain_value = std::is_trivially_copyable_v<T> && !detail::holds_address<T>;

/// A contiguous range of plain values: a vector, array, span or string.
template <class Range>
concept plain_range = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
    plain_value<detail::element_of<Range>>;

/// A `plain_range` whose memory outlives the expression: an lvalue or a view.
template <class Range>
concept plain_view = plain_range<Range> && std::ranges::borrowed_range<Range>;

/// One dimension of a strided layout, counted in elements.
struct dimension {
  std::uint64_t count;  ///< How many positions it has.
  std::uint64_t stride; ///< The distance from one position to the next.
};

/// The most dimensions that a strided layout may have.
inline constexpr std::size_t max_dimensions = 16;

/// The memory that a layout's addresses refer to.
enum class address_space : std::uint8_t { host, cuda, hip };

namespace detail {

class shape;

/// A view whose memory can be seen as `Byte`s without losing a const.
template <class Range, class Byte>
concept view_of = plain_view<Range> &&
    (std::is_const_v<Byte> || !std::is_const_v<element_of<Range>>);

/// Bytes at `base`: contiguous if there is no shape.
struct placement {
  std::byte* base = nullptr;
  std::uint64_t size = 0;
  std::shared_ptr<const shape> form = {};

  void gather(std::uint64_t offset, std::span<std::byte> out) const noexcept;
  void scatter(std::uint64_t offset, std::span<const std::byte> in) const noexcept;
  std::span<std::byte> block_at(std::uint64_t offset) const noexcept;
  address_space memory() const noexcept;
  placement part(std::uint64_t offset, std::uint64_t bytes) const;
};

/// Where a layout, a file or an array of objects lies.
template <class Handle>
const placement& placement_of(const Handle& handle) noexcept {
  return handle.where_;
}

void require_host_memory(const placement& part);
placement place_blocks(std::span<const std::span<const std::byte>> blocks);
placement place_strided(std::span<const std::byte> memory, std::size_t element_size,
                        std::span<const dimension> dimensions);

template <plain_range Range>
std::span<const std::byte> bytes_of(const Range& range) noexcept {
  return std::as_bytes(std::span{std::ranges::data(range), std::ranges::size(range)});
}

} // namespace detail

/// A sequence of bytes spread over memory that the caller owns. Cheap to copy and reuse.
template <class Byte>
class basic_layout {
public:
  /// No bytes.
  basic_layout() noexcept = default;

  /// The bytes of a contiguous range.
  template <detail::view_of<Byte> Range>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a layout is not a range.
  basic_layout(Range&& range) noexcept
      : where_{const_cast<std::byte*>(detail::bytes_of(range).data()),
               detail::bytes_of(range).size()} {}

  /// Whatever can be written can be read.
  template <std::same_as<std::byte> Other>
  basic_layout(const basic_layout<Other>& other) noexcept : where_{detail::placement_of(other)} {}

  /// For Troupe's own use.
  explicit basic_layout(detail::placement where) noexcept : where_{std::move(where)} {}

  /// The number of bytes.
  std::uint64_t size() const noexcept { return where_.size; }

  /// Whether all bytes lie in one block of host memory.
  bool contiguous() const noexcept { return where_.form == nullptr; }

  /// The address space of what `block_at` gives.
  address_space memory() const noexcept { return where_.memory(); }

  /// The contiguous run that starts at byte `offset`, which must be below `size()`.
  std::span<Byte> block_at(std::uint64_t offset) const noexcept { return where_.block_at(offset); }

  /// Fills `out` with the bytes from `offset` on, which must exist.
  void gather(std::uint64_t offset, std::span<std::byte> out) const noexcept {
    where_.gather(offset, out);
  }

  /// Overwrites the bytes from `offset` on, which must exist, with `in`.
  void scatter(std::uint64_t offset, std::span<const std::byte> in) const noexcept {
    static_assert(!std::is_const_v<Byte>, "this layout is read-only");
    where_.scatter(offset, in);
  }

  /// The `bytes` from byte `offset` on, which must exist.
  basic_layout part(std::uint64_t offset, std::uint64_t bytes) const {
    return basic_layout{where_.part(offset, bytes)};
  }

private:
  template <class Handle>
  friend const detail::placement& detail::placement_of(const Handle& handle) noexcept;

  detail::placement where_;
};

/// Memory that can be sent from and received into.
using layout = basic_layout<std::byte>;

/// Memory that can only be sent from.
using const_layout = basic_layout<const std::byte>;

/// A layout of whole values of `T`, which a collective can count and reduce.
template <class T>
class layout_of : public std::conditional_t<std::is_const_v<T>, const_layout, layout> {
  using untyped = std::conditional_t<std::is_const_v<T>, const_layout, layout>;

public:
  using untyped::untyped;

  /// Declares that `bytes` holds values of `T`.
  explicit layout_of(untyped bytes) noexcept : untyped{std::move(bytes)} {}
};

namespace detail {

template <class... Elements>
struct common_element {
  using type = std::byte;
};
template <class First, std::same_as<First>... Others>
struct common_element<First, Others...> {
  using type = First;
};

template <class... Ranges>
using common_element_t = typename common_element<std::remove_const_t<element_of<Ranges>>...>::type;

template <class... Ranges>
using layout_for =
    layout_of<std::conditional_t<(std::is_const_v<element_of<Ranges>> || ...),
                                 const common_element_t<Ranges...>, common_element_t<Ranges...>>>;

} // namespace detail

/// The one value `object`.
template <plain_value T>
auto value(T& object) noexcept {
  return detail::layout_for<std::span<T>>{std::span<T>{std::addressof(object), 1}};
}

/// The given ranges, one after another, as an iovec describes them.
template <plain_view... Ranges>
auto blocks(Ranges&&... ranges) {
  const std::initializer_list<std::span<const std::byte>> list{detail::bytes_of(ranges)...};
  return detail::layout_for<Ranges...>{detail::place_blocks(list)};
}

/// The spans of a list, one after another.
template <class T>
auto blocks(std::vector<std::span<T>> spans) {
  std::vector<std::span<const std::byte>> list;
  list.reserve(spans.size());
  for (const auto span : spans)
    list.push_back(detail::bytes_of(span));
  return detail::layout_for<std::span<T>>{detail::place_blocks(list)};
}

/// The elements `range[i0 * stride0 + i1 * stride1 + ...]`, the last dimension varying fastest.
/// Throws `errc::invalid_argument` if one lies outside `range`.
template <plain_view Range>
auto strided(Range&& range, const std::vector<dimension>& dimensions) {
  return detail::layout_for<Range>{detail::place_strided(
      detail::bytes_of(range), sizeof(detail::element_of<Range>), dimensions)};
}

/// The blocks that `traversal(visit)` passes to `visit`, each a range or a `value`, in that order.
/// The traversal runs once, here. Use `traversed<const_layout>` for read-only data.
template <class Layout = layout, class Traversal>
Layout traversed(Traversal&& traversal) {
  std::vector<std::span<const std::byte>> list;
  std::invoke(std::forward<Traversal>(traversal), [&list](const Layout& part) {
    detail::require_host_memory(detail::placement_of(part));
    for (std::uint64_t offset = 0; offset < part.size(); offset += list.back().size())
      list.push_back(part.block_at(offset));
  });
  return Layout{detail::place_blocks(list)};
}

} // namespace troupe
