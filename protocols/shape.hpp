#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <troupe/device.hpp>
#include <troupe/layout.hpp>

namespace troupe::detail {

/// The arrangement of bytes that a plain copy cannot reach. Any offset can be reached without a
/// cursor, so one shape serves many transfers at once.
class shape {
public:
  virtual ~shape() = default;
  virtual void gather(std::byte* base, std::uint64_t offset, std::span<std::byte> out) const = 0;
  virtual void scatter(std::byte* base, std::uint64_t offset,
                       std::span<const std::byte> in) const = 0;
  virtual std::span<std::byte> block_at(std::byte* base, std::uint64_t offset) const = 0;
  virtual memory_kind memory() const { return memory_kind::host; }
  virtual std::optional<dma_buf> find_dma_buf(std::byte* /*base*/) const { return std::nullopt; }
};

/// The `bytes` of `whole` from `offset` on, which must exist.
placement part_of(const placement& whole, std::uint64_t offset, std::uint64_t bytes);

} // namespace troupe::detail
