// A queue of packets from one process to another.
//
// A frame starts on a cache line with one word, which holds the packet's length and a stamp made
// from its position. The reader polls that word, so a short packet crosses in a single line. Each
// side keeps its own position, and trusts nothing that the other can write.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include <troupe/driver.hpp>

namespace troupe::drivers {

inline constexpr std::uint64_t cache_line = 64;

/// What both ends of a ring know. Positions count bytes, and never wrap.
class ring_end {
public:
  /// `memory` has a size that is a power of two; the reader publishes its position in `consumed`.
  ring_end(std::span<std::byte> memory, std::atomic<std::uint64_t>& consumed) noexcept
      : memory_{memory}, consumed_{&consumed} {}

protected:
  static constexpr std::uint32_t header_bytes = sizeof(std::uint64_t);

  /// The length of a frame that fills the rest of the memory and holds nothing.
  static constexpr std::uint32_t filler = 0xffff'ffff;

  static constexpr std::uint64_t frame_bytes(std::uint64_t packet_bytes) noexcept {
    return (header_bytes + packet_bytes + cache_line - 1) & ~(cache_line - 1);
  }

  /// Never 0, so that fresh memory holds no frame.
  static constexpr std::uint32_t stamp_of(std::uint64_t position) noexcept {
    return static_cast<std::uint32_t>(position / cache_line) | 0x8000'0000;
  }

  static constexpr bool starts_frame(std::uint64_t word, std::uint64_t position) noexcept {
    return word >> 32 == stamp_of(position);
  }

  std::byte* at(std::uint64_t position) const noexcept {
    return memory_.data() + (position & (memory_.size() - 1));
  }

  std::atomic_ref<std::uint64_t> word_at(std::uint64_t position) const noexcept {
    return std::atomic_ref{*reinterpret_cast<std::uint64_t*>(at(position))};
  }

  std::uint64_t bytes_to_end() const noexcept {
    return memory_.size() - (position_ & (memory_.size() - 1));
  }

  std::span<std::byte> memory_;
  std::atomic<std::uint64_t>* consumed_;
  std::uint64_t position_ = 0;
};

class ring_writer : public ring_end {
public:
  using ring_end::ring_end;

  /// Whether `lend` would give a window.
  bool has_room(std::size_t packet_bytes) const noexcept {
    const std::uint64_t needed = frame_bytes(packet_bytes);
    return free_bytes() >= (bytes_to_end() < needed ? bytes_to_end() + needed : needed);
  }

  /// All free memory in a row, if a packet of `packet_bytes` fits.
  send_window lend(std::size_t packet_bytes) noexcept {
    if (!has_room(packet_bytes))
      return {};
    if (bytes_to_end() < frame_bytes(packet_bytes))
      publish(filler, bytes_to_end());
    return {at(position_), std::min(bytes_to_end(), free_bytes()), header_bytes, cache_line};
  }

  /// Shows the reader the packet at the start of the window.
  void send(std::size_t packet_bytes) noexcept {
    publish(static_cast<std::uint32_t>(packet_bytes), frame_bytes(packet_bytes));
  }

  /// Whether `warm` has anything to do.
  bool cold() const noexcept { return position_ != burst_end_ || warmed_ < warm_until_; }

  /// Takes a few free lines back from the reader's cache, until a burst like the last would fit.
  /// That costs more than filling them does, so it is best done while there is nothing else to do.
  void warm() noexcept {
    if (position_ != burst_end_) {
      const std::uint64_t burst = position_ - std::exchange(burst_end_, position_);
      warm_until_ = position_ + std::min({burst, free_bytes(), longest_warmed});
      // The reader polls the first line.
      warmed_ = std::max(warmed_, position_ + cache_line);
    }
    const std::uint64_t from = warmed_;
    warmed_ = std::max(from, std::min(warm_until_, from + 32 * cache_line));
    claim(from, warmed_);
  }

private:
  static constexpr std::uint64_t longest_warmed = 128 << 10;

  std::uint64_t free_bytes() const noexcept {
    // Acquire: the reader has finished with everything before the position that it published.
    const std::uint64_t used = position_ - consumed_->load(std::memory_order_acquire);
    return (memory_.size() - std::min(used, memory_.size())) & ~(cache_line - 1);
  }

  void publish(std::uint32_t length, std::uint64_t frame) noexcept {
    // An old payload may hold the next frame's stamp by chance.
    const std::uint64_t next = position_ + frame;
    if (starts_frame(word_at(next).load(std::memory_order_relaxed), next)) [[unlikely]]
      word_at(next).store(0, std::memory_order_relaxed);
    // Release: whoever sees the stamp sees the packet.
    word_at(position_).store(std::uint64_t{stamp_of(position_)} << 32 | length,
                             std::memory_order_release);
    position_ = next;
    if (next >= claimed_ && frame <= 4 * cache_line && next - burst_end_ > frame)
      claim_ahead();
  }

  /// In a burst, the reader's prefetcher keeps taking the lines ahead. Claiming a few at once
  /// overlaps their misses; more would only be taken again.
  void claim_ahead() noexcept {
    claimed_ = position_ + std::min(4 * cache_line, free_bytes());
    claim(position_, claimed_);
  }

  /// Takes lines by stores, since a prefetch leaves a shared line as it is. The stores change
  /// nothing, since the next packets may already have been built there.
  void claim(std::uint64_t from, std::uint64_t to) noexcept {
    for (; from < to; from += cache_line)
      word_at(from).store(word_at(from).load(std::memory_order_relaxed), std::memory_order_relaxed);
  }

  std::uint64_t burst_end_ = 0; ///< The position when the writer was last idle.
  std::uint64_t claimed_ = 0;
  std::uint64_t warmed_ = 0;
  std::uint64_t warm_until_ = 0;
};

class ring_reader : public ring_end {
public:
  using ring_end::ring_end;

  enum class outcome { nothing, packet, corrupt };

  bool has_frame() const noexcept {
    return starts_frame(word_at(position_).load(std::memory_order_relaxed), position_);
  }

  /// Takes the next packet, which stays valid until `release`.
  outcome take(std::span<const std::byte>& packet) noexcept {
    for (;;) {
      const std::uint64_t word = word_at(position_).load(std::memory_order_acquire);
      if (!starts_frame(word, position_))
        return outcome::nothing;
      const auto length = static_cast<std::uint32_t>(word);
      if (frame_bytes(length) <= bytes_to_end()) [[likely]] {
        packet = {at(position_) + header_bytes, length};
        position_ += frame_bytes(length);
        return outcome::packet;
      }
      if (length != filler || bytes_to_end() == memory_.size())
        return outcome::corrupt;
      position_ += bytes_to_end();
    }
  }

  /// Moves past what a copy of this reader has taken.
  void catch_up_with(const ring_reader& copy) noexcept { position_ = copy.position_; }

  /// Whether enough has been taken to be worth the cache miss of telling the writer.
  bool release_due() const noexcept { return position_ - released_ >= memory_.size() / 8; }

  /// Gives all that has been taken back to the writer.
  void release() noexcept {
    released_ = position_;
    consumed_->store(position_, std::memory_order_release);
  }

private:
  std::uint64_t released_ = 0;
};

} // namespace troupe::drivers
