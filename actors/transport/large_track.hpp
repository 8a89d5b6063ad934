#pragma once

#include <absl/container/flat_hash_map.h>

#include "actors/transport/lane_actor.hpp"
#include "actors/transport/outlet.hpp"
#include "protocols/fifo.hpp"

namespace troupe::actors {

/// Moves pieces of payloads over one rail of one link: by the driver's `read` or `write`, or as
/// packets without headers, in the order in which they were granted.
class large_track : public lane_actor<serve_piece, write_ended, window_lent, writable, packet_sent,
                                      expect_payload, fetch_piece, read_ended, write_registered,
                                      write_landed, packet_received, stop_sending, peer_down> {
public:
  large_track(caf::actor_config& config, const environment& known, const rail_route* rail);

  // Sending.
  void on(serve_piece request);
  void on(write_ended write);
  void on(window_lent answer);
  void on(writable event);
  void on(packet_sent event);
  void on(stop_sending request);
  void on(const peer_down& link);

  // Receiving.
  void on(expect_payload /*receive*/) { expects_payload_ = true; }
  void on(fetch_piece request);
  void on(read_ended read);
  void on(write_registered write);
  void on(write_landed write);
  [[gnu::noinline]] void on(packet_received packet);

  responsibility responsible_for() const noexcept override { return {.link = to_.id}; }

private:
  /// What is left of a piece that goes as packets.
  struct stream {
    const operation* op;
    std::uint64_t id;
    std::uint64_t offset;
    std::uint64_t bytes;
  };

  struct remote_copy {
    fetch_piece piece;
    std::optional<remote_key> registered = {};
  };

  void note_packet();
  void send_packets();
  bool send_packet(stream& send);
  void ask_for_piece(const fetch_piece& piece);
  void ask_for_stream(const fetch_piece& piece);

  const rail_route& rail_;
  const route& to_;
  outlet out_;
  bool immediate_;
  protocols::fifo<stream> outgoing_;
  protocols::fifo<stream> incoming_;
  absl::flat_hash_map<std::uint64_t, remote_copy> copies_; ///< Reads and registered writes, by id.
  std::uint64_t left_this_turn_ = 0;
  bool expects_payload_ = false; ///< A long receive has been posted since the last fetch.
  bool has_deadlines_ = false;   ///< It has had a piece with a deadline, so it reports progress.
};

} // namespace troupe::actors
