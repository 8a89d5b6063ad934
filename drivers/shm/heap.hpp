// The memory behind `node::allocate`.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "drivers/shm/memory_file.hpp"

namespace troupe::drivers {

/// Hands out pages of one growing file, which local peers map. Any thread may call.
class shared_heap : public std::enable_shared_from_this<shared_heap> {
public:
  /// Returns zeroed memory that keeps the heap alive. Throws `std::system_error`.
  std::shared_ptr<void> allocate(std::size_t bytes);

  bool holds(const std::byte* address) const noexcept;

  /// A token that expires with the allocation that holds all of `memory`; null if there is none.
  std::shared_ptr<const void> lifetime_of(std::span<const std::byte> memory) const noexcept;

  const descriptor& file() const noexcept { return file_; }

private:
  friend class heap_index;

  struct block {
    mapping memory;
    std::uint64_t offset;
    std::shared_ptr<const void> lifetime = std::make_shared<char>();
  };

  void add_gap(std::uint64_t start, std::uint64_t end);
  /// Returns its end.
  std::uint64_t remove_gap(std::uint64_t start) noexcept;
  void release(const std::byte* address) noexcept;

  descriptor file_ = create_memory_file("troupe-heap", 0);
  pid_t owner_ = ::getpid(); ///< A forked child shares the pages, and must not free them.
  mutable std::mutex mutex_;
  std::atomic<std::uint64_t> changes_ = 0;
  std::map<const std::byte*, block> blocks_;
  static constexpr std::uint64_t endless = std::uint64_t{1} << 62;
  std::map<std::uint64_t, std::uint64_t> gaps_{{0, endless}};                    ///< Start to end.
  std::set<std::pair<std::uint64_t, std::uint64_t>> gaps_by_size_{{endless, 0}}; ///< With starts.
};

/// One driver's cache of a heap's allocations, so that lanes do not contend for the heap's lock.
class heap_index {
public:
  explicit heap_index(const shared_heap& heap) noexcept : heap_{heap} {}

  /// Where `bytes` lie in the file, if they lie in one allocation.
  std::optional<std::uint64_t> offset_of(std::span<const std::byte> bytes) noexcept;

private:
  /// An allocation, or the addresses between two.
  struct stretch {
    std::uintptr_t end;
    std::optional<std::uint64_t> offset;
  };

  void look_up(const std::byte* address);

  const shared_heap& heap_;
  std::uint64_t seen_ = 0;
  std::map<std::uintptr_t, stretch> known_; ///< By start.
};

/// A view of a peer's heap, or of another file of its that can grow. It is mapped when first
/// needed.
class heap_view {
public:
  /// `open` is called for each mapping, so that the view holds no descriptor.
  explicit heap_view(std::function<descriptor()> open) noexcept : open_{std::move(open)} {}

  /// The `bytes` at `offset`, valid until the next call; null if the file has no such bytes.
  const std::byte* at(std::uint64_t offset, std::uint64_t bytes) noexcept {
    return covers(offset, bytes) || remap(offset, bytes) ? memory_.bytes().data() + offset
                                                         : nullptr;
  }

  /// From now on what `at` returns stays valid. The file should then grow by doubling.
  void keep_mappings() noexcept { keeps_ = true; }

  /// As `at`, but in a mapping of their own.
  std::shared_ptr<std::byte> map(std::uint64_t offset, std::uint64_t bytes,
                                 bool writable) const noexcept;

private:
  bool covers(std::uint64_t offset, std::uint64_t bytes) const noexcept {
    return offset <= memory_.bytes().size() && bytes <= memory_.bytes().size() - offset;
  }

  [[gnu::noinline]] bool remap(std::uint64_t offset, std::uint64_t bytes) noexcept;

  std::function<descriptor()> open_;
  mapping memory_;
  bool keeps_ = false;
  std::vector<mapping> earlier_;
};

} // namespace troupe::drivers
