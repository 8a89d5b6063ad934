// The memory behind `node::allocate`.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "drivers/shm/memory_file.hpp"

namespace troupe::drivers {

/// Hands out pages of one growing file, which local peers map. Any thread may call.
class shared_heap : public std::enable_shared_from_this<shared_heap> {
public:
  /// Returns zeroed memory that keeps the heap alive. Throws `std::system_error`.
  std::shared_ptr<void> allocate(std::size_t bytes);

  /// Where `bytes` lie in the file, if they lie in one allocation.
  std::optional<std::uint64_t> offset_of(std::span<const std::byte> bytes) const noexcept;

  const descriptor& file() const noexcept { return file_; }

private:
  struct block {
    mapping memory;
    std::uint64_t offset;
  };

  std::uint64_t find_gap(std::size_t bytes) const noexcept;
  void release(const std::byte* address) noexcept;

  descriptor file_ = create_memory_file("troupe-heap", 0);
  mutable std::mutex mutex_;
  std::atomic<bool> in_use_ = false; ///< Spares the lock to programs that never allocate.
  std::map<const std::byte*, block> blocks_;
  std::map<std::uint64_t, std::uint64_t> gaps_{{0, std::uint64_t{1} << 62}}; ///< Start to end.
};

/// A read-only view of a peer's heap, mapped when first needed.
class heap_view {
public:
  explicit heap_view(descriptor file) noexcept : file_{std::move(file)} {}

  /// The `bytes` at `offset`, valid until the next call; null if the heap has no such bytes.
  const std::byte* at(std::uint64_t offset, std::uint64_t bytes) noexcept;

private:
  descriptor file_;
  mapping memory_;
};

} // namespace troupe::drivers
