#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <span>

#include <troupe/driver.hpp>

#include "drivers/doorbell.hpp"
#include "drivers/shm/inbox.hpp"
#include "drivers/shm/single_copy.hpp"

namespace troupe::drivers {

/// The events of one poll.
class event_batch {
public:
  explicit event_batch(std::span<driver_event> events) noexcept : events_{events} {}

  std::size_t size() const noexcept { return size_; }
  std::size_t room() const noexcept { return events_.size() - size_; }

  void add(driver_event::type what, track_id track, std::span<const std::byte> packet = {},
           std::uint64_t token = 0) noexcept {
    events_[size_++] = {what, track, packet, token};
  }

private:
  std::span<driver_event> events_;
  std::size_t size_ = 0;
};

/// A connection to one process on this host.
class shm_link {
public:
  /// The most events of one poll, not counting further packets from a busy ring.
  static constexpr std::size_t turn_events = 6;

  /// The descriptors of an offer, in order.
  enum offered : std::size_t { inbox_file, bell, lifeline, heap_file, count };

  shm_link(link_id id, inbox mine, const driver_offer& theirs, std::optional<bool> detour);

  link_id id() const noexcept { return id_; }

  send_window lend(track_kind track, std::size_t bytes) noexcept;

  void send(track_kind track, std::size_t bytes) noexcept {
    theirs_.token().release();
    writers_[protocols::index_of(track)].send(bytes);
    wake_peer();
  }

  distance_gauge& gauge() noexcept { return gauge_; }
  copy_helper& helper() noexcept { return helper_; }
  copy_reader& reader() noexcept { return reader_; }
  mapping_guard& guard() const noexcept;

  /// Whether `poll` has something to do.
  bool has_work() const noexcept {
    return readers_[0].has_frame() || readers_[1].has_frame() || unsettled_ ||
           (waiting() && wait_is_over());
  }

  /// Adds events to `batch`, which has room for `turn_events`.
  void poll(event_batch& batch) noexcept;

  /// Prepares for the next sends, when `poll` has nothing to do.
  void use_idle_time() noexcept {
    if (writers_[0].cold())
      writers_[0].warm();
    if (!gauge_.far() && writers_[1].cold())
      writers_[1].warm();
  }

  void set_asleep(bool asleep) noexcept {
    mine_.header().asleep.store(asleep ? 1 : 0, std::memory_order_relaxed);
  }

  /// Ends each side's access to the other's memory. Returns whether the peer has stopped writing.
  bool revoke() noexcept;

private:
  /// Whether anything is in hand besides the rings' packets.
  bool waiting() const noexcept {
    return (wanted_[0] | wanted_[1]) != 0 || !reader_.idle() || !helper_.idle();
  }

  [[gnu::noinline]] bool wait_is_over() const noexcept;
  void take_packets(track_kind track, std::size_t most, event_batch& batch) noexcept;
  [[gnu::noinline]] void advance_transfers(event_batch& batch) noexcept;

  void wake_peer() noexcept {
    // A real fence would stall every send. Without one, a peer that falls asleep at this instant
    // may be missed, and finds the packet on its second look.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    std::atomic<std::uint32_t>& asleep = theirs_.header().asleep;
    if (asleep.load(std::memory_order_relaxed) != 0 && asleep.exchange(0) != 0) [[unlikely]]
      bell_.ring();
  }

  link_id id_;
  inbox mine_;
  inbox theirs_;
  std::array<ring_reader, 2> readers_;
  std::array<ring_writer, 2> writers_;
  std::array<std::size_t, 2> wanted_{}; ///< By track, the packet that `lend` had no room for.
  std::size_t poll_budget_ = 1;         ///< The most packets to take from a ring in one poll.
  bool unsettled_ = false;              ///< The last poll lent packets.
  doorbell bell_;
  peer_process process_;
  copy_helper helper_;
  copy_reader reader_;
  distance_gauge gauge_;
};

} // namespace troupe::drivers
