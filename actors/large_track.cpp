#include "actors/large_track.hpp"

#include "actors/completion.hpp"
#include "actors/driver_actor.hpp"
#include "actors/peer_actor.hpp"
#include "actors/poller.hpp"
#include "actors/small_track.hpp"

namespace troupe::actors {
namespace {

/// How much a track sends before the rest of the lane gets a turn.
constexpr std::uint64_t bytes_per_turn = 64 << 10;

} // namespace

void large_track::on(stream_payload send) {
  if (outgoing_.empty())
    sent_this_turn_ = 0;
  outgoing_.push_back({send.op, send.bytes});
  send_pieces();
}

void large_track::send_pieces() {
  while (!outgoing_.empty() && sent_this_turn_ < bytes_per_turn) {
    transfer& send = outgoing_.front();
    if (!send_piece(send))
      return;
    if (sent_this_turn_ >= bytes_per_turn)
      tell(out_.driver().polled_by, remind{{to_.link, track_kind::large}});
    if (send.moved < send.bytes)
      continue;
    out_.lends() ? finish(known_, *send.op) : out_.finish_with_last(*send.op);
    outgoing_.pop_front();
  }
  report_if_flushed();
}

/// Returns false if there is no room.
bool large_track::send_piece(transfer& send) {
  std::size_t bytes = std::min<std::uint64_t>(send.bytes - send.moved, out_.packet_limit());
  if (!out_.lends()) {
    if (!out_.has_free_slot())
      return false;
    bytes = out_.send_part(*send.op, send.moved, bytes);
  } else {
    bytes = std::min<std::uint64_t>(bytes, known_.settings.piece_size);
    if (!out_.reserve(bytes))
      return false;
    out_.send_copy(*send.op, send.moved, bytes);
    sent_this_turn_ += bytes;
  }
  send.moved += bytes;
  return true;
}

void large_track::on(fetch_payload receive) {
  operation& op = *receive.op;
  const read wanted{{&op, std::min(receive.offer.bytes, op.where.size)}, receive.offer.id};
  if (wanted.what.bytes == 0) {
    tell(to_.small, send_control{{protocols::item_kind::done, wanted.announcement}});
    finish(known_, op);
  } else if (lost_ != nullptr) {
    fail(known_, op, fault_of(*lost_, op.rank));
  } else if (receive.offer.readable != 0 && out_.is_open()) {
    reads_.emplace(++last_token_, wanted);
    tell(out_.driver().actor, read_payload{&op, receive.offer.key, wanted.what.bytes, last_token_});
  } else {
    ask_for_stream(wanted);
  }
}

void large_track::ask_for_stream(const read& wanted) {
  incoming_.push_back(wanted.what);
  tell(to_.small,
       send_control{{protocols::item_kind::grant, wanted.announcement, wanted.what.bytes}});
}

void large_track::on(read_ended read) {
  const auto ended = reads_.extract(read.token);
  if (read.refused)
    return ask_for_stream(ended.mapped());
  tell(to_.small, send_control{{protocols::item_kind::done, ended.mapped().announcement}});
  finish(known_, *ended.mapped().what.op);
  report_if_flushed();
}

void large_track::on(packet_received piece) {
  if (incoming_.empty() || piece.bytes.size() > incoming_.front().bytes - incoming_.front().moved)
    return tell(to_.peer, link_broken{"a payload came that was not asked for"});
  transfer& receive = incoming_.front();
  receive.op->where.scatter(receive.moved, piece.bytes);
  receive.moved += piece.bytes.size();
  if (receive.moved < receive.bytes)
    return;
  finish(known_, *receive.op);
  incoming_.pop_front();
  report_if_flushed();
}

void large_track::on(connected link) {
  out_.open(*link.by);
}

void large_track::on(window_lent answer) {
  out_.on(answer);
  send_pieces();
}

void large_track::on(writable event) {
  out_.on(event);
  sent_this_turn_ = 0;
  send_pieces();
}

void large_track::on(packet_sent /*event*/) {
  if (operation* const completed = out_.sent())
    finish(known_, *completed);
  send_pieces();
}

void large_track::on(flush /*request*/) {
  flushing_ = true;
  report_if_flushed();
}

void large_track::report_if_flushed() {
  if (flushing_ && outgoing_.empty() && incoming_.empty() && reads_.empty() && out_.drained()) {
    flushing_ = false;
    tell(to_.peer, flushed{});
  }
}

void large_track::on(stop_sending /*request*/) {
  out_.stop();
}

void large_track::on(link_down link) {
  lost_ = std::move(link.why);
  std::vector<operation*> unfinished = out_.close();
  for (const transfer& send : std::exchange(outgoing_, {}))
    unfinished.push_back(send.op);
  for (const transfer& receive : std::exchange(incoming_, {}))
    unfinished.push_back(receive.op);
  for (const auto& entry : std::exchange(reads_, {}))
    unfinished.push_back(entry.second.what.op);
  for (operation* const op : unfinished)
    fail(known_, *op, fault_of(*lost_, op->rank));
}

} // namespace troupe::actors
