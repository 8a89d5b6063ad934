#pragma once

#include <map>
#include <optional>
#include <vector>

#include <troupe/driver.hpp>

#include "drivers/tcp/sender.hpp"

namespace troupe::drivers::tcp {

/// The receiving half of one link. It checks every frame, lends out packets where they lie, and
/// reads the chunks of a write straight into the memory that was registered for it. Only its own
/// calls write that memory, so once it is gone nothing can.
class receiver {
public:
  /// It answers through `back`, and adds what has come to `events`.
  receiver(tcp_stream& stream, sender& back, link_id link,
           std::vector<driver_event>& events) noexcept
      : stream_{stream}, back_{back}, link_{link}, events_{events} {}

  void register_target(std::uint64_t key, const layout& destination);

  /// Lets the peer put to `memory`, and returns the key.
  std::uint64_t register_region(std::span<std::byte> memory);

  /// Takes the key of a target or of a region.
  void deregister(std::uint64_t key) noexcept;

  /// Reads once, unless whole frames are left, and handles frames while there are fewer than
  /// `most_events`. The packets of the last call are gone. Returns whether anything has come.
  /// Throws `std::runtime_error` when the link is broken.
  bool receive(std::size_t most_events);

  /// Whether `receive` has more to do, even if the socket is not readable.
  bool has_input() const noexcept { return !has_ended_ && (is_cut_short_ || stream_.has_input()); }

  /// Whether the peer has said `bye`.
  bool has_ended() const noexcept { return has_ended_; }

private:
  struct write_target {
    layout destination;
    std::uint64_t filled = 0;
  };

  std::size_t read();
  std::size_t read_chunk();
  std::size_t wanted() const noexcept;
  bool take_frame();
  void handle(protocols::tcp_frame kind, std::span<const std::byte> body);
  void start_put(std::span<const std::byte> body);
  void start_chunk(std::span<const std::byte> body);
  write_target& chunk_target();
  void take_chunk_bytes();
  void note_chunk_bytes(std::size_t bytes);

  tcp_stream& stream_;
  sender& back_;
  link_id link_;
  std::vector<driver_event>& events_;
  byte_queue in_;
  byte_queue staged_; ///< Scratch memory for chunks that are scattered. It never holds bytes.
  std::map<std::uint64_t, write_target> targets_;
  std::map<std::uint64_t, std::span<std::byte>> regions_;
  std::uint64_t regions_opened_ = 0;
  std::optional<protocols::tcp_put> put_; ///< It is among the targets until it has landed.
  protocols::tcp_chunk chunk_{};          ///< Its `bytes` are those that have yet to come.
  std::size_t padding_left_ = 0;
  bool is_cut_short_ = false;
  bool has_ended_ = false;
  std::vector<std::span<const std::byte>> segments_;
  std::vector<iovec> parts_;
};

} // namespace troupe::drivers::tcp
