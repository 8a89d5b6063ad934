// Nested arrangements of bytes, which are made once and then laid over any address.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <troupe/layout.hpp>

namespace troupe {

/// The deepest that type maps may be nested.
inline constexpr int max_type_map_depth = 1024;

/// Where a sequence of bytes lies relative to an address, as an MPI datatype says it. The memory
/// that it takes grows with its description, not with its number of blocks. Cheap to copy, and any
/// thread may use it.
class type_map {
public:
  struct part;

  /// No bytes.
  type_map() noexcept = default;

  /// One block at the address itself.
  explicit type_map(std::uint64_t bytes) noexcept
      : size_{bytes}, upper_{static_cast<std::int64_t>(bytes)} {}

  /// The bytes of `parts`, in that order. Throws `errc::invalid_argument` if a size or an offset
  /// overflows 63 bits, and `errc::limit_exceeded` beyond `max_type_map_depth`.
  explicit type_map(std::span<const part> parts);

  /// This map `count` times, each `stride` bytes after the last.
  type_map repeated(std::uint64_t count, std::int64_t stride) const;

  /// The number of bytes.
  std::uint64_t size() const noexcept { return size_; }

  /// The offset of the lowest byte, and the one past the highest.
  std::int64_t lower() const noexcept { return lower_; }
  std::int64_t upper() const noexcept { return upper_; }

  /// Whether the bytes are one block, in their order.
  bool contiguous() const noexcept { return runs_ == nullptr; }

  /// The bytes around `address`. That may be null, if the offsets are addresses themselves.
  layout at(void* address) const noexcept { return layout{place(address)}; }
  const_layout at(const void* address) const noexcept { return const_layout{place(address)}; }

  /// Calls `visit(offset, bytes)` with each block of the `bytes` from byte `first` on, which must
  /// exist.
  void for_each_block(std::uint64_t first, std::uint64_t bytes,
                      const std::function<void(std::int64_t, std::uint64_t)>& visit) const;

  /// Its description, from which `decode` makes it again in any process of the job.
  std::vector<std::byte> encode() const;

  /// Makes a map from the result of `encode`. Throws `errc::undecodable`.
  static type_map decode(std::span<const std::byte> description);

private:
  class run_list;

  detail::placement place(const void* address) const noexcept;

  std::shared_ptr<const run_list> runs_; ///< Their offsets count from `lower_`.
  std::uint64_t size_ = 0;
  std::int64_t lower_ = 0;
  std::int64_t upper_ = 0;
};

/// `element` at `offset`, and again every `stride` bytes. Both may be negative.
struct type_map::part {
  std::int64_t offset;
  type_map element;
  std::uint64_t count = 1;
  std::int64_t stride = 0;
};

} // namespace troupe
