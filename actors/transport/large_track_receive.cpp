// The receiving side of a large track. It tries a read, then a write, then a stream.

#include "actors/transport/driver_actor.hpp"
#include "actors/transport/large_track.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/rendezvous_receiver.hpp"
#include "actors/transport/small_track.hpp"
#include "protocols/device_memory.hpp"

namespace troupe::actors {

void large_track::on(fetch_piece request) {
  const operation& op = *request.op;
  const protocols::rts& offer = op.extras().announced;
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
  found->second.admitted = write.key;
  tell(to_.small,
       send_cts{write.id, piece.pieces, {piece.offset, piece.bytes, rail_.index, 1, *write.key}});
}

void large_track::on(write_landed write) {
  const auto found = copies_.find(write.id);
  if (found == copies_.end() || !found->second.admitted)
    return tell(to_.peer, link_broken{"a write came that was not asked for"});
  tell(rail_.by->actor, deregister_memory{to_.link, *copies_.extract(found).mapped().admitted});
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
