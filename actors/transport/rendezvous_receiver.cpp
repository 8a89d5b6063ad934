#include "actors/transport/rendezvous_receiver.hpp"

#include <algorithm>
#include <map>

#include "actors/runtime/progress.hpp"
#include "actors/transport/completion.hpp"
#include "actors/transport/driver_actor.hpp"
#include "actors/transport/large_track.hpp"
#include "actors/transport/node_actor.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/small_track.hpp"
#include "actors/transport/staging.hpp"
#include "drivers/copies/memories.hpp"
#include "protocols/cost_model.hpp"
#include "protocols/device_memory.hpp"

namespace troupe::actors {
namespace {

/// Less than was announced, if the receive is truncated.
std::uint64_t bytes_to_fetch(const operation& receive) noexcept {
  return std::min(receive.extras().announced.bytes, receive.where.size);
}

} // namespace

void rendezvous_receiver::on(expect_payload receive) {
  if (link_ == nullptr || stopped_)
    return;
  known_.progress.note_long_transfer(link_->rails.front().joint->traits);
  const protocols::shares shares = protocols::split(link_->plan.rails, receive.memory.size());
  for (const rail_route& rail : link_->rails) {
    if (shares.at(rail.index) == 0)
      continue;
    tell(rail.large, receive);
    if (rail.by->can.supports_recv_prefetch)
      tell(rail.by->actor, prefetch_destination{receive.memory});
  }
}

void rendezvous_receiver::on(fetch_payload receive) {
  operation& op = *receive.op;
  const std::uint64_t id = op.extras().announced.id;
  const std::uint64_t bytes = bytes_to_fetch(op);
  if (bytes == 0) {
    tell(to_.small, send_control{{protocols::item_kind::done, id, 1}});
    return conclude(op);
  }
  if (!suits_copy(op, bytes)) [[likely]]
    return fetch_pieces(op, bytes);
  op.edit_extras().is_exposed = true;
  ++copies_;
  to_.services->payload_stager.send(stage_payload{to_.id, &op, bytes});
}

bool rendezvous_receiver::suits_copy(const operation& op, std::uint64_t bytes) const noexcept {
  const std::uint32_t marks = op.extras().announced.writable;
  const auto is_staged_here = [&](const rail_route& rail) {
    return !protocols::addressable(rail.by->can, op.where);
  };
  return ((marks & protocols::rts::staged) != 0 ||
          (op.where.form != nullptr && std::ranges::any_of(link_->rails, is_staged_here))) &&
         (marks & protocols::rts::one_block) != 0 && detail::is_one_block(op.where) &&
         bytes >= least_planned_bytes && !op.extras().is_staged && lost_ == nullptr;
}

/// If the planned copy has failed, fetching in pieces either works or reports the cause.
void rendezvous_receiver::on(payload_staged fetched) {
  operation& op = *fetched.op;
  const std::uint64_t id = op.extras().announced.id;
  --copies_;
  if (!fetched.failure) {
    tell(to_.small, send_control{{protocols::item_kind::done, id, 1}});
    conclude(op);
  } else if (fetched.failure->code == errc::gpu_failed) {
    note_fault(op, {errc::gpu_failed, "a GPU has failed to move it"});
    tell(to_.small, send_control{{protocols::item_kind::declined, id,
                                  static_cast<std::uint64_t>(errc::gpu_failed)}});
    conclude(op);
  } else {
    fetch_pieces(op, bytes_to_fetch(op));
  }
  answer_if_idle();
}

void rendezvous_receiver::fetch_pieces(operation& op, std::uint64_t bytes) {
  const std::uint64_t id = op.extras().announced.id;
  if (lost_ != nullptr)
    return fail_by_loss(known_, op, *lost_);
  const protocols::shares shares = protocols::split(link_->plan.rails, bytes);
  const auto pieces = shares.size() - static_cast<std::size_t>(std::ranges::count(shares, 0));
  // If the receive may time out, its sender must wait for a receipt, which counts as a piece.
  const bool gives_receipt = !may_expose(known_, op);
  const std::size_t answers = pieces + (gives_receipt ? 1 : 0);
  if (gives_receipt) [[unlikely]] {
    op.edit_extras().announced.readable = 0;
    op.edit_extras().announced.writable &= protocols::rts::has_outcome;
  }
  if (!fetches_
           .emplace(id, fetch{&op, pieces + (has_outcome(op) ? 1 : 0), gives_receipt ? answers : 0})
           .second) {
    const std::string why = "two messages were announced under one number";
    tell(to_.peer, link_broken{why});
    return fail_by_loss(known_, op, {protocols::loss::kind::vanished, "is dropped: " + why});
  }
  std::uint64_t offset = 0;
  for (const rail_route& rail : link_->rails) {
    if (const std::uint64_t share = shares.at(rail.index)) {
      tell(rail.large, fetch_piece{&op, offset, share, answers});
      offset += share;
    }
  }
}

void rendezvous_receiver::on(piece_landed piece) {
  const auto found = fetches_.find(piece.id);
  if (found == fetches_.end())
    return;
  fetch& its = found->second;
  if (--its.pieces == (has_outcome(*its.op) ? 1 : 0) && its.receipt != 0) [[unlikely]] {
    its.op->edit_extras().is_exposed = true; // The send may succeed now, so this must not time out.
    tell(to_.small,
         send_control{{protocols::item_kind::done, piece.id, std::exchange(its.receipt, 0)}});
  }
  if (its.pieces != 0)
    return;
  conclude(*fetches_.extract(found).mapped().op);
  answer_if_idle();
}

void rendezvous_receiver::on(payload_outcome payload) {
  const auto found = fetches_.find(payload.id);
  if (found == fetches_.end() || !has_outcome(*found->second.op))
    return;
  operation& op = *found->second.op;
  // So that a second outcome cannot stand for a piece.
  op.edit_extras().announced.writable &= ~protocols::rts::has_outcome;
  if (const errc why = protocols::errc_from(payload.code); payload.code != 0)
    note_fault(op, {why, "it has failed at its sender: " + make_error_code(why).message()});
  on(piece_landed{payload.id});
}

void rendezvous_receiver::conclude(operation& op) {
  if (link_ != nullptr)
    protocols::count(fetched_, link_->plan.rails, bytes_to_fetch(op));
  finish(known_, op);
}

void rendezvous_receiver::on(fence_received /*fence*/) {
  fenced_ = true;
  answer_if_idle();
}

void rendezvous_receiver::on(flush /*request*/) {
  flushing_ = true;
  answer_if_idle();
}

void rendezvous_receiver::answer_if_idle() {
  if (!fetches_.empty() || copies_ != 0)
    return;
  if (std::exchange(fenced_, false))
    tell(to_.small, send_control{{protocols::item_kind::fenced, 0}});
  if (std::exchange(flushing_, false))
    tell(to_.peer, flushed{});
}

void rendezvous_receiver::on(connected link) {
  link_ = link.link;
}

void rendezvous_receiver::on(stop_sending /*request*/) {
  stopped_ = true;
}

void rendezvous_receiver::on(peer_down link) {
  lost_ = std::move(link.why);
  const std::map<std::uint64_t, fetch> oldest_first{fetches_.begin(), fetches_.end()};
  fetches_.clear();
  for (const auto& [id, each] : oldest_first)
    fail_by_loss(known_, *each.op, *lost_);
}

void rendezvous_receiver::on(const report_waits& request) {
  for (const auto& [id, each] : fetches_)
    request.report->add(*each.op, "its payload is on the way");
}

void rendezvous_receiver::on(collect_counters request) {
  if (link_ == nullptr)
    return;
  for (const rail_route& rail : link_->rails)
    request.sheet->add(to_.id, rail.joint->name, protocol_kind::rendezvous,
                       {{}, fetched_.at(rail.index)});
}

} // namespace troupe::actors
