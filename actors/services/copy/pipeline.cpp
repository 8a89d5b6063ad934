#include "actors/services/copy/pipeline.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/services/copy/channel.hpp"
#include "actors/services/copy/planner.hpp"
#include "actors/services/rma/operation.hpp"
#include "drivers/gpu/gpu.hpp"
#include "protocols/copies/footprint.hpp"
#include "protocols/quantities.hpp"

namespace troupe::actors {
namespace {

using drivers::hop_side;

std::uint64_t ring_size(const leg& plan) {
  return copies::ring_bytes(plan.order->to.form.bytes(), plan.order->to.has_objects);
}

/// The device that is to make a leg's pinned memory.
int device_of(const leg& plan) {
  for (const auto& end : {plan.from, plan.to})
    if (const auto* const behind = end ? detail::backing_of(*end) : nullptr)
      if (behind->gpu != nullptr)
        return behind->device;
  return 0;
}

/// What the hop between two sides does, of all that `copy` asks for.
drivers::hop_work work_between(const hop_side& from, const hop_side& to, const copies::order& copy,
                               bool is_first, bool is_last) {
  drivers::hop_work work{from, to};
  work.stream = copy.on_stream;
  if (copy.to.has_objects) {
    if (const hop_side& end = is_first ? from : to; is_first || is_last)
      work.objects.emplace(end.memory.base, end.form, *end.backing()->objects);
    // Between the ends, the stream is only bytes.
    work.from.form = work.to.form = {1, 0, {{std::uint64_t{1} << 62, 1}}};
  }
  work.way = {work.from.form, work.to.form};
  if (is_first)
    work.value = copy.value;
  if (is_last && copy.how) {
    work.how = copy.how;
    work.type = copy.type;
    work.repeats = to.kind() == memory_kind::gpu && copies::footprint{to.form}.repeated_index();
  }
  return work;
}

/// The processor moves one piece at a time, so more hops would only take memory.
constexpr std::uint64_t most_legs_in_memory = 64;

bool is_in_memory(const leg& plan) noexcept {
  const auto is_plain = [](const auto& end) { return end && detail::backing_of(*end) == nullptr; };
  return plan.buffers.empty() && is_plain(plan.from) && is_plain(plan.to);
}

} // namespace

copy_pipeline::budget& copy_pipeline::budget_of(const leg& plan) noexcept {
  if (is_in_memory(plan))
    return in_memory_;
  return plan.to ? receiving_ : sending_;
}

void copy_pipeline::on(start_leg request) {
  const std::uint64_t id = request.plan->order->id;
  leg_state& state = legs_[id] = {std::move(request.plan)};
  if (state.plan->buffers.empty() && !is_in_memory(*state.plan))
    return start(state);
  budget& limit = budget_of(*state.plan);
  limit.waiting.push_back(id);
  start_waiting(limit);
}

void copy_pipeline::start_waiting(budget& limit) {
  while (!limit.waiting.empty()) {
    leg_state& state = legs_.at(limit.waiting.front());
    const std::uint64_t bytes = state.plan->buffers.size() * ring_size(*state.plan);
    state.is_counted = &limit == &in_memory_ && limit.used < most_legs_in_memory;
    if (state.is_counted)
      ++limit.used;
    else if (&limit == &in_memory_ ||
             (limit.used != 0 && limit.used + bytes > known_.settings.copy_memory / 2))
      return;
    limit.waiting.pop_front();
    start(state);
  }
}

void copy_pipeline::start(leg_state& state) {
  try {
    for (const copies::memory_id& memory : state.plan->buffers)
      take_ring(state, memory);
    lay_out(state);
  } catch (const drivers::gpu_failure& failure) {
    state.failure = {errc::gpu_failed, known_.self,
                     fmt::format("has a failure on its GPU: {}", failure.what())};
  } catch (const std::exception& failure) {
    const auto& wanted = state.plan->buffers;
    state.failure = {errc::out_of_memory, known_.self,
                     state.rings.size() == wanted.size()
                         ? fmt::format("cannot start a hop: {}", failure.what())
                         : fmt::format("cannot allocate {} of {} memory: {}",
                                       protocols::format_size(ring_size(*state.plan)),
                                       to_string(wanted[state.rings.size()].kind), failure.what())};
  }
  if (state.failure)
    return end_leg(state);
  tell(actors_.planner, leg_started{state.plan->order->id});
  state.running = state.tasks.size();
  // From the last, so that each hop has its task before it hears from the previous hop.
  for (std::size_t i = state.tasks.size(); i-- > 0;)
    tell(state.hops[i], start_hop{&state.tasks[i]});
}

void copy_pipeline::take_ring(leg_state& state, const copies::memory_id& memory) {
  const std::uint64_t bytes = ring_size(*state.plan);
  const auto idle = std::ranges::find_if(idle_rings_, [&](const ring& each) {
    return each.memory == memory && each.block.where.size == bytes;
  });
  if (idle == idle_rings_.end()) {
    state.rings.push_back({memory, known_.memories->allocate(memory, bytes, state.plan->gpus,
                                                             device_of(*state.plan))});
  } else {
    state.rings.push_back(std::move(*idle));
    idle_rings_.erase(idle);
    idle_bytes_ -= bytes;
  }
  budget_of(*state.plan).used += bytes;
}

void copy_pipeline::lay_out(leg_state& state) {
  const leg& plan = *state.plan;
  const copies::order& copy = *plan.order;
  hop_side elsewhere;
  elsewhere.form = copy.to.form.packed();
  std::vector<hop_side> sides{plan.from ? hop_side{*plan.from, copy.from->form} : elsewhere};
  for (const ring& each : state.rings)
    sides.push_back({each.block.where, elsewhere.form, true});
  sides.push_back(plan.to ? hop_side{*plan.to, copy.to.form} : elsewhere);

  const bool receives = copy.from && !plan.from;
  for (std::size_t i = 0; i + 1 < sides.size(); ++i) {
    const bool is_first = i == 0;
    const bool is_last = i + 2 == sides.size();
    hop_task& task = state.tasks.emplace_back(hop_task{
        copy.id,
        work_between(sides[i], sides[i + 1], copy, is_first && !receives, is_last && plan.to),
        copy.to.has_objects ? std::nullopt : std::optional{copy.to.form.bytes()}, plan.step});
    if ((is_first && receives) || (is_last && !plan.to))
      task.crossing = {plan.other, plan.run, !receives, copy.due};
    else
      task.by = channel_for(plan, task.work);
  }
  for (std::size_t i = 0; i < state.tasks.size(); ++i) {
    state.hops.push_back(take_hop());
    if (i != 0) {
      state.tasks[i].before = state.hops[i - 1];
      state.tasks[i - 1].after = state.hops[i];
    }
  }
}

hop* copy_pipeline::take_hop() {
  if (idle_hops_.empty())
    return &home().spawn<hop>(transport_, this);
  hop* const idle = idle_hops_.back();
  idle_hops_.pop_back();
  return idle;
}

/// A device has a stream for each direction, so that they overlap.
copy_channel* copy_pipeline::channel_for(const leg& plan, const drivers::hop_work& work) {
  using enum copies::transfer_kind;
  const bool to_gpu = work.to.kind() == memory_kind::gpu;
  const bool from_gpu = work.from.kind() == memory_kind::gpu;
  std::pair name{copy, 0};
  if (to_gpu || from_gpu)
    name = {to_gpu == from_gpu ? peer_copy : (to_gpu ? upload : download),
            (to_gpu ? work.to : work.from).backing()->device};
  else if (work.to.kind() == memory_kind::file || work.from.kind() == memory_kind::file)
    name.first = work.to.kind() == memory_kind::file ? write : read;
  if (const auto found = channels_.find(name); found != channels_.end())
    return found->second;
  std::shared_ptr<drivers::copy_queue> queue;
  if (to_gpu || from_gpu)
    queue = drivers::make_gpu_queue(plan.gpus, name.second);
  else if (name.first != copy)
    queue = drivers::make_file_queue([&progress = known_.progress] { progress.wake_sleeper(); });
  else
    queue = drivers::make_processor_queue();
  return channels_[name] = &home().spawn<copy_channel>(known_, std::move(queue));
}

void copy_pipeline::on(stop_leg request) {
  const auto found = legs_.find(request.id);
  if (found == legs_.end())
    return;
  leg_state& state = found->second;
  if (!state.hops.empty())
    return stop(state);
  budget& limit = budget_of(*state.plan);
  limit.waiting.take(request.id);
  state.failure = {errc::cancelled, known_.self};
  end_leg(state);
  start_waiting(limit);
}

void copy_pipeline::stop(leg_state& state) {
  if (!std::exchange(state.is_stopping, true))
    for (hop* const each : state.hops)
      tell(each, stop_hop{});
}

void copy_pipeline::on(hop_ended ended) {
  leg_state& state = legs_.at(ended.id);
  if (ended.failure) {
    if (!state.failure || state.failure->code == errc::cancelled)
      state.failure = std::move(ended.failure);
    stop(state);
  }
  if (--state.running != 0)
    return;
  budget& limit = budget_of(*state.plan);
  end_leg(state);
  start_waiting(limit);
}

/// Freeing a GPU's memory, or pinned memory, may wait for the whole device. So such rings are kept.
void copy_pipeline::end_leg(leg_state& state) {
  constexpr std::size_t most_idle_hops = 64;
  in_memory_.used -= state.is_counted ? 1 : 0;
  for (ring& each : state.rings) {
    const std::uint64_t bytes = each.block.where.size;
    budget_of(*state.plan).used -= bytes;
    if (each.memory.kind == memory_kind::gpu || each.memory.kind == memory_kind::pinned ||
        idle_bytes_ + bytes <= known_.settings.copy_memory / 2) {
      idle_bytes_ += bytes;
      idle_rings_.push_front(std::move(each));
    }
  }
  for (hop* const each : state.hops)
    idle_hops_.size() < most_idle_hops ? idle_hops_.push_back(each) : home().dismiss(*each);
  leg_ended report{state.plan->order->id, std::move(state.failure)};
  legs_.erase(report.id);
  tell(actors_.planner, std::move(report));
}

} // namespace troupe::actors
