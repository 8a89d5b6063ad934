#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <span>

#include <troupe/driver.hpp>

#include "drivers/shm/inbox.hpp"
#include "drivers/shm/send_pool.hpp"
#include "drivers/shm/single_copy.hpp"

namespace troupe::drivers {

/// The events of one poll.
class event_batch {
public:
  explicit event_batch(std::span<driver_event> events) noexcept
      : first_{events.data()}, next_{first_}, end_{first_ + events.size()} {}

  std::size_t size() const noexcept { return static_cast<std::size_t>(next_ - first_); }
  std::size_t room() const noexcept { return static_cast<std::size_t>(end_ - next_); }

  void add(driver_event::type what, track_id track, std::span<const std::byte> packet = {},
           std::uint64_t token = 0) noexcept {
    *next_++ = {what, track, packet, token};
  }

private:
  driver_event* first_;
  driver_event* next_;
  driver_event* end_;
};

/// What the rings that one driver writes may still grow by. A few busy links cannot take what the
/// many need for their first steps.
class ring_budget {
public:
  explicit ring_budget(std::size_t largest_ring) noexcept
      : left_{2 * largest_ring, 3 * largest_ring} {}

  using amounts = std::array<std::size_t, 2>;

  /// Adds a ring of `size` to `taken`, if there is that much left.
  bool take(std::size_t size, amounts& taken) noexcept {
    const std::size_t tier = size <= 32 << 10 ? 0 : 1;
    if (size > left_[tier])
      return false;
    left_[tier] -= size;
    taken[tier] += size;
    return true;
  }

  void give_back(amounts taken) noexcept { left_ = {left_[0] + taken[0], left_[1] + taken[1]}; }

private:
  amounts left_;
};

/// A connection to one process on this host.
class shm_link {
public:
  /// The most events of one poll, not counting further packets from a busy ring.
  static constexpr std::size_t turn_events = 6;

  /// The descriptors of an offer, in order.
  enum offered : std::size_t { inbox_file, far_end, count };

  /// The bytes of an offer.
  struct terms {
    std::uint32_t slot; ///< In the `ready_set` of the end that offers.
    std::uint32_t ring_bytes;
  };

  /// `pool`, `rings` and `gauges` are the driver's. Only calls use them, so a link may outlive
  /// them.
  shm_link(link_id id, inbox mine, const driver_offer& theirs, send_pool& pool, ring_budget& rings,
           gauge_panel& gauges, std::optional<bool> detour);

  link_id id() const noexcept { return id_; }

  send_window lend(track_kind kind, std::size_t bytes) noexcept;

  void send(track_kind track, std::size_t bytes) noexcept {
    theirs_.token().release();
    if (track == track_kind::small && !shares_[0].has_lent()) [[likely]]
      writers_[0].send(bytes);
    else
      send_pooled(protocols::index_of(track), bytes);
    if (needs_telling()) [[unlikely]]
      tell_peer();
  }

  /// Notes that `bytes` more are about to go, and returns whether they should bypass the caches.
  [[gnu::noinline]] bool gauge_distance(std::uint64_t bytes) noexcept;

  /// Notes that a payload of `bytes` will go through the pool, in place of a single copy.
  void expect_detour(std::uint64_t bytes) noexcept { detour_left_ = bytes; }

  /// Whether such a payload, or one that is exposed, has yet to leave. It is only a hint.
  bool has_long_sends() const noexcept { return detour_left_ != 0 || !helper_.idle(); }

  copy_helper& helper() noexcept { return helper_; }
  copy_reader& reader() noexcept { return reader_; }
  mapping_guard& guard() const noexcept;

  /// Whether `poll` has something to do.
  bool has_work() noexcept {
    return readers_[0].has_frame() || readers_[1].has_frame() || unsettled_ ||
           (waiting() && wait_is_over());
  }

  /// Whether anything is in hand besides the rings' packets.
  bool waiting() const noexcept {
    return (wanted_[0] | wanted_[1]) != 0 || !reader_.idle() || !helper_.idle();
  }

  /// Adds events to `batch`, which has room for `turn_events`. Returns whether any is a packet.
  bool poll(event_batch& batch) noexcept;

  /// As those of a `completion_source`.
  std::span<const std::byte> await_packet(int looks) noexcept;
  void take_packet() noexcept {
    readers_[0].skip(awaited_bytes_);
    unsettled_ = true;
    // A caller that takes its messages one by one gains nothing if a poll stores the next ones.
    poll_budget_ = 1;
  }

  /// Prepares for the next sends, when `poll` has nothing to do.
  void use_idle_time() noexcept {
    if (writers_[0].cold())
      writers_[0].warm();
  }

  void set_polled(bool is_polled) noexcept { mine_.header().is_polled = is_polled ? 1 : 0; }

  /// Ends each side's access to the other's memory. Returns whether the peer has stopped writing.
  bool revoke() noexcept;

  /// Comes once, when it has been revoked.
  void close() noexcept;

  /// After `close`: whether the peer has finished with its packets in the pool. A peer that has
  /// been given up while it was frozen would otherwise read other packets in their place.
  bool has_left_pool() noexcept;

private:
  ready_set& their_set() const noexcept {
    return *reinterpret_cast<ready_set*>(their_set_.bytes().data());
  }

  bool is_pooled(std::size_t track, std::size_t bytes) const noexcept {
    return track != 0 || bytes > writers_[0].size() / 4;
  }

  bool is_release_due() const noexcept {
    return is_lent_pooled_[0] || is_lent_pooled_[1] || readers_[0].release_due();
  }

  bool has_room(std::size_t track, std::size_t bytes) noexcept;
  void grow_if_needed(std::size_t bytes) noexcept;
  [[gnu::noinline]] void send_pooled(std::size_t track, std::size_t bytes) noexcept;
  [[gnu::noinline]] bool wait_is_over() noexcept;
  [[gnu::noinline]] void release() noexcept;
  [[gnu::noinline]] void take_any(track_kind track, std::size_t most, event_batch& batch) noexcept;
  [[gnu::noinline]] void advance_transfers(event_batch& batch) noexcept;

  static void send_in_ring(void* link, std::byte* packet, std::size_t bytes) noexcept;
  /// It has the parameters of `send_in_ring`, so that they stay in their registers.
  [[gnu::noinline]] void claim_and_tell(std::byte* packet, std::size_t bytes) noexcept;

  /// A real fence would stall every send. Without one, a peer that falls asleep or stops polling at
  /// this instant may be missed, and finds the packet on its second look.
  bool needs_telling() const noexcept {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    // Each is 0 or 1, and only a peer that polls this link and is awake needs nothing.
    return theirs_.header().is_polled.load(std::memory_order_relaxed) <=
           their_set().asleep.load(std::memory_order_relaxed);
  }

  [[gnu::noinline]] void tell_peer() noexcept;

  void wake_peer() noexcept {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    std::atomic<std::uint32_t>& asleep = their_set().asleep;
    if (asleep.load(std::memory_order_relaxed) != 0 && asleep.exchange(0) != 0) [[unlikely]]
      process_.wake();
  }

  link_id id_;
  std::uint32_t their_slot_;
  inbox mine_;
  inbox theirs_;
  std::array<ring_reader, 2> readers_;
  std::array<ring_writer, 2> writers_;
  std::array<std::size_t, 2> wanted_{};  ///< By track, the packet that `lend` had no room for.
  std::size_t poll_budget_ = 1;          ///< The most packets to take from a ring in one poll.
  std::size_t awaited_bytes_ = 0;        ///< Of the packet that `await_packet` gave last.
  bool unsettled_ = false;               ///< The last poll lent packets.
  std::array<bool, 2> is_lent_pooled_{}; ///< By track: some of those lie in the peer's pool.
  send_pool& pool_;
  std::array<send_pool::share, 2> shares_;
  ring_budget& rings_;
  ring_budget::amounts grown_{};
  std::uint64_t pooled_traffic_ = 0; ///< Of the small track, since its ring last grew.
  std::uint32_t pieces_ = 0;
  std::uint64_t long_traffic_ = 0;
  std::uint64_t detour_left_ = 0;
  bool is_gauged_ = false; ///< `gauge_` is in the panel.
  bool is_far_;
  gauge_panel& gauges_;
  peer_process process_;
  mapping their_set_;
  heap_view their_pool_;
  copy_helper helper_;
  copy_reader reader_;
  distance_gauge gauge_;
};

} // namespace troupe::drivers
