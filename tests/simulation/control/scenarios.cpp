#include "tests/simulation/control/scenarios.hpp"

namespace troupe::simulation {
namespace {

/// Cuts one way, a side from the rest in one or both directions, or some ways at random.
void cut_some(timeline& time, world& all, duration how_long) {
  const std::uint64_t side = time.below(std::uint64_t{1} << all.size());
  const std::uint64_t kind = time.below(4);
  if (kind == 0)
    return all.cut(side % all.size(), time.below(all.size()), how_long);
  for (std::size_t from = 0; from < all.size(); ++from) {
    const bool is_inside = (side >> from & 1) != 0;
    for (std::size_t to = 0; to < all.size(); ++to) {
      const bool crosses = is_inside != ((side >> to & 1) != 0);
      if (kind == 1 ? time.one_in(3) : crosses && (kind == 2 || is_inside))
        all.cut(from, to, how_long);
    }
  }
}

void strike(timeline& time, world& all) {
  using crash_kind = world::crash_kind;
  const std::size_t one = time.below(all.size());
  const std::size_t other = time.below(all.size());
  const auto how_long = time.among<duration>({300ms, 2s, 4s, 5s, 6s, 12s});
  const auto how =
      time.among({crash_kind::process, crash_kind::seen_by_launcher, crash_kind::host});
  const std::uint64_t kind = time.below(10);
  if (kind < 2)
    all.crash(one, how);
  if (kind == 1)
    all.crash(other, how);
  if (kind == 2)
    all.terminate(one);
  if (kind == 3)
    all.freeze(one, how_long);
  if (kind == 4 || kind == 5)
    all.reset(one, other);
  if (kind > 5)
    cut_some(time, all, how_long);
}

/// Many faults strike while the cluster forms, or while it recovers from the last fault.
void suffer_faults(timeline& time, world& all) {
  time.one_in(3) ? all.run_for(time.up_to(2s)) : all.await_whole(failure_timeout);
  for (std::uint64_t faults = 1 + time.below(8); faults != 0; --faults) {
    strike(time, all);
    all.run_for(time.up_to(12s));
    if (time.one_in(2)) {
      all.start(time.below(all.size()));
      all.run_for(time.up_to(1s));
    }
  }
  for (int round = 0; round < 4; ++round) {
    all.run_for(4s);
    for (std::size_t host = 0; host < all.size(); ++host)
      all.start(host);
  }
}

void suffer_short_faults(timeline& time, world& all) {
  all.await_whole(failure_timeout);
  all.rules().forbid_losses(true);
  for (int round = 0; round < 3; ++round) {
    all.run_for(time.up_to(2s));
    const duration how_long = failure_timeout / 2 - time.up_to(failure_timeout / 2);
    time.one_in(4) ? all.freeze(time.below(all.size()), how_long) : cut_some(time, all, how_long);
    all.run_for(how_long + failure_timeout);
  }
}

world_shape any_shape(timeline& time) {
  const std::size_t size = 2 + time.below(4);
  return {size, time.among<std::size_t>({1, std::min<std::size_t>(size, 3), size}),
          time.among<duration>({200us, 5ms, 40ms}),
          time.among<duration>({failure_timeout, 4 * failure_timeout}), time.one_in(2)};
}

void suffer_at_random(timeline& time, world& all) {
  for (std::size_t host = 0; host < all.size(); ++host) {
    all.start(host);
    all.run_for(time.up_to(500ms));
  }
  time.one_in(5) ? suffer_short_faults(time, all) : suffer_faults(time, all);
}

world_shape two_impatient_hosts(timeline& /*time*/) {
  return {2, 1, 200us, 500ms, true};
}

/// A newcomer freezes just before it hears of its admission, so the founder's call to it times out.
/// Then it thaws and calls, knowing nothing of that.
void freeze_newcomer(timeline& /*time*/, world& all) {
  all.start(0);
  all.await_whole(failure_timeout);
  all.start(1);
  while (all.rules().violation().empty() && all.running_on(0)->view().value().members.size() < 2)
    all.run_for(5us);
  all.freeze(1, 1s);
  all.run_for(2s);
}

} // namespace

const std::map<std::string_view, scenario> scenarios{
    {"random", {any_shape, suffer_at_random}},
    {"frozen-newcomer", {two_impatient_hosts, freeze_newcomer}}};

} // namespace troupe::simulation
