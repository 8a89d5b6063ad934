#include "actors/services/collective/schedule_actor.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "actors/services/collective/scheduler.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/node_actor.hpp"
#include "actors/transport/small_track.hpp"
#include "collectives/float_modes.hpp"
#include "collectives/signature.hpp"
#include "protocols/copy.hpp"

namespace troupe::actors {
namespace {

using collectives::extent;
using collectives::slot;
using collectives::step;

/// Where `part` starts in `whole`, if it lies there.
std::optional<std::uint64_t> offset_in(const std::byte* whole, std::uint64_t whole_bytes,
                                       const std::byte* part, std::uint64_t part_bytes) {
  const auto offset =
      reinterpret_cast<std::uintptr_t>(part) - reinterpret_cast<std::uintptr_t>(whole);
  return part_bytes != 0 && offset < whole_bytes && part_bytes <= whole_bytes - offset
             ? std::optional{offset}
             : std::nullopt;
}

/// In place, both are bytes of one buffer, so that the steps that use them keep their order.
std::pair<extent, extent> extents_of(const collective_call& call) {
  extent in{slot::input, 0, call.input_bytes};
  extent out{slot::output, 0, call.output_bytes};
  if (const auto offset = offset_in(call.output, out.bytes, call.input, in.bytes))
    in = out.part(*offset, in.bytes);
  else if (const auto other = offset_in(call.input, in.bytes, call.output, out.bytes))
    out = in.part(*other, out.bytes);
  return {in, out};
}

} // namespace

const collectives::algorithm& algorithm_for(const protocols::signature& sign,
                                            const collectives::task& job) {
  if (sign.algorithm != 0)
    if (const auto& forced = *collectives::algorithms()[sign.algorithm - 1]; forced.cost(job))
      return forced;
  // In any other tree, a rank would wait for those below it.
  return sign.kind == collective_kind::waitall ? collectives::flat : collectives::choose(job);
}

void schedule_actor::on(start_schedule start) {
  op_ = start.op;
  const protocols::collective_header said{.sign = op_->call.sign, .rank = op_->group->rank};
  head_ = {
      op_->call.stream,
      op_->call.sequence,
      {static_cast<std::uint64_t>(transport_.id), std::bit_cast<decltype(head_.body.bytes)>(said)}};
  stopped_ = false;
  if (!given_up_.empty()) [[unlikely]]
    given_up_.clear();
  try {
    prepare(start.places);
    run_.start(plan_);
  } catch (const drivers::gpu_failure& failure) {
    fail_with(staging_failure(failure.what()));
  } catch (const std::exception&) {
    planned_.reset();
    running_.clear();
    fail_with({errc::out_of_memory, "there is no memory for its intermediate results"});
  }
  advance();
}

bool schedule_actor::has_planned(const purpose& wanted) const {
  return planned_ == wanted &&
         std::ranges::equal(planned_input_offsets_, op_->call.input_offsets) &&
         std::ranges::equal(planned_output_offsets_, op_->call.output_offsets);
}

void schedule_actor::prepare(const collectives::rank_layout* places) {
  const auto [in, out] = extents_of(op_->call);
  const collective_extras* const more = op_->details.get();
  const auto inputs = op_->call.input_offsets;
  const auto outputs = op_->call.output_offsets;
  const protocols::signature& sign = op_->call.sign;
  if (const purpose wanted{op_->group->context, sign, in, out}; !has_planned(wanted)) {
    // If planning throws, `stop` must not find the ranks of another group here.
    plan_.steps.clear();
    const collectives::default_float_modes for_the_costs;
    collectives::task job = collectives::task_of(
        sign, places != nullptr ? places->everyone()
                                : collectives::team{op_->group->members.size, op_->group->rank});
    job.in = in;
    job.out = out;
    if (!inputs.empty() || !outputs.empty()) {
      job.blocks = collectives::partition{inputs.empty() ? outputs : inputs};
      job.out_blocks = collectives::partition{outputs};
    }
    plan_ = collectives::make_schedule(algorithm_for(sign, job), job);
    running_.assign(plan_.steps.size(), nullptr);
    routes_.assign(plan_.steps.size(), nullptr);
    planned_input_offsets_.assign(inputs.begin(), inputs.end());
    planned_output_offsets_.assign(outputs.begin(), outputs.end());
    planned_ = wanted;
  }
  if (const auto& listed = op_->group->members.listed;
      routed_.owner_before(listed) || listed.owner_before(routed_)) {
    std::ranges::fill(routes_, nullptr);
    routed_ = listed;
  }
  if (more != nullptr && more->on_device) [[unlikely]]
    device_ = std::make_unique<device_steps>(*more->on_device, plan_.scratch_bytes);
  else if (scratch_.size() < plan_.scratch_bytes)
    scratch_ = buffer{plan_.scratch_bytes};
}

/// Starts every step that is ready, and ends the call if that leaves nothing to wait for.
void schedule_actor::advance() {
  while (!stopped_ && run_.has_ready()) {
    const std::uint32_t index = run_.take();
    if (device_ != nullptr) [[unlikely]] {
      start_on_device(index);
    } else if (!plan_.steps[index].is_transfer()) {
      compute(plan_.steps[index]);
      run_.finish(index);
    } else if (send_at_once(index)) {
      run_.finish(index);
    } else {
      const std::span<std::byte> memory = transferred_by(plan_.steps[index]);
      post(index, {memory.data(), memory.size()});
    }
  }
  if (unfinished_ != 0)
    return;
  if (constexpr std::size_t kept_bytes = 4 << 20; scratch_.size() > kept_bytes)
    scratch_ = {};
  device_ = nullptr;
  tell(scheduler_, call_ended{std::exchange(op_, nullptr)});
}

void schedule_actor::compute(const step& next) {
  if (next.what == step::action::copy)
    protocols::copy_bytes(memory_of(next.to), memory_of(next.left), next.to.bytes);
  else if (!op_->call.combine(memory_of(next.to), memory_of(next.left), memory_of(next.right),
                              next.to.bytes))
    fail_with({errc::invalid_argument, op_->details->thrown});
}

bool schedule_actor::send_at_once(std::uint32_t index) {
  const step& next = plan_.steps[index];
  return next.what == step::action::send && routes_[index] != nullptr &&
         lane::ask(*routes_[index]->small,
                   send_headed{&head_,
                               {protocols::context_of(op_->call.fingerprint),
                                next.label,
                                {memory_of(next.left), next.left.bytes}}});
}

std::span<std::byte> schedule_actor::transferred_by(const step& transfer) {
  const extent& bytes = transfer.what == step::action::send ? transfer.left : transfer.to;
  return {memory_of(bytes), bytes.bytes};
}

template <class Start>
void schedule_actor::on_device(Start start) try {
  start();
} catch (const std::exception& failure) {
  fail_with(staging_failure(failure.what()));
}

void schedule_actor::await(drivers::gpu_task& task, std::uint32_t index) {
  ++unfinished_;
  tell(transport_.node, await_gpu{&task, this, index});
}

void schedule_actor::start_on_device(std::uint32_t index) {
  const step& next = plan_.steps[index];
  on_device([&] {
    if (!next.is_transfer())
      return await(
          device_->compute(index, {memory_of(next.to), next.to.bytes}, memory_of(next.left),
                           memory_of(next.right),
                           next.what == step::action::reduce ? &op_->call.combine : nullptr),
          index);
    const std::span<std::byte> memory = transferred_by(next);
    if (next.what == step::action::send && device_steps::is_staged(memory.size()))
      await(device_->download(index, memory), index);
    else
      post(index, device_->memory_for(index, memory));
  });
}

void schedule_actor::finish_transfer_on_device(std::uint32_t index) {
  const step& done = plan_.steps[index];
  if (done.what == step::action::receive && device_steps::is_staged(done.to.bytes) && !stopped_)
    return on_device([&] { await(device_->upload(index, transferred_by(done)), index); });
  device_->end(index);
  run_.finish(index);
}

void schedule_actor::on(gpu_finished task) {
  const auto index = static_cast<std::uint32_t>(task.cookie);
  const step& done = plan_.steps[index];
  known_.progress.note_demand();
  --unfinished_;
  if (task.failure)
    fail_with(std::move(*task.failure));
  if (done.what == step::action::send && !stopped_) {
    post(index, device_->memory_for(index, transferred_by(done)));
  } else {
    device_->end(index);
    run_.finish(index);
  }
  advance();
}

void schedule_actor::post(std::uint32_t index, const detail::placement& memory) {
  const step& next = plan_.steps[index];
  const bool sends = next.what == step::action::send;
  auto& made = make_operation<transfer>(op_->group,
                                        {sends ? operation::type::send : operation::type::receive,
                                         next.peer,
                                         next.label,
                                         {memory.base, memory.size}});
  if (memory.form != nullptr) [[unlikely]] {
    made.edit_extras();
    made.where = memory;
  }
  if (op_->group->lifetime != nullptr)
    made.edit_extras(); // So that its release lets go of the group.
  if (op_->extras().due != operation::time_point::max())
    made.edit_extras().due = op_->extras().due;
  made.priority = 0;
  made.context = protocols::context_of(op_->call.fingerprint);
  running_[index] = &made.report_to(this, index);
  ++unfinished_;
  made.framed = sends ? operation::framing::headed : operation::framing::message;
  made.ahead = &head_;
  made.via = routes_[index];
  if (made.via == nullptr)
    return transport_.start(made);
  made.link = made.via->link;
  sends ? tell(made.via->small, post_framed{&made}) : tell(transport_.matcher, post_receive{&made});
}

std::byte* schedule_actor::memory_of(const extent& bytes) {
  if (bytes.bytes == 0)
    return nullptr;
  if (bytes.in == slot::scratch)
    return (device_ != nullptr ? device_->scratch() : scratch_.data()) + bytes.offset;
  return (bytes.in == slot::input ? const_cast<std::byte*>(op_->call.input) : op_->call.output) +
         bytes.offset;
}

void schedule_actor::on(transfer_done step) {
  transfer& done = *step.op;
  const auto index = static_cast<std::uint32_t>(done.cookie);
  running_[index] = nullptr;
  routes_[index] = done.via;
  known_.progress.note_demand();
  --unfinished_;
  const fault* const why = done.failure();
  if (why != nullptr && why->code == errc::cancelled && given_up_.contains(done.rank))
    fail_with(given_up_.at(done.rank));
  else if (why != nullptr && why->code != errc::truncated)
    fail_with({why->code, why->cause, why->rank.value_or(done.rank)});
  else if (done.bytes != done.where.size)
    fail_with(
        {errc::mismatch,
         collectives::count_difference(done.rank, done.bytes, op_->group->rank, done.where.size),
         done.rank});
  else if (device_ != nullptr) [[unlikely]]
    finish_transfer_on_device(index);
  else
    run_.finish(index);
  release(done);
  advance();
}

void schedule_actor::fail_with(fault why) {
  if (!stopped_)
    tell(scheduler_, call_failed{op_, std::move(why)});
  stop();
}

void schedule_actor::stop() {
  if (std::exchange(stopped_, true))
    return;
  std::set<int> partners;
  for (const step& each : plan_.steps)
    if (each.is_transfer() && partners.insert(each.peer).second)
      tell(scheduler_, partner_stranded{op_->call.id(), each.peer});
  for (transfer* const each : running_)
    if (each != nullptr)
      transport_.cancel(*each);
}

void schedule_actor::on(stop_call request) {
  if (request.op == op_)
    stop();
  release(*request.op);
}

void schedule_actor::on(name_awaited request) {
  std::vector<int> ranks;
  for (std::size_t index = 0; request.op == op_ && index < running_.size(); ++index)
    if (running_[index] != nullptr)
      ranks.push_back(plan_.steps[index].peer);
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  for (const int rank : ranks)
    tell(scheduler_, call_stalled{op_->call.id(), rank});
  release(*request.op);
}

/// All that the rank has sent has matched by now, so only the other receives can be cancelled.
void schedule_actor::on(const give_up_on& request) {
  if (request.op == op_)
    given_up_.try_emplace(request.rank, request.why);
  for (std::size_t index = 0; request.op == op_ && index < running_.size(); ++index)
    if (const step& each = plan_.steps[index]; running_[index] != nullptr &&
                                               each.peer == request.rank &&
                                               each.what == step::action::receive)
      transport_.cancel(*running_[index]);
  release(*request.op);
}

} // namespace troupe::actors
