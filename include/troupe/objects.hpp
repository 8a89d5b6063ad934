// Values that a copy cannot move byte for byte.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include <troupe/layout.hpp>

namespace troupe {

/// The most that one object may be serialised into.
inline constexpr std::uint64_t max_object_bytes = std::uint64_t{1} << 30;

/// How an object becomes bytes, and back. Both functions run inside the engine, so they must not
/// block. If either throws, the copy fails.
template <class T>
struct serializer {
  std::function<void(const T& object, std::vector<std::byte>& bytes)> write; ///< `bytes` is empty.
  std::function<void(T& object, std::span<const std::byte> bytes)> read;
};

namespace detail {

struct erased_serializer {
  std::function<void(const std::byte* object, std::vector<std::byte>& bytes)> write;
  std::function<void(std::byte* object, std::span<const std::byte> bytes)> read;
  std::size_t object_size;
};

placement place_objects(std::span<const std::byte> memory, erased_serializer how);

} // namespace detail

/// An array of objects, as a memory that copies read and write through a `serializer`. The caller
/// keeps the objects alive.
template <class T>
class objects {
public:
  /// Throws `errc::invalid_argument` if a function is missing.
  objects(std::span<T> values, serializer<T> how) {
    detail::erased_serializer erased{{}, {}, sizeof(T)};
    if (how.write)
      erased.write = [write = std::move(how.write)](const std::byte* object, auto& bytes) {
        write(*reinterpret_cast<const T*>(object), bytes);
      };
    if (how.read)
      erased.read = [read = std::move(how.read)](std::byte* object, auto bytes) {
        read(*reinterpret_cast<T*>(object), bytes);
      };
    where_ = detail::place_objects(std::as_bytes(values), std::move(erased));
  }

private:
  template <class Handle>
  friend const detail::placement& detail::placement_of(const Handle& handle) noexcept;

  detail::placement where_;
};

template <class Range, class T>
objects(Range&, serializer<T>) -> objects<T>;

} // namespace troupe
