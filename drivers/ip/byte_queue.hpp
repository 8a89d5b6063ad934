#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>

namespace troupe::drivers {

/// Bytes that are added at one end and taken from the other, and always lie in one block. Room
/// that has never been used stays untouched, so a quiet connection costs a page.
class byte_queue {
public:
  bool empty() const noexcept { return first_ == end_; }
  std::size_t size() const noexcept { return end_ - first_; }
  std::span<std::byte> bytes() const noexcept { return {memory_.get() + first_, size()}; }

  /// Room for `count` more, of which `grow` then adds some. Only this moves the bytes.
  std::span<std::byte> room(std::size_t count) {
    if (empty())
      first_ = end_ = 0;
    if (capacity_ - end_ < count)
      make_room(count);
    return {memory_.get() + end_, count};
  }

  void grow(std::size_t count) noexcept { end_ += count; }
  void drop(std::size_t count) noexcept { first_ += count; }
  void clear() noexcept { first_ = end_; }

  void append(std::span<const std::byte> more) {
    if (more.empty())
      return;
    std::memcpy(room(more.size()).data(), more.data(), more.size());
    grow(more.size());
  }

private:
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a vector would fill it with zeros.
  using block = std::byte[];

  void make_room(std::size_t count) {
    const std::span<const std::byte> held = bytes();
    if (held.size() + count > capacity_) {
      const std::size_t capacity = std::max(held.size() + count, 2 * capacity_);
      auto larger = std::make_unique_for_overwrite<block>(capacity);
      std::ranges::copy(held, larger.get());
      memory_ = std::move(larger);
      capacity_ = capacity;
    } else {
      std::memmove(memory_.get(), held.data(), held.size());
    }
    first_ = 0;
    end_ = held.size();
  }

  std::unique_ptr<block> memory_;
  std::size_t capacity_ = 0;
  std::size_t first_ = 0;
  std::size_t end_ = 0;
};

} // namespace troupe::drivers
