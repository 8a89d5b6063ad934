#include "actors/services/copy/initiator.hpp"

#include <fmt/format.h>
#include <sodium.h>

#include "actors/services/copy/copy_service.hpp"
#include "actors/services/copy/planner.hpp"
#include "actors/transport/node_actor.hpp"
#include "protocols/copies/router.hpp"

namespace troupe::actors {
namespace {

fault fault_of(const copies::wire_fault& why, const protocols::membership& members) {
  if (!members.contains(why.at))
    return {why.code, fmt::format("node {} {}", to_string(why.at), why.cause)};
  const int rank = members.rank_of(why.at);
  return {why.code, fmt::format("rank {} {}", rank, why.cause), rank};
}

/// Each initiator's ids start at random, so that the ids of two initiators do not meet.
std::uint64_t random_copy_id() {
  std::uint64_t id = 0;
  ::randombytes_buf(&id, sizeof id);
  return id;
}

} // namespace

std::string copy_operation::describe() const {
  return bytes == 0 ? "copy" : fmt::format("copy of {} bytes", bytes);
}

copy_initiator::copy_initiator(caf::actor_config& config, const service_context& transport,
                               const copy_actors* actors)
    : service_actor{config, transport}, actors_{*actors}, entries_{random_copy_id()} {}

void copy_initiator::on(start_operation copy) {
  auto& op = static_cast<copy_operation&>(*copy.op);
  if (is_closing_)
    return conclude(op, node_closed());
  copies::order& order = op.order;
  order.initiator = known_.self;
  order.due = op.extras().due;
  const peer source = order.source();
  op.id = order.id = entries_.add({&op, source, order.to.lent_by == copies::lender::initiator});
  if (source == known_.self)
    return tell(actors_.planner, order_here{&op});
  if (const auto* const behind = detail::backing_of(op.own[1]);
      behind != nullptr && behind->gpu != nullptr)
    tell(actors_.planner, gpu_seen{behind->gpu});
  tell(actors_.service, control_to{source, std::move(order)});
}

void copy_initiator::on(cancel request) {
  const std::uint64_t id = static_cast<copy_operation*>(request.op)->id;
  if (entry* const copy = entries_.find(id);
      copy != nullptr && copy->op == request.op && !copy->withdrawn) {
    copy->withdrawn = request.why;
    tell(actors_.service, control_to{copy->source, copies::withdraw{id}});
  }
  if (request.why == errc::timed_out)
    known_.progress.clocks().set(timers::clock::now() + answer_time, this, id);
  release(*request.op);
}

/// The copy now ends as soon as this node's planner has let go of the caller's memory.
void copy_initiator::on(timeout overdue) {
  entry* const copy = entries_.find(overdue.cookie);
  if (copy == nullptr)
    return;
  known_.progress.note_work();
  copy->is_overdue = true;
  tell(actors_.planner, stop_awaiting{overdue.cookie});
  if (copy->source != known_.self && !std::exchange(copy->is_answered, true)) {
    copy->failure = {errc::cancelled};
    settle(overdue.cookie);
  }
}

void copy_initiator::on(borrow_memory request) {
  entry* const copy = entries_.find(request.loan.copy);
  memory_lent answer{request.loan};
  if (copy != nullptr && request.loan.side == copy_side::to && copy->owns_destination &&
      !copy->is_answered && copy->source == request.asker) {
    copy->is_lent = true;
    answer.where = copy->op->own.back();
    answer.due = copy->op->extras().due;
  }
  request.borrower.send(std::move(answer));
}

void copy_initiator::on(return_memory memory) {
  entry& copy = entries_.at(memory.loan.copy);
  copy.is_lent = false;
  if (memory.is_written)
    copy.is_whole = copy.is_answered = true;
  settle(memory.loan.copy);
}

void copy_initiator::on(control_from<copies::ended>&& answer) {
  entry* const copy = entries_.find(answer.message.id);
  if (copy == nullptr || copy->source != answer.from || std::exchange(copy->is_answered, true))
    return;
  const copy_operation& op = *copy->op;
  copy->failure = std::move(answer.message.failure);
  if (op.answer != nullptr)
    *op.answer = in_public_terms(answer.message.route, op.group->members);
  settle(answer.message.id);
}

void copy_initiator::on(const peer_silent& silent) {
  entries_.for_each([&](std::uint64_t id, entry& copy) {
    if (copy.source != silent.id || std::exchange(copy.is_answered, true))
      return;
    copy.failure = {errc::peer_lost, silent.id, silent.cause};
    settle(id);
  });
}

void copy_initiator::settle(std::uint64_t id) {
  if (const entry& copy = entries_.at(id); !copy.is_answered || copy.is_lent)
    return;
  const entry copy = entries_.take(id);
  if (!copy.failure || copy.is_whole)
    conclude(*copy.op, std::nullopt);
  else if (copy.failure->code == errc::cancelled && copy.is_overdue)
    conclude(
        *copy.op,
        fault{errc::timed_out,
              copy.owns_destination
                  ? "its deadline passed, and its source does not answer"
                  : "its deadline passed, and an end does not answer; it may still take effect"});
  else if (copy.failure->code == errc::cancelled)
    conclude(*copy.op, cancellation(copy.withdrawn.value_or(errc::cancelled)));
  else
    conclude(*copy.op, fault_of(*copy.failure, copy.op->stages ? protocols::membership{}
                                                               : copy.op->group->members));
  if (is_closing_ && entries_.empty())
    tell(actors_.planner, drain{});
}

void copy_initiator::on(drain request) {
  is_closing_ = true;
  if (entries_.empty())
    tell(actors_.planner, request);
}

void copy_initiator::conclude(copy_operation& op, std::optional<fault> why) {
  if (!op.stages)
    return why ? fail(known_, op, std::move(*why)) : finish(known_, op);
  op.stages->failure = std::move(why);
  tell(transport_.node, std::move(*op.stages));
  release(op);
}

void copy_initiator::on(const report_waits& request) {
  entries_.for_each([&](std::uint64_t /*id*/, const entry& each) {
    if (!each.op->stages)
      request.report->add(*each.op, "its source is at " + known_.partitions.name_of(each.source));
  });
}

} // namespace troupe::actors
