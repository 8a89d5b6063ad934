#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include <troupe/driver.hpp>

#include "drivers/ip/tcp_stream.hpp"
#include "protocols/tcp_frames.hpp"

namespace troupe::drivers::tcp {

/// The sending half of one link. Packets leave at once. Writes go in chunks, straight from the
/// user's memory, and packets overtake them between two chunks.
class sender {
public:
  /// It adds the ends of writes to `events`.
  sender(tcp_stream& stream, link_id link, std::vector<driver_event>& events) noexcept
      : stream_{stream}, link_{link}, events_{events} {}

  /// Whether the socket has taken enough of what came before for another packet to be built.
  bool has_room() const noexcept;

  /// Whether more is queued than the answers to an honest peer could make it.
  bool is_flooded() const noexcept;

  /// Whether `push` would do something, once the socket has room.
  bool has_output() const noexcept;

  /// Memory for one packet of at least `bytes`.
  send_window lend(track_kind track, std::size_t bytes);
  bool has_lent(track_kind track) const noexcept;

  /// Sends a packet that was built in such memory.
  void send(track_kind track, std::span<std::byte> packet);

  /// Sends a frame of the driver's own. Its body's length is a multiple of 8.
  void send(protocols::tcp_frame kind, std::span<const std::byte> body = {});

  void write(std::uint64_t key, const const_layout& source, bool immediate, std::uint64_t token);

  /// As `write`, to the bytes from `offset` on of a region that the peer has opened.
  void put(std::uint64_t region, std::uint64_t offset, std::span<const std::byte> source,
           std::uint64_t token);

  /// Takes the answer to a write. Returns whether one was awaited.
  bool hear_landed(std::uint64_t key);

  /// Sends what the socket takes, within a bound that leaves the other links their turn.
  void push();

private:
  struct outgoing {
    const_layout source;
    std::uint64_t key;
    std::uint64_t token;
    protocols::tcp_ending ending;
    std::optional<protocols::tcp_put> put = {};
    std::uint64_t offset = 0;
  };

  struct window {
    byte_queue memory;
    bool is_lent = false;
  };

  void enqueue(outgoing write);
  void send_frame(std::span<const std::byte> whole);
  std::size_t start_chunk();
  bool send_in_place();
  void end_chunk();

  tcp_stream& stream_;
  link_id link_;
  std::vector<driver_event>& events_;
  std::array<window, 2> windows_;
  byte_queue held_; ///< Frames that wait for the handshake, or for the end of a chunk.
  std::deque<outgoing> writes_;
  std::uint64_t puts_ = 0;
  std::size_t chunk_bytes_ = 0;
  std::size_t chunk_left_ = 0;                         ///< Of a chunk that goes in place.
  std::map<std::uint64_t, std::uint64_t> unconfirmed_; ///< The tokens of writes, by key.
  std::vector<std::span<const std::byte>> segments_;
  std::vector<iovec> parts_;
  byte_queue gathered_;
};

} // namespace troupe::drivers::tcp
