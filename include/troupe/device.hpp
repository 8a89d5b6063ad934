// Data that lies in a GPU's memory.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <troupe/layout.hpp>

namespace troupe {

namespace detail {

placement place_on_device(std::span<const std::byte> memory);
placement locate_anywhere(const placement& data);
placement stride_on_device(const placement& whole, std::size_t element_size,
                           std::span<const dimension> dimensions);

} // namespace detail

/// `count` values that CUDA or HIP has allocated: on a device, pooled, managed or pinned. It asks
/// the runtime where they lie, so keep the result. Throws
/// `errc::gpu_failed` if there is no GPU, and `errc::invalid_argument` for ordinary host memory.
template <class T>
requires plain_value<T> layout_of<T> device_span(T* values, std::size_t count) {
  return layout_of<T>{detail::place_on_device(std::as_bytes(std::span{values, count}))};
}

/// For a library that is given bare pointers: the bytes of `data`, as a GPU's if they lie on one,
/// and otherwise as they are. It asks the runtime each time. All blocks must lie where the first
/// does.
template <class Byte>
basic_layout<Byte> locate(const basic_layout<Byte>& data) {
  return basic_layout<Byte>{detail::locate_anywhere(detail::placement_of(data))};
}

/// As `strided` for a range, but of a `device_span`.
template <class T>
layout_of<T> strided(const layout_of<T>& span, const std::vector<dimension>& dimensions) {
  return layout_of<T>{detail::stride_on_device(detail::placement_of(span), sizeof(T), dimensions)};
}

} // namespace troupe
