#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <troupe/copy.hpp>
#include <troupe/layout.hpp>

namespace troupe::drivers {
class gpu;
struct open_file;
} // namespace troupe::drivers

namespace troupe::detail {

/// What lies behind memory that is more than the host's plain bytes.
struct backing : std::enable_shared_from_this<backing> {
  memory_kind kind = memory_kind::host;
  int device = 0;
  bool is_managed = false;
  std::uint64_t allocation = 0;           ///< See `gpu_runtime::allocation_at`.
  std::shared_ptr<drivers::gpu> gpu = {}; ///< The runtime that has allocated it.
  std::shared_ptr<const drivers::open_file> file = {};
  std::optional<erased_serializer> objects = {};
  /// Why a `gather` or a `scatter` has failed, since those cannot say. Static text.
  mutable std::atomic<const char*> failure = nullptr;

  bool is_for_copies_only() const noexcept { return file != nullptr || objects; }
};

/// The arguments of `strided`.
struct given_strides {
  std::size_t element_size;
  std::vector<dimension> dimensions;
  std::uint64_t range_bytes;
};

/// Where device memory lies in a dma-buf, whose descriptor is lent.
struct dma_buf {
  int descriptor;
  std::uint64_t offset;
};

/// The arrangement of bytes that a plain copy cannot reach. Any offset can be reached without a
/// cursor, so one shape serves many transfers at once.
class shape {
public:
  virtual ~shape() = default;
  virtual void gather(std::byte* base, std::uint64_t offset, std::span<std::byte> out) const = 0;
  virtual void scatter(std::byte* base, std::uint64_t offset,
                       std::span<const std::byte> in) const = 0;
  virtual std::span<std::byte> block_at(std::byte* base, std::uint64_t offset) const = 0;
  virtual address_space memory() const { return address_space::host; }
  virtual std::optional<dma_buf> find_dma_buf(std::byte* /*base*/) const { return std::nullopt; }
  virtual const backing* backed_by() const noexcept { return nullptr; }
  virtual const given_strides* strides() const noexcept { return nullptr; }
  virtual bool is_one_block() const noexcept { return false; }

  /// The shape of `bytes` from `base` on, as one block. Only a GPU runtime's memory needs one.
  virtual std::shared_ptr<const shape> narrowed(std::byte* /*base*/,
                                                std::uint64_t /*bytes*/) const {
    return nullptr;
  }
};

inline const backing* backing_of(const placement& data) noexcept {
  return data.form != nullptr ? data.form->backed_by() : nullptr;
}

inline bool is_on_gpu(const placement& data) noexcept {
  return data.memory() != address_space::host;
}

/// Whether the data is contiguous from `base`.
inline bool is_one_block(const placement& data) noexcept {
  return data.form == nullptr || data.form->is_one_block();
}

/// The `bytes` of `whole` from `offset` on, which must exist.
placement part_of(const placement& whole, std::uint64_t offset, std::uint64_t bytes);

/// A file or objects, which no message can reach.
placement place_for_copies(std::byte* base, std::uint64_t bytes,
                           std::unique_ptr<const backing> behind);

} // namespace troupe::detail
