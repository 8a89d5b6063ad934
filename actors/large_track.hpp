#pragma once

#include <absl/container/flat_hash_map.h>

#include "actors/lane_actor.hpp"
#include "actors/outlet.hpp"
#include "protocols/fifo.hpp"

namespace troupe::actors {

/// Moves the payloads of one peer's matched announcements: by the driver's `read`, or as packets
/// without headers, in the order in which they were granted.
class large_track
    : public lane_actor<stream_payload, fetch_payload, read_ended, packet_received, connected,
                        window_lent, writable, packet_sent, flush, stop_sending, link_down> {
public:
  large_track(caf::actor_config& config, const directory& known, const route* to)
      : lane_actor{config, known}, to_{*to}, out_{known.home, {to->link, track_kind::large}} {}

  void on(stream_payload send);
  void on(fetch_payload receive);
  void on(read_ended read);
  [[gnu::noinline]] void on(packet_received piece);
  void on(connected link);
  void on(window_lent answer);
  void on(writable event);
  void on(packet_sent event);
  void on(flush request);
  void on(stop_sending request);
  void on(link_down link);

private:
  struct transfer {
    operation* op;
    std::uint64_t bytes;
    std::uint64_t moved = 0;
  };

  struct read {
    transfer what;
    std::uint64_t announcement;
  };

  void send_pieces();
  bool send_piece(transfer& send);
  void ask_for_stream(const read& wanted);
  void report_if_flushed();

  const route& to_;
  outlet out_;
  protocols::fifo<transfer> outgoing_;
  protocols::fifo<transfer> incoming_;
  absl::flat_hash_map<std::uint64_t, read> reads_; ///< By token.
  std::uint64_t last_token_ = 0;
  std::uint64_t sent_this_turn_ = 0;
  bool flushing_ = false;
  shared_loss lost_;
};

} // namespace troupe::actors
