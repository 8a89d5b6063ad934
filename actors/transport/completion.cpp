#include "actors/transport/completion.hpp"

#include "actors/runtime/operation_pool.hpp"
#include "actors/transport/node_actor.hpp"
#include "actors/transport/staging.hpp"

namespace troupe::actors {
namespace {

void report_end(const environment& known, operation& op) noexcept {
  if (!op.has(follow_up::reply))
    return known.node.send(finished{&op});
  if (op.where.form != nullptr) [[unlikely]]
    note_device_failure(op);
  auto& made = static_cast<transfer&>(op);
  made.reply_to.send(transfer_done{&made});
}

} // namespace

void finish_with_follow_up(const environment& known, operation& op) noexcept {
  if (op.extras().is_lent) [[unlikely]] {
    op.edit_extras().is_lent = false;
  } else if (op.has(follow_up::resume)) {
    op.remove(follow_up::resume);
    static_cast<transfer&>(op).reply_to.send(transfer_done{&static_cast<transfer&>(op)});
  } else if (op.extras().is_abandoned || (op.group == nullptr && op.has(follow_up::release))) {
    release(op);
  } else {
    report_end(known, op);
  }
}

void start_loan(operation& send) noexcept {
  send.edit_extras().is_lent = true;
  send.add(follow_up::wake);
}

void end_loan(const environment& known, operation& send) noexcept {
  if (!std::exchange(send.edit_extras().is_lent, false))
    finish(known, send);
}

void abandon(const environment& known, operation& op, fault why) noexcept {
  note_fault(op, std::move(why));
  op.edit_extras().is_abandoned = true;
  report_end(known, *retain(op));
}

bool may_expose(const environment& known, operation& op) noexcept {
  using clock = std::chrono::steady_clock;
  operation::extra_fields& more = op.edit_extras();
  more.is_exposed = more.due == clock::time_point::max() || more.is_exposed ||
                    op.where.memory() != address_space::host ||
                    more.due - clock::now() > 2 * known.settings.failure_timeout;
  return more.is_exposed;
}

void note_fault(operation& op, fault why) noexcept {
  if (op.extras().is_abandoned)
    return;
  op.edit_extras().failure = std::make_unique<fault>(std::move(why));
}

void fail(const environment& known, operation& op, fault why) noexcept {
  note_fault(op, std::move(why));
  finish(known, op);
}

void fail_by_loss(const environment& known, operation& op, const protocols::loss& why) noexcept {
  fail(known, op, fault_of(known, op, why));
}

void reject(operation& op, fault why) noexcept {
  if (op.extras().on_gpu != nullptr)
    op.edit_extras().on_gpu = nullptr;
  note_fault(op, std::move(why));
  op.stage = operation::phase::finished;
  op.mark_done();
}

std::optional<loss_seen> loss_in(const operation& op) noexcept {
  const fault* const why = op.failure();
  if (why == nullptr || why->code != errc::peer_lost || why->blames_nobody)
    return std::nullopt;
  const int rank = why->rank.value_or(op.rank);
  if (!op.group->members.has_rank(rank))
    return std::nullopt;
  return loss_seen{op.group->members.peer_of(rank), op.group->context};
}

} // namespace troupe::actors
