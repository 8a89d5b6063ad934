// The sending side of a large track.

#include "actors/transport/large_track.hpp"

#include "actors/transport/driver_actor.hpp"
#include "actors/transport/node_actor.hpp"
#include "actors/transport/poller.hpp"
#include "actors/transport/small_track.hpp"

namespace troupe::actors {
namespace {

/// How much a track sends before the rest of the lane gets a turn.
constexpr std::uint64_t bytes_per_turn = 64 << 10;

} // namespace

large_track::large_track(caf::actor_config& config, const environment& known,
                         const rail_route* rail)
    : lane_actor{config, known}, rail_{*rail}, to_{*rail->to}, out_{known.home,
                                                                    {to_.link, track_kind::large}},
      immediate_{
          to_.is_restricted ||
          protocols::allowed_ways(rail->joint->traits, known.settings.rdv_protocol).immediate} {
  out_.open(rail_);
}

void large_track::on(serve_piece request) {
  const protocols::cts& piece = request.piece;
  if (!out_.is_open())
    return;
  if (piece.keyed != 0)
    return tell(rail_.by->actor, write_piece{to_.link, immediate_, piece.key, request.op,
                                             piece.offset, piece.bytes, request.id});
  if (outgoing_.empty())
    sent_this_turn_ = 0;
  has_deadlines_ =
      has_deadlines_ || request.op->extras().due != std::chrono::steady_clock::time_point::max();
  outgoing_.push_back({request.op, request.id, piece.offset, piece.bytes});
  send_packets();
}

void large_track::on(write_ended write) {
  if (!immediate_)
    tell(to_.small, send_control{{protocols::item_kind::written, write.id, rail_.index}});
  tell(to_.small, piece_sent{write.id});
}

void large_track::send_packets() {
  while (!outgoing_.empty() && sent_this_turn_ < bytes_per_turn) {
    stream& send = outgoing_.front();
    if (!send_packet(send))
      return;
    if (sent_this_turn_ >= bytes_per_turn)
      tell(rail_.by->polled_by, remind{{to_.link, track_kind::large}});
    if (send.bytes != 0)
      continue;
    out_.lends() ? tell(to_.small, piece_sent{send.id}) : out_.finish_with_last(send.id);
    outgoing_.pop_front();
  }
}

/// Returns false if there is no room.
bool large_track::send_packet(stream& send) {
  std::size_t bytes = std::min<std::uint64_t>(send.bytes, out_.packet_limit());
  if (!out_.lends()) {
    if (!out_.has_free_slot())
      return false;
    bytes = out_.send_part(*send.op, send.offset, bytes);
  } else {
    // On one host, short packets overlap the two copies. A network has a cost for each packet.
    if (rail_.joint->traits.host_only)
      bytes = std::min<std::uint64_t>(bytes, known_.settings.piece_size);
    if (!out_.reserve(bytes))
      return false;
    out_.send_copy(*send.op, send.offset, bytes);
    sent_this_turn_ += bytes;
  }
  send.offset += bytes;
  send.bytes -= bytes;
  note_packet();
  return true;
}

void large_track::note_packet() {
  if (has_deadlines_) [[unlikely]]
    tell(to_.node, payload_moving{to_.link});
}

void large_track::on(window_lent answer) {
  out_.on(answer);
  send_packets();
}

void large_track::on(writable event) {
  out_.on(event);
  sent_this_turn_ = 0;
  send_packets();
}

void large_track::on(packet_sent /*event*/) {
  if (const auto completed = out_.sent())
    tell(to_.small, piece_sent{*completed});
  send_packets();
}

void large_track::on(stop_sending /*request*/) {
  out_.stop();
}

/// The small track and the rendezvous receiver own the operations, and fail them.
void large_track::on(const peer_down& /*link*/) {
  out_.close();
  outgoing_ = {};
  incoming_ = {};
  copies_.clear();
}

} // namespace troupe::actors
