#include "actors/services/copy/initiator.hpp"

#include <fmt/format.h>
#include <sodium.h>

#include "actors/services/copy/copy_service.hpp"
#include "actors/services/copy/planner.hpp"
#include "actors/transport/node_actor.hpp"

namespace troupe::actors {
namespace {

fault fault_of(const copies::wire_fault& why, const protocols::membership& members) {
  if (!members.contains(why.at))
    return {why.code, fmt::format("node {} {}", to_string(why.at), why.cause)};
  const int rank = members.rank_of(why.at);
  return {why.code, fmt::format("rank {} {}", rank, why.cause), rank};
}

copy_plan in_public_terms(const copies::plan& route, const protocols::membership& members) {
  const auto name = [&](const copies::memory_id& id) {
    return memory_name{members.contains(id.node) ? members.rank_of(id.node) : -1, id.kind,
                       id.index};
  };
  const auto time = [](double nanoseconds) {
    return std::chrono::nanoseconds{static_cast<std::int64_t>(std::min(nanoseconds, 1e18))};
  };
  copy_plan made{{}, time(route.cost), route.buffer_bytes};
  made.hops.reserve(route.hops.size());
  for (const copies::hop& each : route.hops)
    made.hops.push_back({name_of(each.channel), name_of(each.transfer),
                         each.from ? std::optional{name(*each.from)} : std::nullopt, name(each.to),
                         each.fragments, time(each.latency + each.busy)});
  return made;
}

} // namespace

std::string copy_operation::describe() const {
  return bytes == 0 ? "copy" : fmt::format("copy of {} bytes", bytes);
}

copy_initiator::copy_initiator(caf::actor_config& config, const service_context& transport,
                               const copy_actors* actors)
    : service_actor{config, transport}, actors_{*actors} {
  ::randombytes_buf(&last_id_, sizeof last_id_);
}

void copy_initiator::on(start_operation copy) {
  auto& op = static_cast<copy_operation&>(*copy.op);
  if (is_closing_)
    return conclude(op, node_closed());
  copies::order& order = op.order;
  op.id = order.id = ++last_id_;
  order.initiator = known_.self;
  const peer source = order.source();
  entries_.emplace(order.id, entry{&op, source, order.to.lent_by == copies::lender::initiator});
  if (source == known_.self)
    return tell(actors_.planner, order_here{&op});
  if (const auto* const behind = detail::backing_of(op.own[1]);
      behind != nullptr && behind->gpu != nullptr)
    tell(actors_.planner, gpu_seen{behind->gpu});
  tell(actors_.service, say{source, std::move(order)});
}

void copy_initiator::on(cancel request) {
  const auto found = entries_.find(static_cast<copy_operation*>(request.op)->id);
  if (found != entries_.end() && found->second.op == request.op && !found->second.withdrawn) {
    found->second.withdrawn = request.why;
    tell(actors_.service, say{found->second.source, copies::withdraw{found->first}});
  }
  release(*request.op);
}

void copy_initiator::on(borrow_memory request) {
  const auto found = entries_.find(request.loan.copy);
  memory_lent answer{request.loan};
  if (found != entries_.end() && request.loan.side == copy_side::to &&
      found->second.owns_destination && !found->second.is_answered &&
      found->second.source == request.asker) {
    found->second.is_lent = true;
    answer.where = found->second.op->own.back();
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

void copy_initiator::on(heard<copies::ended>&& answer) {
  const auto found = entries_.find(answer.word.id);
  if (found == entries_.end() || found->second.source != answer.from ||
      std::exchange(found->second.is_answered, true))
    return;
  const copy_operation& op = *found->second.op;
  found->second.failure = std::move(answer.word.failure);
  if (op.answer != nullptr)
    *op.answer = in_public_terms(answer.word.route, op.group->members);
  settle(answer.word.id);
}

void copy_initiator::on(const peer_silent& silent) {
  std::vector<std::uint64_t> orphans;
  for (auto& [id, copy] : entries_) {
    if (copy.source == silent.id && !std::exchange(copy.is_answered, true)) {
      copy.failure = {errc::peer_lost, silent.id, silent.cause};
      orphans.push_back(id);
    }
  }
  for (const std::uint64_t id : orphans)
    settle(id);
}

void copy_initiator::settle(std::uint64_t id) {
  const auto found = entries_.find(id);
  if (!found->second.is_answered || found->second.is_lent)
    return;
  const entry copy = std::move(entries_.extract(found).mapped());
  if (!copy.failure || copy.is_whole)
    conclude(*copy.op, std::nullopt);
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
  for (const auto& [id, each] : entries_)
    if (!each.op->stages)
      request.report->add(*each.op, "its source is at " + known_.partitions.name_of(each.source));
}

} // namespace troupe::actors
