#include "protocols/copies/planner.hpp"

#include <algorithm>
#include <deque>

namespace troupe::copies {
namespace {

constexpr std::uint64_t steps_in(std::uint64_t bytes, std::uint64_t step) noexcept {
  return bytes == 0 ? 1 : (bytes - 1) / step + 1;
}

/// A route so far. Its two sums both add to its cost, so another that is no better in either can
/// never overtake it.
struct partial_route {
  std::size_t at;
  absl::InlinedVector<hop, 3> hops = {};
  double first_chunk = 0;
  double slowest = 0;

  bool is_as_good_as(const partial_route& other) const noexcept {
    return at == other.at && first_chunk <= other.first_chunk && slowest <= other.slowest;
  }
};

class route_search {
public:
  route_search(std::span<const advert* const> adverts, const query& copy)
      : copy_{copy}, stops_{{copy.from}, {copy.to}} {
    for (const advert* const each : adverts) {
      for (const memory_id& memory : each->buffers)
        stops_.push_back({memory, true});
      for (const channel& by : each->channels)
        channels_.push_back(&by);
    }
  }

  /// Breadth first, so that the shorter of two equal routes is found first.
  std::optional<plan> run() {
    routes_.push_back({source});
    // NOLINTNEXTLINE(modernize-loop-convert): it grows.
    for (std::size_t next = 0; next < routes_.size(); ++next)
      for (std::size_t to = destination; to < stops_.size(); ++to)
        if (may_go(routes_[next].at, to))
          for (const channel* const by : channels_)
            if (const auto step = price(*by, copy_, stops_[routes_[next].at], stops_[to]))
              extend(routes_[next], *step, to);
    if (best_)
      best_->buffer_bytes = (best_->hops.size() - 1) * ring_bytes(copy_.bytes, copy_.serializes);
    return best_;
  }

private:
  static constexpr std::size_t source = 0;
  static constexpr std::size_t destination = 1;

  bool may_go(std::size_t from, std::size_t to) const noexcept {
    const auto has_arrived = [&](std::size_t place) {
      return !stops_[place].memory || stops_[place].memory->node == copy_.to.node;
    };
    return from != to && (!has_arrived(from) || has_arrived(to));
  }

  void extend(partial_route route, const hop& step, std::size_t to) {
    route.at = to;
    route.hops.push_back(step);
    route.first_chunk +=
        step.latency + step.busy / static_cast<double>(steps_in(copy_.bytes, chunk_bytes));
    route.slowest = std::max(route.slowest, step.busy);
    const double cost = cost_of(route.hops, copy_.bytes);
    if (best_ && cost >= best_->cost)
      return;
    if (to == destination)
      best_ = {std::move(route.hops), cost};
    else if (std::ranges::none_of(
                 routes_, [&](const partial_route& other) { return other.is_as_good_as(route); }))
      routes_.push_back(std::move(route));
  }

  const query& copy_;
  std::vector<stop> stops_;
  std::vector<const channel*> channels_;
  std::deque<partial_route> routes_;
  std::optional<plan> best_;
};

} // namespace

std::optional<hop> price(const channel& by, const query& copy, const stop& from, const stop& to) {
  const bool is_lone = !from.is_buffer && !to.is_buffer;
  const bool reduces = copy.reduces && !to.is_buffer;
  const bool serializes = copy.serializes && (!from.is_buffer || !to.is_buffer);
  if ((serializes && is_lone) || (copy.on_one_stream && (!is_lone || by.kind != channel_kind::gpu)))
    return std::nullopt;
  const auto found = std::ranges::find_if(by.paths, [&](const path& each) {
    return each.from.selects(from, by.node) && each.to.selects(to, by.node) &&
           (each.reduces || !reduces) && (each.serializes || !serializes) &&
           (each.transfer != transfer_kind::ipc || copy.shareable);
  });
  if (found == by.paths.end())
    return std::nullopt;
  const auto pieces = [](const stop& place, const fragment_counts& counts, std::size_t dimensions) {
    return place.is_buffer ? 1 : counts.at(std::min(dimensions, counts.size() - 1));
  };
  const std::uint64_t fragments =
      std::max({steps_in(copy.bytes, is_lone ? lone_step_bytes : chunk_bytes),
                pieces(from, copy.from_fragments, found->from_dimensions),
                pieces(to, copy.to_fragments, found->to_dimensions)});
  return hop{by.kind,
             found->transfer,
             from.memory,
             *to.memory,
             fragments,
             static_cast<double>(found->latency.count()),
             static_cast<double>(copy.bytes) * 1e9 / static_cast<double>(found->bandwidth) +
                 static_cast<double>(fragments) * static_cast<double>(found->per_fragment.count())};
}

double cost_of(std::span<const hop> hops, std::uint64_t bytes) noexcept {
  const auto chunks = static_cast<double>(steps_in(bytes, chunk_bytes));
  double first_chunk = 0;
  double slowest = 0;
  for (const hop& each : hops) {
    first_chunk += each.latency + each.busy / chunks;
    slowest = std::max(slowest, each.busy);
  }
  return first_chunk + slowest * (chunks - 1) / chunks;
}

std::optional<plan> find_plan(std::span<const advert* const> adverts, const query& copy) {
  return route_search{adverts, copy}.run();
}

} // namespace troupe::copies
