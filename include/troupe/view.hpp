// The ends of a copy.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include <troupe/file.hpp>
#include <troupe/objects.hpp>
#include <troupe/ownership.hpp>
#include <troupe/region.hpp>

namespace troupe {

/// The longest index list.
inline constexpr std::size_t max_indices = std::size_t{1} << 24;

namespace detail {

struct copy_end;

/// A view with its type erased.
struct array {
  std::size_t element_size = 1;
  placement where = {};
  std::optional<region_key> key = {};
  bool detachable = true;
  std::uint64_t first = 0;
  std::optional<std::vector<dimension>> dimensions = {}; ///< Nothing for all of the memory.
  std::shared_ptr<const std::vector<std::uint64_t>> indices = {};
  bool is_plain = true; ///< Its elements may be copied byte for byte.
};

/// What a view can be made of, on this node.
template <class Data, class T>
concept holds_values =
    !owned_range<Data> &&
    (std::is_const_v<T> ? readable<Data>
                        : writable<Data>)&&std::same_as<element_t<Data>, std::remove_const_t<T>>;

} // namespace detail

/// An N-dimensional array of `T` in any memory of the cluster. A cheap handle. It starts as all of
/// its memory, in one dimension. An invalid view fails the copy that uses it.
template <class T>
class view {
public:
  /// Of a range, a `strided` layout, a `device_span`, or a `borrow` of any.
  template <detail::holds_values<T> Data>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a view holds no values.
  explicit view(Data&& data) {
    detail::payload held = detail::payload_of(std::forward<Data>(data));
    array_.where = std::move(held.where);
    array_.detachable = held.detachable;
  }

  /// Of a region, on any node.
  explicit view(const region_key& key) {
    array_.key = key;
    array_.is_plain = std::is_trivially_copyable_v<T>;
  }

  /// Of a file.
  explicit view(const file& content) requires std::is_trivially_copyable_v<T> {
    array_.where = detail::placement_of(content);
  }

  /// Of objects that need a serializer.
  explicit view(const objects<std::remove_const_t<T>>& values) {
    array_.where = detail::placement_of(values);
    array_.detachable = false;
  }

  /// The elements `first + i0 * stride0 + i1 * stride1 + ...` of its memory.
  view strided(const std::vector<dimension>& dimensions, std::uint64_t first = 0) const {
    view part = *this;
    part.array_.dimensions = dimensions;
    part.array_.first = first;
    return part;
  }

  /// Only these positions of the first dimension, in this order: a gather, or a scatter.
  view indexed(std::vector<std::uint64_t> indices) const {
    view part = *this;
    part.array_.indices = std::make_shared<const std::vector<std::uint64_t>>(std::move(indices));
    return part;
  }

private:
  friend detail::copy_end;

  detail::array array_{sizeof(T)};
};

template <readable Data>
view(Data&&) -> view<
    std::conditional_t<writable<Data>, detail::element_t<Data>, const detail::element_t<Data>>>;

template <class T>
view(objects<T>) -> view<T>;

} // namespace troupe
