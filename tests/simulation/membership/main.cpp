// Runs clusters under faults, each from one seed; or one large cluster.

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "tests/simulation/membership/world.hpp"

namespace troupe::simulation {
namespace {

void require(bool holds, const char* promise) {
  if (!holds)
    throw std::runtime_error{promise};
}

/// Returns how long the cluster has taken to become whole.
duration await_whole(timeline& time, world& all, duration limit) {
  const moment start = time.now();
  while (!all.is_whole()) {
    require(time.now() - start < limit, "the cluster has not become whole");
    all.run_for(50ms);
  }
  return time.now() - start;
}

void inject_fault(timeline& time, world& all, std::size_t size) {
  const std::size_t one = time.below(size);
  const std::size_t other = time.below(size);
  const auto how_long = time.among<duration>({300ms, 2s, 4s, 6s, 12s});
  const std::uint64_t side = time.below(std::uint64_t{1} << size);
  const std::uint64_t kind = time.below(10);
  if (kind == 0 || kind == 1)
    kind == 0 ? all.crash(one) : all.terminate(one);
  else if (kind == 2 || kind == 3)
    kind == 2 ? all.freeze(one, how_long) : all.reset(one, other);
  else if (kind == 4)
    all.cut(one, other, how_long);
  for (std::size_t from = 0; from < size; ++from) {
    const bool is_inside = (side >> from & 1) != 0;
    if (kind == 5 && is_inside)
      all.crash(from);
    for (std::size_t to = 0; to < size; ++to) {
      const bool crosses = is_inside != ((side >> to & 1) != 0);
      if ((kind == 6 && crosses) || (kind == 7 && crosses && is_inside) ||
          (kind == 8 && time.one_in(3)))
        all.cut(from, to, how_long);
      else if (kind == 9 && crosses)
        all.reset(from, to);
    }
  }
}

void suffer(timeline& time, world& all, std::size_t size) {
  for (std::size_t each = 0; each < size; ++each)
    time.after(time.up_to(2s), [&all, each] { all.start(each); });
  if (!time.one_in(4)) {
    all.run_for(2s);
    await_whole(time, all, failure_timeout);
  }
  for (std::uint64_t faults = 1 + time.below(6); faults != 0; --faults) {
    inject_fault(time, all, size);
    all.run_for(time.up_to(12s));
    if (time.one_in(2))
      all.start(time.below(size));
  }
  for (int round = 0; round < 4; ++round) {
    all.run_for(4s);
    for (std::size_t each = 0; each < size; ++each)
      all.start(each);
  }
  all.run_for(failure_timeout);
  await_whole(time, all, 6 * failure_timeout);
}

void grow_and_shrink(timeline& time, world& all, std::size_t size) {
  for (std::size_t each = 0; each < size; ++each)
    all.start(each);
  const duration forming = await_whole(time, all, failure_timeout);
  all.run_for(1s);
  all.take_busiest();
  all.run_for(10s);
  const std::uint64_t busiest = all.take_busiest() / 10;
  require(busiest <= 160, "a member has over 40 messages in each heartbeat");
  all.take_longest_lapse();
  // The oldest is among them, so the heartbeats need a new leader too.
  for (std::size_t each = 0; each < size; each += 10)
    all.crash(each);
  const duration healing = await_whole(time, all, 2 * failure_timeout);
  require(all.take_longest_lapse() == duration{}, "a survivor has lost its lease");
  fmt::print("{} members form in {} ms, the busiest has {} messages a second, and the loss of a "
             "tenth is over in {} ms\n",
             size, forming / 1ms, busiest, healing / 1ms);
}

world_shape draw_shape(timeline& time) {
  const std::size_t size = 1 + time.below(7);
  return {size, time.among<std::size_t>({1, std::min<std::size_t>(size, 3), size}),
          time.among<std::size_t>({1, 2, size, size}), time.among<duration>({200us, 5ms, 40ms}),
          true};
}

} // namespace
} // namespace troupe::simulation

int main(int argc, char** argv) try {
  using namespace troupe::simulation;
  CLI::App app{"Runs clusters under faults, and checks that no two owners overlap"};
  std::uint64_t first = 1;
  std::uint64_t count = 1;
  std::size_t members = 0;
  app.add_option("first", first, "The first seed");
  app.add_option("count", count, "How many seeds");
  app.add_option("--members", members, "Form a cluster of this size, and lose a tenth of it")
      ->check(CLI::Range(3, 1024));
  CLI11_PARSE(app, argc, argv);

  std::uint64_t failures = 0;
  std::uint64_t views = 0;
  std::uint64_t rejoins = 0;
  for (std::uint64_t seed = first; seed < first + count && failures < 10; ++seed) {
    timeline time{seed};
    const world_shape shape =
        members != 0 ? world_shape{members, 3, members, 1ms, false} : draw_shape(time);
    world all{time, shape};
    try {
      members != 0 ? grow_and_shrink(time, all, members) : suffer(time, all, shape.processes);
    } catch (const std::runtime_error& failure) {
      fmt::print(stderr, "seed {}: {}, {}\n", seed, failure.what(), all.describe());
      ++failures;
    }
    views += all.views();
    rejoins += all.rejoins();
  }
  fmt::print("{} seeds, {} views, {} rejoins\n", count, views, rejoins);
  return failures == 0 ? 0 : 1;
} catch (const std::exception& failure) {
  std::fputs(failure.what(), stderr);
  return 1;
}
