// Messages that lie in a GPU's memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include <troupe/layout.hpp>

namespace troupe {

/// Where device memory lies in a dma-buf, whose descriptor is lent.
struct dma_buf {
  int descriptor;
  std::uint64_t offset;
};

/// A GPU runtime, as far as staging needs one.
struct device {
  memory_kind kind;
  /// Copies between host and device memory, either way, as `cudaMemcpyDefault` does, and returns
  /// when done. Whichever thread runs the engine calls it, and it must not throw.
  std::function<void(void* to, const void* from, std::size_t bytes)> copy;
  /// Lets a NIC reach a region of this memory. It is called like `copy`.
  std::function<std::optional<dma_buf>(std::span<const std::byte>)> find_dma_buf = {};
};

namespace detail {

placement place_on_device(std::span<const std::byte> memory, device owner);

} // namespace detail

/// Device memory as a message. A driver that accepts such pointers gets them; for any other, the
/// bytes are staged through host memory.
template <class T>
auto device_span(std::span<T> memory, const device& owner) {
  return detail::layout_for<std::span<T>>{detail::place_on_device(std::as_bytes(memory), owner)};
}

} // namespace troupe
