// The copy planner at a copy's source.

#include <algorithm>

#include <fmt/format.h>

#include "actors/services/copy/copy_service.hpp"
#include "actors/services/copy/planner.hpp"
#include "drivers/gpu/gpu.hpp"

namespace troupe::actors {
namespace {

std::string why_no_route(const copies::order& copy) {
  const std::string ends =
      fmt::format("from {} to {} memory", copy.from ? to_string(copy.from->memory.kind) : "a value",
                  to_string(copy.to.memory.kind));
  if (copy.on_stream)
    return fmt::format(
        "has no single hop of a GPU {}, as stream_waits needs; use device or pinned memory", ends);
  return fmt::format("finds no route {}{}", ends, copy.how ? " that can reduce" : "");
}

} // namespace

void copy_planner::on(heard<copies::order> order) {
  if (order.word.source() != known_.self || order.word.initiator != order.from)
    return transport_.break_link(order.from, "a copy was ordered from the wrong node");
  if (job* const copy = make_job(order.word.id, order.from)) {
    copy->order() = std::move(order.word);
    copy->is_source = true;
    take_on(*copy);
  }
}

void copy_planner::on(order_here order) {
  if (job* const copy = make_job(order.call->order.id, known_.self)) {
    copy->order() = std::move(order.call->order);
    copy->is_source = true;
    take_on(*copy, order.call);
  }
}

void copy_planner::on(heard<copies::withdraw> request) {
  const auto found = jobs_.find(request.word.id);
  if (found != jobs_.end() && found->second.is_source &&
      found->second.order().initiator == request.from)
    fail(found->second, here(errc::cancelled, {}));
}

void copy_planner::plan(job& copy) {
  const copies::order& order = copy.order();
  const bool is_empty = order.to.form.bytes() == 0;
  equip();
  copy.awaits_paths = !atlas_.knows(order.to.memory) && !copy.has_asked;
  if (copy.awaits_paths) {
    copy.has_asked = asked_.insert(copy.other()).second;
    return copy.has_asked ? tell(actors_.service, say{copy.other(), copies::ask_paths{}}) : void();
  }
  if (is_empty && !order.only_plans)
    return settle(copy);
  if (const auto from = copy.memory_at(copy_side::from)) {
    copy.terms.file = file_of(*from);
    if (!is_empty && fail_if_overlapping(copy, *from))
      return;
  }
  copy.terms.block = share(copy);
  if (!choose_route(copy))
    return fail(copy, here(errc::no_route, why_no_route(order)));
  order.only_plans ? settle(copy) : set_out(copy);
}

void copy_planner::on(heard<copies::paths_told> paths) {
  const auto link = links_.find(paths.from);
  if (asked_.erase(paths.from) == 0 || link == links_.end())
    return;
  copies::link_figures figures = link->second.figures;
  figures.from_gpu = takes_gpu(paths.from);
  figures.to_gpu = paths.word.takes_gpu;
  std::erase_if(paths.word.mine.buffers,
                [&](const copies::memory_id& each) { return each.node != paths.from; });
  atlas_.learn(paths.from, figures, std::move(paths.word.mine));
  std::vector<job*> waiting;
  for (auto& [id, copy] : jobs_)
    if (copy.awaits_paths && copy.other() == paths.from)
      waiting.push_back(&copy);
  for (job* const copy : waiting)
    plan(*copy);
}

std::optional<copies::shared_block> copy_planner::share(job& copy) const {
  const copies::order& order = copy.order();
  const auto link = links_.find(copy.other());
  if (!order.from || order.from->memory.kind != memory_kind::gpu ||
      order.to.memory.kind != memory_kind::gpu || copy.other() == known_.self ||
      link == links_.end() || !link->second.figures.one_host || !link->second.opens_gpu)
    return std::nullopt;
  try {
    const detail::placement& source = *copy.loans[0]->where;
    const drivers::device_scope on{gpus_->runtime(), order.from->memory.index};
    if (const auto shared = gpus_->runtime().share(source.base))
      return copies::shared_block{shared->handle, shared->offset, source.size};
  } catch (const drivers::gpu_failure&) {
    // The first hop will meet it too, and report it.
  }
  return std::nullopt;
}

/// The stream takes the order of the destination's addresses, unless the source's is cheaper.
bool copy_planner::choose_route(job& copy) {
  copies::order& order = copy.order();
  const auto find = [&] { return atlas_.find(query_of(order, copy.terms.block.has_value())); };
  copies::pattern unused = order.from ? copies::pattern{} : order.to.form;
  copies::pattern& from = order.from ? order.from->form : unused;
  copies::arrange_for(order.to.form, from, order.to.form);
  const copies::plan* const first = find();
  if (first == nullptr)
    return false;
  copy.route = *first;
  const std::pair before{from.dimensions, order.to.form.dimensions};
  if (!copies::arrange_for(from, from, order.to.form))
    return true;
  if (const copies::plan* const second = find();
      second != nullptr && second->cost < 0.9 * copy.route.cost)
    copy.route = *second;
  else
    std::tie(from.dimensions, order.to.form.dimensions) = before;
  return true;
}

void copy_planner::set_out(job& copy) {
  const copies::order& order = copy.order();
  const auto& hops = copy.route.hops;
  std::vector<copies::memory_id> near;
  copy.terms.buffers.clear();
  for (const copies::hop& each : std::span{hops}.first(hops.size() - 1))
    (each.to.node == known_.self ? near : copy.terms.buffers).push_back(each.to);
  const auto run_of = [](const copies::pattern& form) {
    return copies::traversal{form, form}.run();
  };
  constexpr std::uint64_t endless = ~std::uint64_t{0};
  copy.terms.run = std::min(order.from && near.empty() ? run_of(order.from->form) : endless,
                            copy.terms.buffers.empty() ? run_of(order.to.form) : endless);
  copy.terms.step = hops.size() == 1 ? copies::lone_step_bytes : copies::chunk_bytes;
  if (hops.front().transfer == copies::transfer_kind::ipc)
    return on(leg_started{order.id});
  copy.terms.block.reset();
  run_leg(copy, copy.memory_at(copy_side::from), std::move(near));
}

/// The destination takes its buffers only once the source has its own; see the copy pipeline.
void copy_planner::on(leg_started started) {
  job& copy = jobs_.at(started.id);
  if (!copy.is_source || copy.other() == known_.self)
    return;
  copy.must_halt = copy.awaits_landing = true;
  copies::start told = copy.terms;
  if (!told.block && !told.file)
    told.copy.from->form.indices = nullptr;
  tell(actors_.service, say{copy.other(), std::move(told)});
}

void copy_planner::on(heard<copies::landed> answer) {
  const auto found = jobs_.find(answer.word.id);
  if (found == jobs_.end() || found->second.other() != answer.from ||
      !std::exchange(found->second.awaits_landing, false))
    return;
  job& copy = found->second;
  if (answer.word.cannot_open && copy.terms.block && !copy.failure) {
    copy.must_halt = false;
    if (const auto link = links_.find(answer.from); link != links_.end())
      link->second.opens_gpu = false;
    return plan(copy);
  }
  copy.is_whole = !answer.word.failure;
  copy.is_whole ? settle(copy) : fail(copy, std::move(*answer.word.failure));
}

} // namespace troupe::actors
