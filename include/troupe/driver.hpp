// The interface of a driver, which moves packets and decides nothing.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <troupe/capabilities.hpp>
#include <troupe/layout.hpp>

namespace troupe {

/// One node's number for its connection to one peer. They count from 0 and are never reused.
enum class link_id : std::uint32_t {};

/// The small track carries control and eager data; the large one, rendezvous payloads.
enum class track_kind : std::uint8_t { small, large };

/// A reliable, ordered sequence of packets in each direction.
class track_id {
public:
  constexpr track_id() noexcept = default;

  constexpr track_id(link_id link, track_kind kind) noexcept
      : number_{2 * static_cast<std::uint32_t>(link) + static_cast<std::uint32_t>(kind)} {}

  constexpr link_id link() const noexcept { return link_id{number_ / 2}; }
  constexpr track_kind kind() const noexcept { return static_cast<track_kind>(number_ % 2); }

  /// Its position in a table of the node's tracks.
  constexpr std::size_t index() const noexcept { return number_; }

private:
  std::uint32_t number_ = 0;
};

/// What a peer's driver needs to connect. Descriptors are lent: duplicate those that you keep.
struct driver_offer {
  std::vector<std::byte> bytes = {}; ///< In any form that the driver likes.
  std::vector<int> descriptors = {}; ///< They reach only peers on this host.
  /// With `needs_socket`, `connect` finds here a TCP connection to the peer's driver, which the
  /// node watches. It closes with the last copy of the pointer.
  std::shared_ptr<const int> socket = {};
  bool encrypts = false; ///< In `connect`: the link leaves the host, and either rail `encrypts`.
  // With `needs_probe`, `offer` may report what only opening has shown.
  std::uint64_t max_msg_size = 0; ///< The largest packet, if that is less than was declared.
  bool needs_waking = false;      ///< It has no descriptor, so peers wake its node after a pause.
};

/// Names memory to the peer's driver. Only drivers look inside.
struct remote_key {
  std::array<std::uint64_t, 3> words{};
};

/// Where a rail, which is one instance of a driver, leads and how fast it is. A calibration
/// overrides the figures.
struct rail_traits {
  std::chrono::nanoseconds latency{};      ///< Of a small packet, one way.
  std::uint64_t bandwidth = 1'000'000'000; ///< In bytes a second.
  bool host_only = false;  ///< It reaches this host only, and a packet that is sent has arrived.
  bool reads = false;      ///< It has `expose` and `read`.
  bool writes = false;     ///< It has `admit` and `write`.
  bool immediate = false;  ///< A `write` can tell the peer that it has landed.
  std::string fabric = {}; ///< Two rails meet only if this is the same.
  /// Its IP address, if any; or, with `needs_socket`, its interface. Two rails that have one meet
  /// only over a proven route.
  std::string address = {};
  std::string device = {}; ///< The system's name for its NIC, by which the nearest is found.
  bool encrypts = false;   ///< It keeps what it carries secret, so it needs no `trusted_network`.
  std::string bus_address = {}; ///< Its NIC's PCI address, as in `0000:3b:00.0`, if known.
};

/// A function that the core may call in place of `send_lent`, which spares the driver looking up
/// the track. Only for a driver with `no_send_poll`.
struct send_shortcut {
  void (*send)(void* track, std::byte* packet, std::size_t bytes) noexcept = nullptr;
  void* track = nullptr;
};

/// Memory that a driver lends for successive packets. Each starts `headroom` bytes into a slot
/// whose length is a multiple of `alignment`, a power of two, or that ends with the window.
struct send_window {
  std::byte* data = nullptr;
  std::size_t size = 0;
  std::uint32_t headroom = 0;
  std::uint32_t alignment = 1;
  bool uncached = false; ///< It is best filled by stores that bypass the caches.
  send_shortcut shortcut = {};

  /// Where the next packet goes.
  std::byte* packet() const noexcept { return data + headroom; }

  /// Whether a packet of `bytes` fits.
  bool fits(std::size_t bytes) const noexcept { return headroom + bytes <= size; }

  /// Moves past a packet of `bytes`, and returns it.
  std::span<std::byte> take(std::size_t bytes) noexcept {
    const std::span<std::byte> taken{packet(), bytes};
    const std::size_t slot =
        std::min(size, (headroom + bytes + alignment - 1) & ~std::size_t{alignment - 1});
    data += slot;
    size -= slot;
    return taken;
  }
};

/// Something that has happened on a track.
struct driver_event {
  enum class type : std::uint8_t {
    received,     ///< `packet` has arrived. It stays valid until the next poll.
    sent,         ///< The oldest posted send has left.
    writable,     ///< A `lend` may now succeed. A small track that is idle borrows ahead.
    read_done,    ///< The read with `token` has finished.
    read_refused, ///< The read with `token` cannot be done; the payload is streamed instead.
    write_done,   ///< The write with `token` has landed; with an immediate, it has left.
    written,      ///< A write with an immediate has filled what was admitted with `token`.
    progressed,   ///< Work was done that finished nothing yet.
    failed,       ///< The link is broken, and `packet` may say why. The peer is dropped.
    probed,       ///< The peer's probe has arrived.
  };

  type what;
  track_id track;
  std::span<const std::byte> packet = {};
  std::uint64_t token = 0;
};

/// The completion side of a driver, which one polling actor owns.
class completion_source {
public:
  virtual ~completion_source() = default;

  /// Writes what has happened to `events`, and returns how many. Links take turns; if it fills
  /// less than half of `events`, each has had one.
  virtual std::size_t poll(std::span<driver_event> events) = 0;

  /// Whether `poll` would have something to do.
  virtual bool peek() = 0;

  /// For a driver that polls memory: the next packet of the link's small track, if it arrives
  /// within `looks` checks. It may decline. It counts as a poll, but gives no event and takes
  /// nothing.
  virtual std::span<const std::byte> await_packet(link_id /*link*/, int /*looks*/) noexcept {
    return {};
  }

  /// Takes the packet that `await_packet` has just given, which stays valid until the next poll.
  virtual void take_packet(link_id /*link*/) noexcept {}

  /// With `batches_posts`: from a call with true, the driver may hold back what is posted, until
  /// the call with false. No poll comes between the two.
  virtual void batch(bool /*begins*/) noexcept {}

  /// With `supports_wait_any`: makes events that come from outside turn `descriptor()` readable.
  /// It is called again, and then `peek`, after any other use of the driver, and after a
  /// millisecond of sleep: so an event that races with it need not be signalled. Returns how soon
  /// it needs a poll regardless, if it does.
  virtual std::optional<std::chrono::nanoseconds> arm() { return std::nullopt; }

  /// Undoes `arm`, and clears the descriptor.
  virtual void disarm() {}

  /// With `supports_wait_any`: what to sleep on. With -1, it is polled by the clock.
  virtual int descriptor() const noexcept { return -1; }

  /// Without `supports_buf_recv`: lends memory for the track's next packet.
  virtual void post_recv(track_id /*track*/, std::span<std::byte> /*buffer*/) {}

  /// With `supports_recv_any`, in place of `post_recv`: lends memory for any track's next packet.
  virtual void post_recv_any(std::span<std::byte> /*buffer*/) {}

  /// With `supports_recv_wait`: blocks, on a helper thread, until `poll` has something to do or
  /// `limit` is up. Returns whether it has.
  virtual bool await_recv(std::chrono::nanoseconds /*limit*/) noexcept { return false; }
};

/// Lies in memory that both ends of a link share. The owner of mapped regions sets `is_revoked`,
/// and once it has then seen `is_writing` clear, the other end writes to them no more.
struct mapping_guard {
  std::atomic<std::uint32_t> is_revoked;
  std::atomic<std::uint32_t> is_writing;
  /// If set, the owner has the kernel fence the writer between those two steps, so that a write
  /// needs no fence of its own.
  std::atomic<std::uint32_t> is_fenced_by_owner;
};

/// Moves packets between nodes. One driver actor owns each instance, and makes one call at a time;
/// only `await_send` and `await_recv` can overlap others, as far as `reentrance` allows.
/// If `offer` or `connect` throws, that link fails, as by a `failed` event. If any other call does,
/// the driver has failed: it loses all its links, and gets no call but `disconnect` again.
class driver {
public:
  virtual ~driver() = default;

  /// What the driver can do. Asked once.
  virtual capabilities declare() const = 0;

  /// Where the rail leads. Asked once.
  virtual rail_traits describe() const = 0;

  /// The completion side, which lives as long as the driver.
  virtual completion_source& source() noexcept = 0;

  /// With `alloc_default_endpoint`: makes now what the first `offer` would. It may throw.
  virtual void open() {}

  /// Prepares a link, and returns what the peer's driver will get in `connect`.
  virtual driver_offer offer(link_id link) = 0;

  /// Completes a link. Over a `host_only` rail, the peer may have sent packets already.
  virtual void connect(link_id link, const driver_offer& theirs) = 0;

  /// With `needs_probe`: exchanges a packet with the peer's driver, which has connected and gets
  /// the same call. A `probed` or `failed` event follows, or nothing. If the probe fails, the link
  /// is disconnected, and may then be offered again for another of the peer's rails.
  virtual void probe(link_id /*link*/) {}

  /// Ends an offered or connected link, with no further events. Returns false, and is called
  /// again, while memory given to `read`, `write`, `admit` or `open_region` can still be written or
  /// read.
  virtual bool disconnect(link_id link) = 0;

  /// With `supports_buf_send`: takes back the last window and lends one that fits `bytes`.
  /// If it gives an empty one, a `writable` event follows.
  virtual send_window lend(track_id /*track*/, std::size_t /*bytes*/) { return {}; }

  /// With `supports_buf_send`: sends the next packet of the lent window.
  virtual void send_lent(track_id /*track*/, std::span<std::byte> /*packet*/) {}

  /// Without `supports_buf_send`: sends one packet. The bytes stay valid until its `sent` event;
  /// the list of segments, for this call only.
  virtual void post_send(track_id /*track*/,
                         std::span<const std::span<const std::byte>> /*segments*/) {}

  /// With `supports_data`: as `post_send`, for `bytes` of `data` from `offset` on.
  virtual void post_send_data(track_id /*track*/, const const_layout& /*data*/,
                              std::uint64_t /*offset*/, std::size_t /*bytes*/) {}

  /// With `prefers_send_wait`: blocks, on a helper thread, until the track's oldest posted send has
  /// left or `limit` is up. Returns whether it has.
  virtual bool await_send(track_id /*track*/, std::chrono::nanoseconds /*limit*/) noexcept {
    return false;
  }

  /// With `supports_send_prefetch`: hints that this payload will be written to a peer. The memory
  /// may have been freed since, so it must not be touched.
  virtual void prefetch_send(std::span<const std::byte> /*payload*/) {}

  /// With `supports_recv_prefetch`: the same hint for memory that a payload may come to.
  virtual void prefetch_recv(std::span<std::byte> /*destination*/) {}

  /// With `reads`: lets the peer `read` this payload, or declines. The layout is one block. So are
  /// those of `admit` and `write`, unless the driver declares `writes_layouts`.
  virtual std::optional<remote_key> expose(link_id /*link*/, const const_layout& /*payload*/) {
    return std::nullopt;
  }

  /// With `writes`: lets the peer `write` this memory, or declines.
  virtual std::optional<remote_key> admit(link_id /*link*/, const layout& /*destination*/,
                                          std::uint64_t /*token*/) {
    return std::nullopt;
  }

  /// Undoes `expose`, `admit` or `open_region`.
  virtual void conceal(link_id /*link*/, const remote_key& /*key*/) {}

  /// Starts to copy `bytes` from `offset` on of a payload that the peer exposed to the same place
  /// in `destination`, or declines. `key` comes from the wire. A `read_done` or `read_refused`
  /// event with `token` follows.
  virtual bool read(link_id /*link*/, const remote_key& /*key*/, const layout& /*destination*/,
                    std::uint64_t /*offset*/, std::uint64_t /*bytes*/, std::uint64_t /*token*/) {
    return false;
  }

  /// Starts to copy `source` to memory that the peer admitted. A `write_done` event with `token`
  /// follows; with `immediate`, so does a `written` event at the peer.
  virtual void write(link_id /*link*/, const remote_key& /*key*/, const const_layout& /*source*/,
                     bool /*immediate*/, std::uint64_t /*token*/) {}

  // Regions. Whatever a driver declines goes as messages.

  /// Lets the peer access `memory` any number of times, or declines. It may write only if
  /// `writable`.
  virtual std::optional<remote_key> open_region(link_id /*link*/, const layout& /*memory*/,
                                                bool /*writable*/) {
    return std::nullopt;
  }

  /// The `bytes` of a region that the peer has opened, as memory of this process; or null.
  virtual std::shared_ptr<std::byte> map_region(link_id /*link*/, const remote_key& /*key*/,
                                                std::uint64_t /*bytes*/, bool /*writable*/) {
    return nullptr;
  }

  /// The guard of writes to the link's mapped regions, if the peer can take those back; or null.
  virtual std::shared_ptr<mapping_guard> guard_of(link_id /*link*/) { return nullptr; }

  /// Starts to copy between `near` and a region that the peer has opened, from `offset` on; or
  /// declines. A `write_done` or `read_done` event with `token` follows.
  virtual bool access_region(link_id /*link*/, const remote_key& /*key*/, std::uint64_t /*offset*/,
                             std::span<std::byte> /*near*/, bool /*writes*/,
                             std::uint64_t /*token*/) {
    return false;
  }
};

} // namespace troupe
