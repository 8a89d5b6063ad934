#include "protocols/copies/router.hpp"

#include <algorithm>
#include <chrono>
#include <span>
#include <tuple>
#include <utility>

#include <fmt/format.h>

namespace troupe::copies {
namespace {

query query_of(const order& copy, bool shareable) {
  return {copy.from ? std::optional{copy.from->memory} : std::nullopt,
          copy.to.memory,
          copy.to.form.bytes(),
          copy.from ? fragments_of(copy.from->form) : fragment_counts{},
          fragments_of(copy.to.form),
          copy.how.has_value(),
          copy.to.has_objects,
          shareable,
          static_cast<bool>(copy.on_stream)};
}

} // namespace

void router::add_link(peer id, const link_figures& figures, const capabilities& all_can) {
  links_[id] = {figures, all_can};
}

void router::forget(peer id, bool is_lost) {
  channels_.forget(id);
  if (is_lost)
    links_.erase(id);
  asked_.erase(id);
}

bool router::takes_gpu(peer id) const noexcept {
  const auto link = links_.find(id);
  return gpu_runtime_ && link != links_.end() &&
         (gpu_runtime_ == address_space::cuda ? link->second.all_can.supports_cuda
                                              : link->second.all_can.supports_hip);
}

bool router::learn(peer from, paths_told answer) {
  const auto link = links_.find(from);
  if (asked_.erase(from) == 0 || link == links_.end())
    return false;
  link_figures figures = link->second.figures;
  figures.from_gpu = takes_gpu(from);
  figures.to_gpu = answer.takes_gpu;
  std::erase_if(answer.mine.buffers, [&](const memory_id& each) { return each.node != from; });
  channels_.learn(from, figures, std::move(answer.mine));
  return true;
}

bool router::may_share(const order& copy) const noexcept {
  const auto link = links_.find(copy.to.memory.node);
  return copy.from && copy.from->memory.kind == memory_kind::gpu &&
         copy.to.memory.kind == memory_kind::gpu && copy.to.memory.node != copy.source() &&
         link != links_.end() && link->second.figures.one_host && link->second.opens_gpu;
}

void router::stop_sharing(peer id) noexcept {
  if (const auto link = links_.find(id); link != links_.end())
    link->second.opens_gpu = false;
}

std::optional<plan> router::choose(order& copy, bool shareable) {
  pattern unused = copy.from ? pattern{} : copy.to.form;
  pattern& from = copy.from ? copy.from->form : unused;
  arrange_for(copy.to.form, from, copy.to.form);
  const plan* const first = channels_.find(query_of(copy, shareable));
  if (first == nullptr)
    return std::nullopt;
  plan route = *first;
  const std::pair before{from.dimensions, copy.to.form.dimensions};
  if (!arrange_for(from, from, copy.to.form))
    return route;
  if (const plan* const second = channels_.find(query_of(copy, shareable));
      second != nullptr && second->cost < 0.9 * route.cost)
    return *second;
  std::tie(from.dimensions, copy.to.form.dimensions) = before;
  return route;
}

bool router::can_follow(const start& terms) const {
  const order& copy = terms.copy;
  const query asked = query_of(copy, false);
  const advert& own = channels_.own();
  std::vector<stop> stops;
  for (const memory_id& each : terms.buffers)
    stops.push_back({each, true});
  stops.push_back({copy.to.memory});
  for (std::size_t i = 0; i + 1 < stops.size(); ++i)
    if (std::ranges::count(own.buffers, *stops[i].memory) == 0 ||
        std::ranges::none_of(own.channels, [&](const channel& by) {
          return price(by, asked, stops[i], stops[i + 1]).has_value();
        }))
      return false;
  const memory_kind first = stops.front().memory->kind;
  if (const auto& block = terms.block)
    return first == memory_kind::gpu && !asked.serializes &&
           copy.from->form.reach().value_or(UINT64_MAX) <= block->bytes;
  return stops.size() > 1 || (first != memory_kind::file && !asked.reduces && !asked.serializes &&
                              traversal{copy.to.form, copy.to.form}.run() % terms.run == 0);
}

std::vector<memory_id> cut_route(const plan& route, start& terms) {
  const order& copy = terms.copy;
  std::vector<memory_id> near;
  terms.buffers.clear();
  for (const hop& each : std::span{route.hops}.first(route.hops.size() - 1))
    (each.to.node == copy.source() ? near : terms.buffers).push_back(each.to);
  const auto run_of = [](const pattern& form) { return traversal{form, form}.run(); };
  constexpr std::uint64_t unbroken = ~std::uint64_t{0};
  terms.run = std::min(copy.from && near.empty() ? run_of(copy.from->form) : unbroken,
                       terms.buffers.empty() ? run_of(copy.to.form) : unbroken);
  terms.step = route.hops.size() == 1 ? lone_step_bytes : chunk_bytes;
  return near;
}

std::string why_no_route(const order& copy) {
  const std::string ends =
      fmt::format("from {} to {} memory", copy.from ? to_string(copy.from->memory.kind) : "a value",
                  to_string(copy.to.memory.kind));
  if (copy.on_stream)
    return fmt::format(
        "has no single hop of a GPU {}, as stream_waits needs; use device or pinned memory", ends);
  return fmt::format("finds no route {}{}", ends, copy.how ? " that can reduce" : "");
}

copy_plan in_public_terms(const plan& route, const protocols::membership& members) {
  const auto name = [&](const memory_id& id) {
    return memory_name{members.contains(id.node) ? members.rank_of(id.node) : -1, id.kind,
                       id.index};
  };
  const auto time = [](double nanoseconds) {
    return std::chrono::nanoseconds{static_cast<std::int64_t>(std::min(nanoseconds, 1e18))};
  };
  copy_plan made{{}, time(route.cost), route.buffer_bytes};
  made.hops.reserve(route.hops.size());
  for (const hop& each : route.hops)
    made.hops.push_back({name_of(each.channel), name_of(each.transfer),
                         each.from ? std::optional{name(*each.from)} : std::nullopt, name(each.to),
                         each.fragments, time(each.latency + each.busy)});
  return made;
}

} // namespace troupe::copies
