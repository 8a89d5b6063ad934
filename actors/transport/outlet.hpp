#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include <troupe/buffer.hpp>

#include "actors/transport/lane_actor.hpp"

namespace troupe::actors {

/// A track's way to its driver. It finds memory for packets: the driver's if it lends any, and
/// otherwise a buffer for each packet that may be in flight.
class outlet {
public:
  outlet(lane& home, track_id track) noexcept : home_{home}, track_{track} {}

  /// `fits_tiny` can hold only if `takes_tiny` is set.
  void open(const rail_route& rail, bool takes_tiny = false);

  /// From now on it has no room, and sends nothing.
  void stop() noexcept;

  /// Frees its buffers, once the driver has disconnected.
  void close() noexcept;

  bool is_open() const noexcept { return state_ != state::unopened && state_ != state::stopped; }

  std::size_t packet_limit() const noexcept { return packet_limit_; }

  /// Whether a packet of `bytes` can be built at once.
  bool fits(std::size_t bytes) const noexcept {
    return static_cast<std::ptrdiff_t>(bytes) <= window_.room();
  }

  /// As `fits`, but asks for more room. If it returns false, a message tells the track to retry.
  bool reserve(std::size_t bytes) { return fits(bytes) || refill(bytes); }

  /// Where to build the next packet.
  std::byte* packet() const noexcept { return window_.packet; }

  /// Whether the driver would have its packets filled by stores that bypass the caches.
  bool prefers_uncached() const noexcept { return window_.uncached; }

  /// The most that the next packet can hold.
  std::size_t room() const noexcept {
    return std::min(static_cast<std::size_t>(window_.room()), packet_limit_);
  }

  /// Sends `bytes` of a payload from `offset` on, which fit, as a copy.
  void send_copy(const operation& op, std::uint64_t offset, std::size_t bytes);

  /// Sends the packet that has been built.
  void send(std::size_t bytes);

  /// As `send`, for the last step of `lane::ask_idle`. That path finds room only in a lent window,
  /// since no other stays open between messages.
  bool pass_on(std::size_t bytes) noexcept;

  /// Whether any tiny message fits, and takes as much of the window as any other.
  bool fits_tiny() const noexcept { return window_.address() <= window_.last_tiny; }

  /// As `pass_on`, for a packet that is one tiny message.
  bool pass_on_tiny(std::byte* packet, std::size_t bytes) noexcept;

  /// Whether the driver lends memory. If not, the driver reports when each packet has been sent.
  bool lends() const noexcept { return slots_.empty(); }

  // For a driver that lends no memory.

  bool has_free_slot() const noexcept { return is_open() && in_flight_ < slots_.size(); }
  bool drained() const noexcept { return in_flight_ == 0; }

  /// Sends up to `bytes` of a payload from `offset` on, in place if the driver can take its layout.
  /// Needs a free slot. Returns how many it took.
  std::size_t send_part(const operation& op, std::uint64_t offset, std::size_t bytes);

  /// Has `sent` return `id` for the packet that was posted last.
  void finish_with_last(std::uint64_t id) noexcept { slot_at(in_flight_ - 1).completes = id; }

  /// Notes that the oldest packet has left, and returns the piece that it completes, if any.
  std::optional<std::uint64_t> sent() noexcept;

  // For a driver that lends memory.

  void on(window_lent answer) noexcept;
  void on(writable event) noexcept;

  /// Asks for a window that nothing needs yet. A refusal does not hold up a later send.
  void borrow_ahead();

private:
  enum class state : std::uint8_t { unopened, ready, asking, asking_ahead, starved, stopped };

  /// A `send_window` in the form that takes the fewest instructions to use.
  struct open_window {
    open_window() noexcept = default;
    open_window(const send_window& lent, send_shortcut otherwise) noexcept;

    std::intptr_t address() const noexcept { return reinterpret_cast<std::intptr_t>(packet); }

    /// For the next packet. Below 0 once the window is used up.
    std::ptrdiff_t room() const noexcept { return end - address(); }

    std::size_t slot_of(std::size_t bytes) const noexcept { return (bytes + padding) & mask; }

    std::span<std::byte> take(std::size_t bytes) noexcept {
      return {std::exchange(packet, packet + slot_of(bytes)), bytes};
    }

    std::byte* packet = nullptr;
    std::intptr_t end = -1;
    std::intptr_t last_tiny = -1; ///< The last address at which `fits_tiny` holds.
    std::size_t tiny_slot = 0;
    send_shortcut shortcut;
    std::size_t padding = 0;
    std::size_t mask = 0;
    bool uncached = false;
  };

  struct slot {
    buffer memory; ///< Not cleared for `self`, whose short packets leave most pages untouched.
    std::vector<std::span<const std::byte>> segments;
    std::optional<std::uint64_t> completes;
  };

  /// Wraps without a division, which would take a fifth of a short message's time.
  std::size_t index_of(std::size_t age) const noexcept {
    return oldest_ + age - (oldest_ + age < slots_.size() ? 0 : slots_.size());
  }

  slot& slot_at(std::size_t age) noexcept { return slots_[index_of(age)]; }

  bool refill(std::size_t bytes);
  void use(const send_window& lent) noexcept;
  static void send_plainly(void* self, std::byte* packet, std::size_t bytes) noexcept;
  [[gnu::noinline]] void send_buffer(std::size_t bytes);
  void post(slot& filled);

  lane& home_;
  track_id track_;
  state state_ = state::unopened;
  bool takes_tiny_ = false;
  open_window window_;
  driver_actor* actor_ = nullptr;
  const driver_entry* driver_ = nullptr;
  std::size_t packet_limit_ = 0;
  std::vector<slot> slots_;
  std::size_t oldest_ = 0;
  std::size_t in_flight_ = 0;
};

} // namespace troupe::actors
