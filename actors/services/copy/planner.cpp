// What a copy planner does at either end of a copy.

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
#include "drivers/copies/open_file.hpp"
#include "drivers/gpu/gpu.hpp"
#include "protocols/copies/footprint.hpp"
#include "protocols/credit.hpp"

namespace troupe::actors {
namespace {

bool is_aligned(const copies::pattern& form, std::uintptr_t base) {
  return (base + form.offset) % form.element == 0 &&
         std::ranges::all_of(form.dimensions, [&](const dimension& each) {
           return each.stride % form.element == 0;
         });
}

} // namespace

copies::query query_of(const copies::order& copy, bool shareable) {
  return {copy.from ? std::optional{copy.from->memory} : std::nullopt,
          copy.to.memory,
          copy.to.form.bytes(),
          copy.from ? copies::fragments_of(copy.from->form) : copies::fragment_counts{},
          copies::fragments_of(copy.to.form),
          copy.how.has_value(),
          copy.to.has_objects,
          shareable,
          static_cast<bool>(copy.on_stream)};
}

std::optional<detail::placement> copy_planner::job::memory_at(copy_side side) const {
  const auto& loan = loans.at(static_cast<std::size_t>(side));
  return loan ? loan->where : std::nullopt;
}

copy_planner::job* copy_planner::make_job(std::uint64_t id, peer sender) {
  const auto [entry, is_new] = jobs_.try_emplace(id);
  if (!is_new)
    transport_.break_link(sender, "two copies have one number");
  return is_new ? &entry->second : nullptr;
}

void copy_planner::take_on(job& copy, const copy_operation* own) {
  const copies::order& order = copy.order();
  if (state_ != state::open)
    return fail(copy, here(errc::peer_lost, "is closing its node"));
  if (jobs_.size() > protocols::max_pending_sends)
    return fail(
        copy, here(errc::limit_exceeded, fmt::format("has {} unfinished copies, which is the limit",
                                                     protocols::max_pending_sends)));
  if (order.how && collectives::kernel_for(order.type, *order.how) == nullptr)
    return fail(copy, here(errc::invalid_argument, "has no such reduction"));
  if (copy.is_source && order.from)
    borrow(copy, copy_side::from, own);
  if (order.to.memory.node == known_.self)
    borrow(copy, copy_side::to, own);
  go_on(copy);
}

void copy_planner::borrow(job& copy, copy_side side, const copy_operation* own) {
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
  job& copy = jobs_.at(memory.loan.copy);
  --copy.borrowing;
  if (memory.where)
    copy.end_at(memory.loan.side).memory = known_.memories->locate(*memory.where);
  accept(copy, std::move(memory));
  go_on(copy);
}

void copy_planner::accept(job& copy, memory_lent&& memory) {
  const auto* const behind = memory.where ? detail::backing_of(*memory.where) : nullptr;
  if (behind != nullptr && behind->gpu != nullptr)
    on(gpu_seen{behind->gpu});
  if (!copy.failure)
    copy.failure = fault_in(copy, memory);
  if (memory.where)
    copy.loans.at(static_cast<std::size_t>(memory.loan.side)) = std::move(memory);
}

void copy_planner::go_on(job& copy) {
  if (copy.failure)
    settle(copy);
  else if (copy.borrowing == 0)
    copy.is_source ? plan(copy) : take_in(copy);
}

/// The copy initiator has checked what a key says, which may have been changed.
std::optional<copies::wire_fault> copy_planner::fault_in(job& copy,
                                                         const memory_lent& memory) const {
  if (!memory.where)
    return here(errc::invalid_key,
                "has no region with that key on this lane; it is wrong, or has been released");
  const copies::end& end = copy.end_at(memory.loan.side);
  const detail::placement& where = *memory.where;
  const detail::backing* const behind = detail::backing_of(where);
  const bool has_objects = behind != nullptr && behind->objects;
  if (!memory.is_permitted)
    return here(errc::not_permitted, "has a region whose rights do not allow it");
  if (!detail::is_one_block(where))
    return here(
        errc::invalid_argument,
        "has a region that is not one block; expose all of the memory, and stride the view");
  if (*end.form.reach() > where.size)
    return here(errc::out_of_bounds, fmt::format("has {} bytes there, but the view reaches {}",
                                                 where.size, *end.form.reach()));
  if (has_objects != end.has_objects ||
      (has_objects &&
       (behind->objects->object_size != end.form.element || !is_aligned(end.form, 0))))
    return here(errc::mismatch, "has a region of another type than the view's");
  if (copy.order().how && !is_aligned(end.form, reinterpret_cast<std::uintptr_t>(where.base)))
    return here(errc::misaligned, "has elements there that are not aligned, as a reduction needs");
  if (behind != nullptr && behind->gpu != nullptr && behind->gpu != gpus_)
    return here(errc::gpu_failed, "has the memory of two GPU runtimes on one lane");
  return std::nullopt;
}

std::optional<copies::file_identity> copy_planner::file_of(const detail::placement& memory) const {
  const detail::backing* const behind = detail::backing_of(memory);
  if (behind == nullptr || behind->file == nullptr)
    return std::nullopt;
  return copies::file_identity{known_.host, behind->file->identity.first,
                               behind->file->identity.second};
}

/// `from` is this node's memory, or a file of this host.
bool copy_planner::fail_if_overlapping(job& copy, const detail::placement& from) {
  const auto to = copy.memory_at(copy_side::to);
  if (!to || copy.terms.file != file_of(*to))
    return false;
  const auto shift =
      reinterpret_cast<std::intptr_t>(from.base) - reinterpret_cast<std::intptr_t>(to->base);
  if (std::cmp_greater_equal(shift, to->size) || std::cmp_greater_equal(-shift, from.size))
    return false;
  if (const copies::footprint written{copy.order().to.form};
      written.is_nested() && !written.meets(copy.order().from->form, shift))
    return false;
  fail(copy, here(errc::invalid_argument, "finds that the source and the destination overlap"));
  return true;
}

void copy_planner::on(gpu_seen seen) {
  if (gpus_ != nullptr)
    return;
  gpus_ = std::move(seen.gpus);
  equipped_with_.reset();
}

void copy_planner::equip() {
  if (std::exchange(equipped_with_, known_.drivers.size()) == known_.drivers.size())
    return;
  atlas_.equip({known_.self, known_.memories->numa_nodes(), gpus_ != nullptr ? gpus_->devices() : 0,
                known_.shares_heap,
                std::ranges::any_of(
                    known_.drivers,
                    [](const driver_entry& each) { return each.can.supports_send_prefetch; }),
                known_.memcpy_bandwidth});
}

void copy_planner::on(peer_up link) {
  const rail_route& first = link.link->rails.front();
  link_entry made{{first.joint->traits.latency, 0, first.joint->traits.host_only},
                  {.supports_cuda = true, .supports_hip = true}};
  for (const rail_route& rail : link.link->rails) {
    if (!link.link->plan.rails[rail.index].carries_large)
      continue;
    made.figures.bandwidth += rail.joint->traits.bandwidth;
    made.all_can.supports_cuda &= rail.by->can.supports_cuda;
    made.all_can.supports_hip &= rail.by->can.supports_hip;
  }
  links_[first.to->id] = made;
}

bool copy_planner::takes_gpu(peer id) const {
  const auto link = links_.find(id);
  return gpus_ != nullptr && link != links_.end() &&
         (gpus_->space() == address_space::cuda ? link->second.all_can.supports_cuda
                                                : link->second.all_can.supports_hip);
}

void copy_planner::run_leg(job& copy, std::optional<detail::placement> from,
                           std::vector<copies::memory_id> buffers) {
  copy.has_leg = true;
  tell(actors_.pipeline,
       start_leg{std::make_unique<leg>(leg{&copy.order(), std::move(from),
                                           copy.memory_at(copy_side::to), std::move(buffers),
                                           copy.other(), copy.terms.run, copy.terms.step, gpus_})});
}

void copy_planner::on(leg_ended ended) {
  job& copy = jobs_.at(ended.id);
  copy.has_leg = false;
  if (ended.failure)
    return fail(copy, std::move(*ended.failure));
  copy.is_whole = copy.is_whole || copy.order().to.memory.node == known_.self;
  settle(copy);
}

void copy_planner::on(const peer_silent& silent) {
  atlas_.forget(silent.id);
  if (silent.is_lost)
    links_.erase(silent.id);
  asked_.erase(silent.id);
  std::vector<job*> cut_off;
  for (auto& [id, copy] : jobs_)
    if (copy.other() == silent.id && silent.id != known_.self)
      cut_off.push_back(&copy);
  for (job* const copy : cut_off) {
    copy->must_halt = copy->awaits_landing = false;
    if (!copy->is_source)
      transport_.discard(copies::piece_context(copy->order().id));
    // This says more than a hop could.
    if (copy->failure && copy->failure->code == errc::peer_lost && copy->failure->at == silent.id)
      copy->failure->cause = silent.cause;
    fail(*copy, {errc::peer_lost, silent.id, silent.cause});
  }
}

void copy_planner::fail(job& copy, copies::wire_fault why) {
  if (!copy.failure) {
    copy.failure = std::move(why);
    if (copy.has_leg)
      tell(actors_.pipeline, stop_leg{copy.order().id});
  }
  settle(copy);
}

/// The halt follows the last piece, so that the destination can drop all that it has not taken.
void copy_planner::settle(job& copy) {
  if (copy.borrowing != 0 || copy.has_leg)
    return;
  const std::uint64_t id = copy.order().id;
  if (copy.is_whole)
    copy.failure.reset();
  if (copy.failure && std::exchange(copy.must_halt, false))
    tell(actors_.service, say{copy.other(), copies::halt{id}});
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
         say{copy.other(), copies::landed{id, std::move(answer.failure), copy.cannot_open}});
  else if (copy.order().initiator == known_.self)
    tell(actors_.initiator, heard<copies::ended>{known_.self, std::move(answer)});
  else
    tell(actors_.service, say{copy.order().initiator, std::move(answer)});
  jobs_.erase(id);
  report_if_closed();
}

void copy_planner::on(drain /*request*/) {
  state_ = state::closing;
  report_if_closed();
}

void copy_planner::report_if_closed() {
  if (state_ != state::closing || !jobs_.empty())
    return;
  state_ = state::closed;
  tell(actors_.service, drained{});
}

} // namespace troupe::actors
