// A queue of packets from one process to another.
//
// A frame starts on half a cache line with one word, which holds the packet's length and a stamp
// made from its position. The reader polls that word, so a short packet crosses in a single line,
// and two share one. Each side keeps its own position, and trusts nothing that the other can write.
//
// A ring starts small, since most pairs of a large job say little. Its writer may move on to a
// larger one, which lies behind it in memory.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <troupe/driver.hpp>

#include "protocols/copy.hpp"

namespace troupe::drivers {

inline constexpr std::uint64_t cache_line = 64;

/// The most that a writer prepares for its next burst, and how much of that between two polls.
inline constexpr std::uint64_t longest_warmed = 128 << 10;
inline constexpr std::uint64_t warmed_at_once = 32 * cache_line;

/// Takes a line from other cores' caches by a store, since a prefetch leaves a shared line as it
/// is. The store changes nothing, since a packet may already have been built there.
inline void claim_line(std::byte* line) noexcept {
  const std::atomic_ref word{*reinterpret_cast<std::uint64_t*>(line)};
  word.store(word.load(std::memory_order_relaxed), std::memory_order_relaxed);
}

/// A packet that lies in its sender's pool, and not in the ring.
struct pooled_packet {
  std::uint64_t offset;
  std::uint32_t bytes;
};

/// What both ends of a ring know. Positions count bytes, and never wrap.
class ring_end {
public:
  static constexpr std::uint32_t header_bytes = sizeof(std::uint64_t);
  static constexpr std::uint32_t slot_bytes = cache_line / 2;

  /// The sizes of `memory` and of the `largest` ring are powers of two, and `span_of` them must be
  /// mapped. The reader publishes its position in `consumed`.
  ring_end(std::span<std::byte> memory, std::atomic<std::uint64_t>& consumed,
           std::size_t largest = 0) noexcept
      : memory_{memory.data()}, mask_{memory.size() - 1}, consumed_{&consumed},
        largest_{std::max(largest, memory.size())} {}

  /// The memory that a ring takes as it grows from `first` to `largest`.
  static constexpr std::size_t span_of(std::size_t first, std::size_t largest) noexcept {
    std::size_t total = first;
    while (first != largest)
      total += first = grown(first, largest);
    return total;
  }

  std::size_t size() const noexcept { return mask_ + 1; }
  std::uint64_t position() const noexcept { return position_; }

  /// Equal to `size` if it cannot grow.
  std::size_t next_size() const noexcept { return grown(size(), largest_); }

protected:
  // Lengths with the highest bit set are not those of a packet in the frame.
  static constexpr std::uint32_t pooled = 0x8000'0000; ///< Plus its length. Its offset follows.
  static constexpr std::uint32_t growth = 0xffff'fffe; ///< The next frame starts the next ring.
  static constexpr std::uint32_t filler = 0xffff'ffff; ///< It fills the rest of the memory.

  static constexpr std::size_t grown(std::size_t size, std::size_t largest) noexcept {
    return std::min(4 * size, largest);
  }

  static constexpr std::uint64_t frame_bytes(std::uint64_t packet_bytes) noexcept {
    return (header_bytes + packet_bytes + slot_bytes - 1) & ~std::uint64_t{slot_bytes - 1};
  }

  /// Positions start at 0, and fresh memory must hold no frame.
  static constexpr std::uint32_t stamp_of(std::uint64_t position) noexcept {
    return static_cast<std::uint32_t>(position + 1);
  }

  static constexpr bool starts_frame(std::uint64_t word, std::uint64_t position) noexcept {
    return static_cast<std::uint32_t>(word >> 32) == stamp_of(position);
  }

  std::byte* at(std::uint64_t position) const noexcept { return memory_ + (position & mask_); }

  std::atomic_ref<std::uint64_t> word_at(std::uint64_t position) const noexcept {
    return std::atomic_ref{*reinterpret_cast<std::uint64_t*>(at(position))};
  }

  std::uint64_t bytes_to_end() const noexcept { return size() - (position_ & mask_); }

  void enter_next_ring() noexcept {
    memory_ += size();
    mask_ = next_size() - 1;
    position_ = (position_ | mask_) + 1;
  }

  std::byte* memory_;
  std::uint64_t mask_;
  std::uint64_t position_ = 0;
  std::atomic<std::uint64_t>* consumed_;
  std::size_t largest_;
};

class ring_writer : public ring_end {
public:
  using ring_end::ring_end;

  /// Whether `lend` would give a window.
  bool has_room(std::size_t packet_bytes) noexcept {
    const std::uint64_t frame = frame_bytes(packet_bytes);
    const std::uint64_t needed = bytes_to_end() < frame ? bytes_to_end() + frame : frame;
    // A look at the reader's position may miss the cache.
    return position_ + needed <= free_until_ || free_bytes() >= needed;
  }

  /// All free memory in a row, if a packet of `packet_bytes` fits.
  send_window lend(std::size_t packet_bytes) noexcept {
    if (!has_room(packet_bytes))
      return {};
    if (bytes_to_end() < frame_bytes(packet_bytes))
      publish(filler, bytes_to_end());
    return {at(position_), std::min(bytes_to_end(), free_bytes()), header_bytes, slot_bytes};
  }

  /// Shows the reader the packet at the start of the window.
  void send(std::size_t packet_bytes) noexcept {
    publish(static_cast<std::uint32_t>(packet_bytes), frame_bytes(packet_bytes));
  }

  /// As `send`, but makes no call. Returns whether `claim_after` should follow.
  bool show(std::byte* packet, std::size_t bytes) noexcept {
    return stamp(*reinterpret_cast<std::uint64_t*>(packet - header_bytes), bytes,
                 frame_bytes(bytes));
  }

  void claim_after(std::size_t packet_bytes) noexcept { claim_ahead(frame_bytes(packet_bytes)); }

  /// Takes the place of `send` for a window that fits an offset.
  void send(pooled_packet packet) noexcept {
    word_at(position_ + header_bytes).store(packet.offset, std::memory_order_relaxed);
    publish(pooled | packet.bytes, slot_bytes);
  }

  /// Moves on to the next ring. That ends any window.
  void grow() noexcept {
    word_at(position_).store(std::uint64_t{stamp_of(position_)} << 32 | growth,
                             std::memory_order_release);
    enter_next_ring();
    start_ = free_until_ = burst_end_ = claimed_ = warmed_ = warm_until_ = position_;
  }

  std::span<std::byte> memory() const noexcept { return {memory_, size()}; }

  /// How much has been sent in this ring.
  std::uint64_t traffic() const noexcept { return position_ - start_; }

  /// Whether `warm` has anything to do.
  bool cold() const noexcept { return position_ != burst_end_ || warmed_ < warm_until_; }

  /// Takes a few free lines back from the reader's cache, until a burst like the last would fit.
  /// That costs more than filling them does, so it is best done while there is nothing else to do.
  void warm() noexcept {
    if (position_ != burst_end_) {
      const std::uint64_t burst = position_ - std::exchange(burst_end_, position_);
      warm_until_ = position_ + std::min({burst, free_bytes(), longest_warmed});
      // The reader polls the first line.
      warmed_ = std::max(warmed_, next_line());
    }
    const std::uint64_t from = warmed_;
    warmed_ = std::max(from, std::min(warm_until_, from + warmed_at_once));
    claim(from, warmed_);
  }

private:
  std::uint64_t next_line() const noexcept { return (position_ | (cache_line - 1)) + 1; }

  /// One slot is kept back for `grow`.
  std::uint64_t free_bytes() noexcept {
    // Acquire: the reader has finished with everything before the position that it published.
    const std::uint64_t used =
        position_ - std::max(start_, consumed_->load(std::memory_order_acquire));
    free_until_ = position_ + ((size() - slot_bytes - std::min(used, size() - slot_bytes)) &
                               ~std::uint64_t{slot_bytes - 1});
    return free_until_ - position_;
  }

  void publish(std::uint32_t length, std::uint64_t frame) noexcept {
    if (stamp(*reinterpret_cast<std::uint64_t*>(at(position_)), length, frame)) [[unlikely]]
      claim_ahead(frame);
  }

  /// Writes the `first` word of the next frame. Returns whether the claimed lines are used up.
  bool stamp(std::uint64_t& first, std::uint64_t length, std::uint64_t frame) noexcept {
    const std::uint64_t word = std::uint64_t{stamp_of(position_)} << 32 | length;
    const std::uint64_t next = position_ += frame;
    // An old payload may hold the next frame's stamp by chance. A load from the packet's own line
    // would wait for that line, and the reader could take it back before the stamp is in.
    if (next % cache_line != 0 || starts_frame(word_at(next).load(std::memory_order_relaxed), next))
      word_at(next).store(0, std::memory_order_relaxed);
    // Release: whoever sees the stamp sees the packet.
    std::atomic_ref{first}.store(word, std::memory_order_release);
    return next >= claimed_;
  }

  /// In a burst, the reader's prefetcher keeps taking the lines ahead. Claiming a few at once
  /// overlaps their misses; more would only be taken again.
  void claim_ahead(std::uint64_t frame) noexcept {
    if (frame > 4 * cache_line) {
      // A frame has headers beside the payload that is copied.
      if (protocols::overwrites_lines(frame - 2 * cache_line))
        burst_end_ = position_;
      return;
    }
    if (position_ - burst_end_ <= frame)
      return;
    claimed_ = position_ + std::min(8 * cache_line, free_bytes());
    claim(next_line(), claimed_);
  }

  void claim(std::uint64_t from, std::uint64_t to) noexcept {
    // Copies stay in registers, whereas each store might alias the members.
    std::byte* const memory = memory_;
    for (const std::uint64_t mask = mask_; from < to; from += cache_line)
      claim_line(memory + (from & mask));
  }

  std::uint64_t start_ = 0;      ///< The position at which this ring began.
  std::uint64_t free_until_ = 0; ///< As far as `free_bytes` last reached.
  std::uint64_t burst_end_ = 0;  ///< The position when the writer was last idle.
  std::uint64_t claimed_ = 0;
  std::uint64_t warmed_ = 0;
  std::uint64_t warm_until_ = 0;
};

class ring_reader : public ring_end {
public:
  using ring_end::ring_end;

  enum class outcome { nothing, packet, pooled, corrupt };

  bool has_frame() const noexcept {
    return starts_frame(word_at(position_).load(std::memory_order_relaxed), position_);
  }

  /// Takes the next frame if it holds a packet, which stays valid until `release`.
  bool take_packet(std::span<const std::byte>& packet) noexcept {
    const std::uint64_t offset = position_ & mask_;
    const std::uint64_t word = word_at(position_).load(std::memory_order_acquire);
    // With another stamp, this is longer than any ring.
    const std::uint64_t length = word - (std::uint64_t{stamp_of(position_)} << 32);
    if (length > size() - header_bytes - offset)
      return false;
    packet = {memory_ + offset + header_bytes, length};
    position_ += frame_bytes(length);
    return true;
  }

  /// Takes the next packet, wherever it lies.
  outcome take(std::span<const std::byte>& packet, pooled_packet& elsewhere) noexcept {
    while (has_frame()) {
      if (take_packet(packet))
        return outcome::packet;
      const auto length =
          static_cast<std::uint32_t>(word_at(position_).load(std::memory_order_acquire));
      if (length == filler && bytes_to_end() != size()) {
        position_ += bytes_to_end();
      } else if (length == growth && next_size() != size()) {
        enter_next_ring();
      } else if (length >> 16 == pooled >> 16) {
        elsewhere = {word_at(position_ + header_bytes).load(std::memory_order_relaxed),
                     length - pooled};
        position_ += slot_bytes;
        return outcome::pooled;
      } else {
        return outcome::corrupt;
      }
    }
    return outcome::nothing;
  }

  /// Moves past the next frame, which holds a packet of `packet_bytes`.
  void skip(std::size_t packet_bytes) noexcept { position_ += frame_bytes(packet_bytes); }

  /// Moves past what a copy of this reader has taken.
  void catch_up_with(const ring_reader& copy) noexcept { position_ = copy.position_; }

  /// Whether enough has been taken to be worth the cache miss of telling the writer.
  bool release_due() const noexcept { return position_ - released_ >= size() / 8; }

  /// Gives all that has been taken back to the writer.
  void release() noexcept {
    if (std::exchange(released_, position_) != position_)
      consumed_->store(position_, std::memory_order_release);
  }

private:
  std::uint64_t released_ = 0;
};

} // namespace troupe::drivers
