#include "actors/services/copy/planner.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/services/copy/copy_service.hpp"
#include "actors/services/copy/initiator.hpp"
#include "actors/services/copy/pipeline.hpp"
#include "actors/services/rma/target.hpp"
#include "actors/transport/node_actor.hpp"
#include "collectives/kernels.hpp"
#include "drivers/copies/memories.hpp"
#include "drivers/gpu/gpu.hpp"
#include "protocols/credit.hpp"
#include "protocols/sorted_keys.hpp"

namespace troupe::actors {

constexpr const char* overlap_cause = "finds that the source and the destination overlap";

void copy_planner::on(order_here order) {
  add_job({.terms = {.copy = std::move(order.call->order)}, .is_source = true}, known_.self,
          order.call);
}

void copy_planner::on(control_from<copies::order> order) {
  if (order.message.source() != known_.self || order.message.initiator != order.from)
    return transport_.break_link(order.from, "a copy was ordered from the wrong node");
  add_job({.terms = {.copy = std::move(order.message)}, .is_source = true}, order.from);
}

void copy_planner::on(control_from<copies::start> start) {
  if (start.message.copy.source() != start.from || start.message.copy.to.memory.node != known_.self)
    return transport_.break_link(start.from, "a copy was started at the wrong node");
  add_job({.terms = std::move(start.message)}, start.from);
}

void copy_planner::add_job(copy_job made, peer sender, const copy_operation* own) {
  const std::uint64_t id = made.order().id;
  const auto [entry, is_new] = jobs_.try_emplace(id, std::move(made));
  if (!is_new)
    return transport_.break_link(sender, "two copies have one number");
  copy_job& copy = entry->second;
  const copies::order& order = copy.order();
  if (state_ != state::open)
    return fail(copy, errc::peer_lost, "is closing its node");
  if (jobs_.size() > protocols::max_pending_sends)
    return fail(
        copy, errc::limit_exceeded,
        fmt::format("has {} unfinished copies, which is the limit", protocols::max_pending_sends));
  if (order.how && collectives::kernel_for(order.type, *order.how) == nullptr)
    return fail(copy, errc::invalid_argument, "has no such reduction");
  if (copy.is_source && order.from)
    borrow(copy, copy_side::from, own);
  if (order.to.memory.node == known_.self)
    borrow(copy, copy_side::to, own);
  advance(copy);
}

void copy_planner::borrow(copy_job& copy, copy_side side, const copy_operation* own) {
  const copies::end& end = copy.end_at(side);
  const loan_id loan{copy.order().id, side, end.secret};
  if (end.lent_by == copies::lender::initiator && own != nullptr)
    return accept(copy, {loan, own->own.at(static_cast<std::size_t>(side))});
  ++copy.borrowing;
  if (end.lent_by == copies::lender::initiator)
    tell(actors_.initiator, borrow_memory{loan, copy.order().source(), this});
  else if (end.lent_by == copies::lender::region)
    tell(actors_.regions, borrow_memory{loan, copy.order().initiator, this});
  else
    tell(transport_.node, borrow_memory{loan, copy.order().initiator, this});
}

void copy_planner::on(memory_lent memory) {
  copy_job& copy = jobs_.at(memory.loan.copy);
  --copy.borrowing;
  copy.order().due = std::min(copy.order().due, memory.due);
  if (memory.where)
    copy.end_at(memory.loan.side).memory = known_.memories->locate(*memory.where);
  accept(copy, std::move(memory));
  advance(copy);
}

void copy_planner::accept(copy_job& copy, memory_lent&& memory) {
  const auto* const behind = memory.where ? detail::backing_of(*memory.where) : nullptr;
  if (behind != nullptr && behind->gpu != nullptr)
    on(gpu_seen{behind->gpu});
  if (!copy.failure)
    copy.failure = copy.fault_in(memory, known_.self, gpus_.get());
  if (memory.where)
    copy.loans.at(static_cast<std::size_t>(memory.loan.side)) = std::move(memory);
}

void copy_planner::advance(copy_job& copy) {
  if (copy.failure)
    settle(copy);
  else if (copy.borrowing == 0)
    copy.is_source ? plan(copy) : follow_route(copy);
}

void copy_planner::plan(copy_job& copy) {
  copies::order& order = copy.order();
  const bool is_empty = order.to.form.bytes() == 0;
  equip();
  copy.awaits_paths = !router_.knows(order.to.memory) && !copy.has_asked;
  if (copy.awaits_paths) {
    copy.has_asked = router_.ask(copy.other());
    return copy.has_asked ? tell(actors_.service, control_to{copy.other(), copies::ask_paths{}})
                          : void();
  }
  if (is_empty && !order.only_plans)
    return settle(copy);
  if (const auto from = copy.memory_at(copy_side::from)) {
    copy.terms.file = file_of(*from, known_.host);
    if (!is_empty && copy.overlaps(*from, known_.host))
      return fail(copy, errc::invalid_argument, overlap_cause);
  }
  copy.terms.block = router_.may_share(order) ? copy.share(*gpus_) : std::nullopt;
  auto route = router_.choose(order, copy.terms.block.has_value());
  if (!route)
    return fail(copy, errc::no_route, why_no_route(order));
  copy.route = std::move(*route);
  if (order.only_plans)
    return settle(copy);
  std::vector<copies::memory_id> buffers = cut_route(copy.route, copy.terms);
  if (copy.route.hops.front().transfer == copies::transfer_kind::ipc)
    return on(leg_started{order.id});
  copy.terms.block.reset();
  run_leg(copy, copy.memory_at(copy_side::from), std::move(buffers));
}

void copy_planner::on(control_from<copies::ask_paths> question) {
  equip();
  tell(actors_.service, control_to{question.from, router_.paths_for(question.from)});
}

void copy_planner::on(control_from<copies::paths_told> paths) {
  if (!router_.learn(paths.from, std::move(paths.message)))
    return;
  std::vector<copy_job*> waiting;
  for (const std::uint64_t id : protocols::sorted_keys(jobs_))
    if (copy_job& copy = jobs_.at(id); copy.awaits_paths && copy.other() == paths.from)
      waiting.push_back(&copy);
  for (copy_job* const copy : waiting)
    plan(*copy);
}

void copy_planner::follow_route(copy_job& copy) {
  equip();
  if (copy.order().to.form.bytes() == 0 || !router_.can_follow(copy.terms))
    return fail(copy, errc::no_route, "has other memory there than the key says");
  if (copy.terms.file && copy.overlaps({nullptr, *copy.order().from->form.reach()}, known_.host))
    return fail(copy, errc::invalid_argument, overlap_cause);
  auto shared = copy.terms.block ? copy.open(*gpus_, mappings_) : std::nullopt;
  watch_mappings();
  if (copy.cannot_open)
    return fail(copy, errc::gpu_failed, "cannot open the source's device memory");
  run_leg(copy, std::move(shared), copy.terms.buffers);
}

void copy_planner::run_leg(copy_job& copy, std::optional<detail::placement> from,
                           std::vector<copies::memory_id> buffers) {
  copy.has_leg = true;
  tell(actors_.pipeline,
       start_leg{std::make_unique<leg>(leg{&copy.order(), std::move(from),
                                           copy.memory_at(copy_side::to), std::move(buffers),
                                           copy.other(), copy.terms.run, copy.terms.step, gpus_})});
}

/// The destination takes its buffers only once the source has its own; see the copy pipeline.
void copy_planner::on(leg_started started) {
  copy_job& copy = jobs_.at(started.id);
  if (!copy.is_source || copy.other() == known_.self)
    return;
  copy.must_halt = copy.awaits_landing = true;
  copies::start told = copy.terms;
  if (!told.block && !told.file)
    told.copy.from->form.indices = nullptr;
  tell(actors_.service, control_to{copy.other(), std::move(told)});
}

void copy_planner::on(leg_ended ended) {
  copy_job& copy = jobs_.at(ended.id);
  copy.has_leg = false;
  if (ended.failure)
    return fail(copy, std::move(*ended.failure));
  copy.is_whole = copy.is_whole || copy.order().to.memory.node == known_.self;
  settle(copy);
}

void copy_planner::on(control_from<copies::landed> answer) {
  const auto found = jobs_.find(answer.message.id);
  if (found == jobs_.end() || found->second.other() != answer.from ||
      !std::exchange(found->second.awaits_landing, false))
    return;
  copy_job& copy = found->second;
  if (answer.message.cannot_open && copy.terms.block && !copy.failure) {
    copy.must_halt = false;
    router_.stop_sharing(answer.from);
    return plan(copy);
  }
  copy.is_whole = !answer.message.failure;
  copy.is_whole ? settle(copy) : fail(copy, std::move(*answer.message.failure));
}

void copy_planner::on(control_from<copies::withdraw> request) {
  const auto found = jobs_.find(request.message.id);
  if (found != jobs_.end() && found->second.is_source &&
      found->second.order().initiator == request.from)
    fail(found->second, errc::cancelled);
}

void copy_planner::on(control_from<copies::halt> request) {
  transport_.discard(copies::piece_context(request.message.id));
  const auto found = jobs_.find(request.message.id);
  if (found != jobs_.end() && !found->second.is_source && found->second.other() == request.from)
    fail(found->second, errc::cancelled);
}

/// A destination that has opened the source's device memory may read that until it answers.
void copy_planner::on(stop_awaiting request) {
  if (const auto found = jobs_.find(request.id); found != jobs_.end()) {
    found->second.awaits_landing &= found->second.terms.block.has_value();
    fail(found->second, errc::cancelled);
  }
}

void copy_planner::on(const peer_silent& silent) {
  router_.forget(silent.id, silent.is_lost);
  mappings_.forget(silent.id);
  std::vector<copy_job*> cut_off;
  for (const std::uint64_t id : protocols::sorted_keys(jobs_))
    if (copy_job& copy = jobs_.at(id); copy.other() == silent.id && silent.id != known_.self)
      cut_off.push_back(&copy);
  for (copy_job* const copy : cut_off) {
    copy->must_halt = copy->awaits_landing = false;
    if (!copy->is_source)
      transport_.discard(copies::piece_context(copy->order().id));
    // The link's cause says more than the one that a hop has reported.
    if (copy->failure && copy->failure->code == errc::peer_lost && copy->failure->at == silent.id)
      copy->failure->cause = silent.cause;
    fail(*copy, {errc::peer_lost, silent.id, silent.cause});
  }
}

void copy_planner::fail(copy_job& copy, copies::wire_fault why) {
  if (!copy.failure) {
    copy.failure = std::move(why);
    if (copy.has_leg)
      tell(actors_.pipeline, stop_leg{copy.order().id});
  }
  settle(copy);
}

/// Ends the job once nothing uses its memory. A halt follows the last piece, so that the
/// destination can drop all the pieces that it has not received.
void copy_planner::settle(copy_job& copy) {
  if (copy.borrowing != 0 || copy.has_leg)
    return;
  const std::uint64_t id = copy.order().id;
  if (copy.is_whole)
    copy.failure.reset();
  if (copy.failure && std::exchange(copy.must_halt, false))
    tell(actors_.service, control_to{copy.other(), copies::halt{id}});
  if (copy.awaits_landing)
    return;
  copy.opened.reset();
  for (const std::optional<memory_lent>& each : copy.loans) {
    if (!each)
      continue;
    const return_memory back{each->loan, copy.is_whole && each->loan.side == copy_side::to};
    if (each->send != nullptr && copy.failure && copy.failure->code == errc::gpu_failed)
      note_fault(*each->send, {errc::gpu_failed, "a GPU has failed to move it"});
    if (each->send != nullptr)
      end_loan(known_, *each->send);
    else if (copy.end_at(each->loan.side).lent_by == copies::lender::region)
      tell(actors_.regions, back);
    else if (!copy.is_source)
      tell(actors_.initiator, back);
  }
  copies::ended answer{id, std::move(copy.failure), std::move(copy.route)};
  if (!copy.is_source)
    tell(actors_.service,
         control_to{copy.other(), copies::landed{id, std::move(answer.failure), copy.cannot_open}});
  else if (copy.order().initiator == known_.self)
    tell(actors_.initiator, control_from<copies::ended>{known_.self, std::move(answer)});
  else
    tell(actors_.service, control_to{copy.order().initiator, std::move(answer)});
  jobs_.erase(id);
  report_if_closed();
}

void copy_planner::on(gpu_seen seen) {
  if (gpus_ != nullptr)
    return;
  gpus_ = std::move(seen.gpus);
  router_.use_gpus(gpus_->space());
  equipped_with_.reset();
}

void copy_planner::watch_mappings() {
  const auto now = timers::clock::now();
  mappings_.forget_before(now - known_.settings.gpu_ipc_idle_time);
  if (!mappings_.empty() && !std::exchange(watches_mappings_, true))
    known_.progress.clocks().set(now + known_.settings.gpu_ipc_idle_time / 2, this);
}

void copy_planner::on(timeout /*mappings_idle*/) {
  watches_mappings_ = false;
  watch_mappings();
}

void copy_planner::equip() {
  if (std::exchange(equipped_with_, known_.drivers.size()) == known_.drivers.size())
    return;
  router_.equip({known_.self, known_.memories->numa_nodes(),
                 gpus_ != nullptr ? gpus_->devices() : 0, known_.shares_heap,
                 std::ranges::any_of(
                     known_.drivers,
                     [](const driver_entry& each) { return each.can.supports_send_prefetch; }),
                 known_.memcpy_bandwidth});
}

void copy_planner::on(peer_up link) {
  const rail_route& first = link.link->rails.front();
  copies::link_figures figures{first.joint->traits.latency, 0, first.joint->traits.host_only};
  capabilities all_can{.supports_cuda = true, .supports_hip = true};
  for (const rail_route& rail : link.link->rails) {
    if (!link.link->plan.rails[rail.index].carries_large)
      continue;
    figures.bandwidth += rail.joint->traits.bandwidth;
    all_can.supports_cuda &= rail.by->can.supports_cuda;
    all_can.supports_hip &= rail.by->can.supports_hip;
  }
  router_.add_link(first.to->id, figures, all_can);
}

void copy_planner::on(drain /*request*/) {
  state_ = state::closing;
  report_if_closed();
}

void copy_planner::report_if_closed() {
  if (state_ != state::closing || !jobs_.empty())
    return;
  state_ = state::closed;
  mappings_ = {};
  tell(actors_.service, drained{});
}

} // namespace troupe::actors
