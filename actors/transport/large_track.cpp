#include "actors/transport/large_track.hpp"

#include "actors/transport/driver_actor.hpp"
#include "actors/transport/node_actor.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/poller.hpp"
#include "actors/transport/rendezvous_receiver.hpp"
#include "actors/transport/small_track.hpp"
#include "protocols/device_memory.hpp"

namespace troupe::actors {
namespace {

/// How much a track sends before the rest of the lane gets a turn.
constexpr std::uint64_t bytes_per_turn = 64 << 10;

/// A write that has been acknowledged may still be on its way to the peer's memory, where only what
/// follows through the same NIC is sure to come after it. The small track is on the first rail.
bool writes_with_immediate(const rail_route& rail, const protocols::settings& settings) {
  const rail_traits& traits = rail.joint->traits;
  return rail.to->is_restricted || (rail.index != 0 && traits.immediate) ||
         protocols::allowed_ways(traits, settings.rdv_protocol).immediate;
}

} // namespace

large_track::large_track(caf::actor_config& config, const environment& known,
                         const rail_route* rail)
    : lane_actor{config, known}, rail_{*rail}, to_{*rail->to}, out_{known.home,
                                                                    {to_.link, track_kind::large}},
      immediate_{writes_with_immediate(*rail, known.settings)} {
  out_.open(rail_);
}

void large_track::on(serve_piece request) {
  const protocols::cts& piece = request.piece;
  if (!out_.is_open())
    return;
  if (piece.keyed != 0)
    return tell(rail_.by->actor, write_piece{to_.link, immediate_, piece.key, request.op,
                                             piece.offset, piece.bytes, request.id});
  // In an exchange the peer's own RTS comes just behind its CTS, and the peer idles until that is
  // answered. So the first turn has one packet, where that may be the case or packing is slow.
  if (outgoing_.empty())
    left_this_turn_ = expects_payload_ || request.op->where.form != nullptr ? 1 : bytes_per_turn;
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
  while (!outgoing_.empty() && left_this_turn_ != 0) {
    stream& send = outgoing_.front();
    if (!send_packet(send))
      return;
    if (left_this_turn_ == 0)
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
    left_this_turn_ -= std::min<std::uint64_t>(left_this_turn_, bytes);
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
  left_this_turn_ = bytes_per_turn;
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

/// The receiver tries a read, then a write, and then packets.
void large_track::on(fetch_piece request) {
  const operation& op = *request.op;
  const protocols::rts& offer = op.extras().announced;
  expects_payload_ = false;
  if (!out_.is_open())
    return;
  if ((offer.readable >> rail_.index & 1U) == 0 || !protocols::addressable(rail_.by->can, op.where))
    return ask_for_piece(request);
  copies_.emplace(offer.id, remote_copy{request});
  tell(rail_.by->actor, read_piece{to_.link, &op, request.offset, request.bytes});
}

void large_track::on(read_ended read) {
  const auto ended = copies_.extract(read.id);
  if (ended.empty())
    return;
  if (read.refused)
    return ask_for_piece(ended.mapped().piece);
  tell(to_.small, send_control{{protocols::item_kind::done, read.id, ended.mapped().piece.pieces}});
  tell(to_.receiver, piece_landed{read.id});
}

void large_track::ask_for_piece(const fetch_piece& piece) {
  const operation& op = *piece.op;
  const protocols::rts& offer = op.extras().announced;
  if ((offer.writable >> rail_.index & 1U) == 0 || !out_.is_open() ||
      !protocols::writable_in_place(rail_.by->can, op.where))
    return ask_for_stream(piece);
  copies_.emplace(offer.id, remote_copy{piece});
  tell(rail_.by->actor, register_write{to_.link, &op, piece.offset, piece.bytes, offer.id});
}

void large_track::on(write_registered write) {
  const auto found = copies_.find(write.id);
  if (found == copies_.end())
    return;
  if (!write.key)
    return ask_for_stream(copies_.extract(found).mapped().piece);
  const fetch_piece& piece = found->second.piece;
  found->second.registered = write.key;
  tell(to_.small,
       send_cts{write.id, piece.pieces, {piece.offset, piece.bytes, rail_.index, 1, *write.key}});
}

void large_track::on(write_landed write) {
  const auto found = copies_.find(write.id);
  if (found == copies_.end() || !found->second.registered)
    return tell(to_.peer, link_broken{"a write came that was not asked for"});
  tell(rail_.by->actor, deregister_memory{to_.link, *copies_.extract(found).mapped().registered});
  tell(to_.receiver, piece_landed{write.id});
}

void large_track::ask_for_stream(const fetch_piece& piece) {
  const std::uint64_t id = piece.op->extras().announced.id;
  has_deadlines_ = has_deadlines_ || !piece.op->extras().is_exposed;
  incoming_.push_back({piece.op, id, piece.offset, piece.bytes});
  tell(to_.small, send_cts{id, piece.pieces, {piece.offset, piece.bytes, rail_.index, 0, {}}});
}

void large_track::on(packet_received packet) {
  if (incoming_.empty() || packet.bytes.size() > incoming_.front().bytes)
    return tell(to_.peer, link_broken{"a payload came that was not asked for"});
  stream& receive = incoming_.front();
  receive.op->where.scatter(receive.offset, packet.bytes);
  receive.offset += packet.bytes.size();
  receive.bytes -= packet.bytes.size();
  note_packet();
  if (receive.bytes != 0)
    return;
  tell(to_.receiver, piece_landed{receive.id});
  incoming_.pop_front();
}

} // namespace troupe::actors
