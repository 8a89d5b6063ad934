// The copy planner at a copy's destination, when another node has the source.

#include <algorithm>

#include "actors/services/copy/copy_service.hpp"
#include "actors/services/copy/planner.hpp"
#include "drivers/gpu/gpu.hpp"

namespace troupe::actors {

void copy_planner::on(heard<copies::ask_paths> question) {
  equip();
  tell(actors_.service,
       say{question.from, copies::paths_told{atlas_.own(), takes_gpu(question.from)}});
}

void copy_planner::on(heard<copies::start> start) {
  if (start.word.copy.source() != start.from || start.word.copy.to.memory.node != known_.self)
    return transport_.break_link(start.from, "a copy was started at the wrong node");
  if (job* const copy = make_job(start.word.copy.id, start.from)) {
    copy->terms = std::move(start.word);
    take_on(*copy);
  }
}

/// Whether this node's channels have each hop that the source has planned for it.
bool copy_planner::can_follow(job& copy) const {
  const copies::order& order = copy.order();
  const copies::query asked = query_of(order, false);
  const copies::advert& own = atlas_.own();
  std::vector<copies::stop> stops;
  for (const copies::memory_id& each : copy.terms.buffers)
    stops.push_back({each, true});
  stops.push_back({order.to.memory});
  for (std::size_t i = 0; i + 1 < stops.size(); ++i)
    if (std::ranges::count(own.buffers, *stops[i].memory) == 0 ||
        std::ranges::none_of(own.channels, [&](const copies::channel& by) {
          return copies::price(by, asked, stops[i], stops[i + 1]).has_value();
        }))
      return false;
  const memory_kind first = stops.front().memory->kind;
  if (const auto& block = copy.terms.block)
    return first == memory_kind::gpu && !asked.serializes &&
           *order.from->form.reach() <= block->bytes;
  return stops.size() > 1 ||
         (first != memory_kind::file && !asked.reduces && !asked.serializes &&
          copies::traversal{order.to.form, order.to.form}.run() % copy.terms.run == 0);
}

void copy_planner::take_in(job& copy) {
  equip();
  if (copy.order().to.form.bytes() == 0 || !can_follow(copy))
    return fail(copy, here(errc::no_route, "has other memory there than the key says"));
  if (copy.terms.file && fail_if_overlapping(copy, {nullptr, *copy.order().from->form.reach()}))
    return;
  const auto& block = copy.terms.block;
  if (!block)
    return run_leg(copy, std::nullopt, copy.terms.buffers);
  try {
    const copies::memory_id first =
        copy.terms.buffers.empty() ? copy.order().to.memory : copy.terms.buffers.front();
    copy.opened = gpus_->open(first.index, block->handle);
  } catch (const drivers::gpu_failure&) {
    // As if it could not be opened: the other route will report it.
  }
  copy.cannot_open = copy.opened == nullptr;
  if (copy.cannot_open)
    return fail(copy, here(errc::gpu_failed, "cannot open the source's device memory"));
  run_leg(
      copy,
      detail::placement{static_cast<std::byte*>(copy.opened.get()) + block->offset, block->bytes},
      copy.terms.buffers);
}

void copy_planner::on(heard<copies::halt> request) {
  transport_.discard(copies::piece_context(request.word.id));
  const auto found = jobs_.find(request.word.id);
  if (found != jobs_.end() && !found->second.is_source && found->second.other() == request.from)
    fail(found->second, here(errc::cancelled, {}));
}

} // namespace troupe::actors
