#include "actors/transport/rendezvous_sender.hpp"

#include <fmt/format.h>

#include "actors/runtime/operation_pool.hpp"
#include "actors/transport/completion.hpp"
#include "actors/transport/driver_actor.hpp"
#include "actors/transport/large_track.hpp"
#include "actors/transport/small_track.hpp"
#include "actors/transport/staging.hpp"
#include "protocols/cost_model.hpp"
#include "protocols/device_memory.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {

void rendezvous_sender::prepare_rts(operation& op) {
  if (!may_expose(known_, op)) [[unlikely]] {
    op.stage = operation::phase::exposed;
    return;
  }
  const protocols::shares shares = protocols::split(link_->plan.rails, op.where.size);
  operation::extra_fields& more = op.edit_extras();
  if (detail::is_one_block(op.where))
    more.announced.writable |= protocols::rts::one_block;
  for (const rail_route& rail : link_->rails) {
    if (shares.at(rail.index) != 0 && !protocols::addressable(rail.by->can, op.where))
      more.announced.writable |= protocols::rts::staged;
    if (shares.at(rail.index) == 0 || !protocols::writable_in_place(rail.by->can, op.where))
      continue;
    const auto ways = protocols::allowed_ways(rail.joint->traits, known_.settings.rdv_protocol);
    more.announced.writable |= static_cast<std::uint32_t>(ways.write) << rail.index;
    if (ways.read && protocols::one_span(rail.by->can, op.where)) {
      ++more.exposing;
      tell(rail.by->actor, expose_payload{to_.link, &op});
    }
  }
  op.stage = more.exposing != 0 ? operation::phase::exposing : operation::phase::exposed;
}

std::byte* rendezvous_sender::write_rts(std::byte* out, operation& op) {
  op.stage = operation::phase::announced;
  // Its device may fail, or its caller may be told that it has timed out.
  if ((op.extras().announced.writable & protocols::rts::staged) != 0 ||
      (op.extras().due != std::chrono::steady_clock::time_point::max() && !op.extras().is_exposed &&
       op.is_tagged_send())) [[unlikely]]
    op.edit_extras().announced.writable |= protocols::rts::has_outcome;
  protocols::rts offer = op.extras().announced;
  offer.id = announced.add(op, op.where.size, offer.writable);
  offer.bytes = op.where.size;
  for (const rail_route& rail : link_->rails)
    if (((offer.writable & ~offer.readable) >> rail.index & 1U) != 0 &&
        rail.by->can.supports_send_prefetch && !detail::is_on_gpu(op.where))
      to_prefetch_.emplace_back(rail.by, op.where.block_at(0));
  return protocols::write_item(out, protocols::item_kind::rts, op.context, op.tag, offer,
                               offer.wire_bytes());
}

void rendezvous_sender::prefetch() {
  for (const auto& [driver, payload] : to_prefetch_)
    tell(driver->actor, prefetch_payload{payload});
  to_prefetch_.clear();
}

void rendezvous_sender::deregister(operation& op) {
  if (!out_.is_open())
    return;
  for (const rail_route& rail : link_->rails)
    if ((op.extras().announced.readable >> rail.index & 1U) != 0)
      tell(rail.by->actor, deregister_memory{to_.link, op.extras().announced.keys.at(rail.index)});
}

bool rendezvous_sender::accept(const protocols::item& item) {
  const protocols::control_item answer{item.header.kind, item.header.context_or_id,
                                       item.header.tag_or_value};
  if (answer.kind == protocols::item_kind::given_up) {
    if (protocols::queued* const send = announced.find(answer.id))
      note_fault(operation_of(*send),
                 {protocols::errc_from(answer.value),
                  "the deadline of its receive passed while this rank did not answer"});
    return true;
  }
  if (answer.kind != protocols::item_kind::cts)
    return conclude(announced.settle(answer));
  const auto piece = protocols::read_body<protocols::cts>(item.body);
  protocols::queued* const send = announced.accept_cts(answer, piece);
  if (send == nullptr || piece.rail >= link_->rails.size())
    return false;
  operation_of(*send).stage = operation::phase::matched;
  tell(link_->rails[piece.rail].large, serve_piece{&operation_of(*send), answer.id, piece});
  return true;
}

/// Lends an announced send to the planned copy by which its receiver fetches the payload.
void rendezvous_sender::on(borrow_memory request) const {
  memory_lent answer{request.loan};
  protocols::queued* const send = announced.find(request.loan.secret);
  if (send != nullptr && !operation_of(*send).extras().is_lent &&
      request.loan.side == copy_side::from) {
    answer.send = &operation_of(*send);
    answer.where = answer.send->where;
    answer.send->edit_extras().is_exposed = true;
    start_loan(*answer.send);
  }
  request.borrower.send(std::move(answer));
}

/// Returns whether there is a decision.
bool rendezvous_sender::conclude(
    const std::optional<protocols::announced_sends::decision>& decision) {
  using action = protocols::announced_sends::decision::action;
  if (!decision)
    return false;
  operation& op = operation_of(*decision->send);
  op.stage = operation::phase::matched;
  if (decision->what == action::wait)
    return true;
  deregister(op);
  if (decision->what == action::succeed) {
    protocols::count(served, link_->plan.rails, op.where.size);
    if (has_outcome(op)) [[unlikely]] {
      note_device_failure(op);
      to_.small->on(send_control{
          {protocols::item_kind::outcome, op.order,
           op.failure() != nullptr ? static_cast<std::uint64_t>(op.failure()->code) : 0}});
    }
    finish(known_, op);
  } else if (decision->what == action::cancel) {
    fail(known_, op, cancellation(op.extras().cancelled.value_or(errc::cancelled)));
  } else if (decision->why == errc::revoked || decision->why == errc::peer_lost) {
    fail(known_, op, cancellation(decision->why));
  } else if (decision->why != errc::closed) {
    fail(known_, op,
         {decision->why, fmt::format("{} has not received it: {}", name_of_peer(known_, op),
                                     make_error_code(decision->why).message())});
  } else if (to_.id == known_.self) {
    fail(known_, op, node_closed());
  } else {
    fail(known_, op,
         {errc::peer_lost,
          fmt::format("{} has closed its node without receiving it", name_of_peer(known_, op))});
  }
  to_.small->resume_flush();
  return true;
}

} // namespace troupe::actors
