#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <thread>

#include "drivers/doorbell.hpp"

namespace troupe::drivers {

/// Whole pages, from `first` up to `last`.
struct page_range {
  std::uint64_t first;
  std::uint64_t last;

  static page_range around(std::span<const std::byte> memory) noexcept;

  bool overlaps(const page_range& other) const noexcept {
    return first < other.last && other.first < last;
  }

  bool operator<(const page_range& other) const noexcept {
    return std::pair{first, last} < std::pair{other.first, other.last};
  }
};

/// Learns from the kernel, through a userfaultfd, when memory is unmapped, moved or discarded. No
/// library call is intercepted, so it holds with any allocator. One thread at a time may call.
class mapping_watch {
public:
  static constexpr std::size_t remembered = 64;

  /// Throws `std::system_error` where the kernel or a sandbox does not allow it.
  static std::shared_ptr<mapping_watch> start();

  explicit mapping_watch(descriptor events);
  mapping_watch(const mapping_watch&) = delete;
  mapping_watch& operator=(const mapping_watch&) = delete;
  ~mapping_watch();

  /// Starts to report changes to `pages`. Returns false if the kernel refuses.
  bool watch(const page_range& pages);
  void unwatch(const page_range& pages) noexcept;

  /// Whether all of `pages` are present and belong to no file, whose truncation would go unseen.
  bool is_anonymous(const page_range& pages) const noexcept;

  /// Whether every change to the watched `pages` that has begun will be in `changes_since`.
  bool is_settled(const page_range& pages) const noexcept;

  /// How many changes there have been.
  std::uint64_t changes() const noexcept { return count_.load(std::memory_order_relaxed); }

  /// Writes the changes after the first `seen` to `out`, and advances `seen`. If some have been
  /// forgotten, it gives one range that covers all memory.
  std::span<const page_range> changes_since(std::uint64_t& seen,
                                            std::array<page_range, remembered>& out) noexcept;

private:
  bool subscribe(const page_range& pages) const noexcept;
  void unsubscribe(const page_range& pages) const noexcept;
  void run() noexcept;
  void note(const page_range& pages) noexcept;

  descriptor events_;
  descriptor page_map_;
  std::multiset<page_range> watched_;

  /// Held from reading an event until it is noted. Whoever frees memory may be waiting for that
  /// read, inside the allocator, so no holder may allocate or free.
  std::mutex mutex_;
  std::array<page_range, remembered> recent_{};
  std::atomic<std::uint64_t> count_ = 0;

  doorbell stop_;
  std::thread thread_;
};

} // namespace troupe::drivers
