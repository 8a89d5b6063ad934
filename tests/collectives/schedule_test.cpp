#include "collectives/rank_layout.hpp"
#include "tests/collectives/simulation.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

using collectives::algorithm;
using collectives::rank_location;

/// Ranks in runs of `run`, dealt out in turn to `hosts`.
collectives::rank_layout spread_over(int size, int hosts, int run) {
  std::vector<rank_location> all(static_cast<std::size_t>(size));
  for (int rank = 0; rank_location & each : all)
    each = {static_cast<std::uint64_t>(rank++ / run % hosts),
            -1,
            {200, 10'000'000'000},
            {5000, 1'000'000'000},
            0};
  return {all, 0};
}

/// Returns whether the algorithm can do the call at all.
bool check_simulated(const algorithm& how, const trial& call, const collectives::levels* tiers) {
  if (!how.cost(simulation::task_of(call, 0, tiers)))
    return false;
  INFO(std::string{how.name}, ": ", call.name());
  simulation done{how, call, tiers};
  REQUIRE(done.is_right());
  for (int rank = 0; rank < call.size; ++rank)
    if (call.kind == trial::barrier || (call.kind == trial::waitall && rank == call.root))
      REQUIRE(done.has_heard_all(rank));
  return true;
}

/// Returns how many of the calls the algorithm can do.
int check_every_root(const algorithm& how, int size, const collectives::levels* tiers) {
  int done = 0;
  for (const collective_kind kind : all_kinds()) {
    for (int root = 0; root < (collectives::has_root(kind) ? size : 1); ++root) {
      for (int variant = 0; variant < 4; ++variant) {
        // Both fewer elements than ranks, and more.
        const trial call{
            kind, size, root, (root + variant) % 3 == 0 ? 2U : 19U, variant % 2 == 1, variant >= 2};
        done += (!call.is_odd || call.reduces()) && check_simulated(how, call, tiers) ? 1 : 0;
      }
    }
  }
  return done;
}

TEST_CASE("every schedule gives the reference's result, at 1 to 17 ranks and every root") {
  for (const algorithm* how : collectives::algorithms())
    for (int size = 1; size <= (sanitized ? 9 : 17) && how != &collectives::two_level; ++size)
      CHECK(check_every_root(*how, size, nullptr) > 0);
}

TEST_CASE("two levels give the reference's result, however the ranks lie on the hosts") {
  for (int size = 3; size <= (sanitized ? 9 : 17); ++size)
    for (const auto& [hosts, run] : {std::pair{17, 2}, {17, (size + 1) / 2}, {2, 1}, {3, 2}})
      CHECK(check_every_root(collectives::two_level, size,
                             spread_over(size, hosts, run).everyone().tiers) > 0);
}

TEST_CASE("a chain passes long data on in segments, and empty data is ordinary") {
  for (const collective_kind kind : all_kinds()) {
    for (const bool in_place : {false, true}) {
      check_simulated(collectives::chain, {kind, 5, 0, 40'001, in_place, true}, nullptr);
      for (const algorithm* how : collectives::algorithms())
        check_simulated(*how, {kind, 6, 0, 0, in_place}, nullptr);
    }
  }
  const simulation done{collectives::chain, {trial::broadcast, 5, 2, 40'960}};
  CHECK(done.messages == 4 * 5);
  CHECK(done.depth == 4);
}

/// What an algorithm should take for one word a rank, or `count`.
struct theory {
  const algorithm& how;
  collective_kind kind;
  int depth;
  std::uint64_t messages;
  std::uint64_t words_sent;
  std::size_t count = 1;
};

void check_theory(int size, const std::vector<theory>& rows,
                  const collectives::levels* tiers = nullptr) {
  for (const theory& row : rows) {
    const trial call{row.kind, size, 0, row.count};
    INFO(std::string{row.how.name}, ": ", call.name());
    simulation done{row.how, call, tiers};
    CHECK(done.is_right());
    CHECK(done.depth == row.depth);
    CHECK(done.messages == row.messages);
    CHECK(done.bytes == 8 * row.words_sent);
    if (row.kind <= trial::waitall)
      CHECK(done.has_heard_all(row.kind == trial::barrier ? size / 3 : 0));
  }
}

LONG_TEST_CASE("at 4,096 ranks, schedules take the steps and the bytes that theory gives") {
  SKIP_UNLESS(!sanitized, "a sanitizer takes minutes to count them");
  using namespace collectives;
  constexpr std::uint64_t n = 4096;
  constexpr int log = 12;
  check_theory(
      n, {{flat, trial::barrier, 2, 2 * (n - 1), 0},
          {flat, trial::broadcast, 1, n - 1, n - 1},
          {flat, trial::gather, 1, n - 1, n - 1},
          {binomial, trial::waitall, log, n - 1, 0},
          {binomial, trial::broadcast, log, n - 1, n - 1},
          {binomial, trial::scatter, log, n - 1, n / 2 * log},
          {binomial, trial::gather, log, n - 1, n / 2 * log},
          {binomial, trial::allreduce, 2 * log, 2 * (n - 1), 2 * (n - 1)},
          {knomial, trial::broadcast, log / 2, n - 1, n - 1},
          {knomial, trial::reduce, log / 2, n - 1, n - 1},
          {knomial, trial::scatter, log / 2, n - 1, n * 3 / 4 * log / 2},
          {chain, trial::broadcast, n - 1, n - 1, n - 1},
          {chain, trial::scan, n - 1, n - 1, n - 1},
          {dissemination, trial::barrier, log, n * log, 0},
          // In the round of 2^k blocks, 2^k - 1 runs wrap round.
          {dissemination, trial::allgather, log, n * log + n - 1 - log, n * (n - 1)},
          {recursive_doubling, trial::allreduce, log, n * log, n * log},
          {recursive_doubling, trial::allgather, log, n * log, n * (n - 1)},
          {recursive_doubling, trial::scan, log, n * log - (n - 1), n * log - (n - 1)},
          {reduce_scatter_allgather, trial::allreduce, 2 * log, 2 * n * log, 2 * n * (n - 1), n}});
}

TEST_CASE("at 4,096 ranks on 64 hosts, two levels send one message to each host") {
  SKIP_UNLESS(!sanitized, "a sanitizer takes minutes to count them");
  const collectives::rank_layout places = spread_over(4096, 64, 64);
  const trial call{trial::broadcast, 4096, 1000};
  int crossings = 0;
  for (int rank = 0; rank < call.size; ++rank) {
    const auto job = simulation::task_of(call, rank, &places.tiers.value());
    for (const collectives::step& each : make_schedule(collectives::two_level, job).steps)
      crossings +=
          each.what == collectives::step::action::send && each.peer / 64 != rank / 64 ? 1 : 0;
  }
  CHECK(crossings == 63);
  for (const collective_kind kind : {trial::barrier, trial::broadcast, trial::allreduce})
    CHECK(check_simulated(collectives::two_level, {kind, 4096, 0, 3, false, true}, &*places.tiers));
}

// With 4,096 ranks, these would have tens of millions of steps.
TEST_CASE("at 128 ranks, schedules with steps for every pair cost what theory gives") {
  SKIP_UNLESS(!sanitized, "a sanitizer takes minutes to count them");
  using namespace collectives;
  constexpr std::uint64_t n = 128;
  constexpr int log = 7;
  check_theory(n, {{ring, trial::allgather, n - 1, n * (n - 1), n * (n - 1)},
                   {ring, trial::reduce_scatter, n - 1, n * (n - 1), n * (n - 1)},
                   {ring, trial::allreduce, 2 * (n - 1), 2 * n * (n - 1), 2 * n * (n - 1), n},
                   {flat, trial::alltoall, 1, n * (n - 1), n * (n - 1)},
                   {dissemination, trial::alltoall, log, n * log, n * n / 2 * log}});
}

TEST_CASE("at 4,096 ranks, one rank of a ring or an alltoall sends what theory gives") {
  SKIP_UNLESS(!sanitized, "a sanitizer takes minutes to count them");
  using namespace collectives;
  constexpr std::uint64_t n = 4096;
  for (const theory& row : {theory{ring, trial::allgather, 0, n - 1, n - 1},
                            {ring, trial::allreduce, 0, 2 * (n - 1), 2 * (n - 1), n},
                            {flat, trial::alltoall, 0, n - 1, n - 1},
                            {dissemination, trial::alltoall, 0, 12, n / 2 * 12}}) {
    for (const int rank : {0, 1234, 4095}) {
      task job = simulation::task_of({row.kind, n, 0, row.count}, rank, nullptr);
      job.in = {slot::input, 0, row.kind == trial::allgather ? 8 : job.bytes};
      job.out = {slot::output, 0, job.bytes};
      std::pair<std::uint64_t, std::uint64_t> sent;
      for (const step& each : make_schedule(row.how, job).steps)
        if (each.what == step::action::send)
          sent = {sent.first + 1, sent.second + each.left.bytes};
      CHECK(sent == std::pair{row.messages, 8 * row.words_sent});
    }
  }
}

TEST_CASE("the cost model follows the size, the ranks and the links") {
  const auto choice = [](collective_kind kind, std::uint64_t bytes, const auto& places) {
    return std::string{
        choose(collectives::task_of({.kind = kind, .bytes = bytes}, places.everyone())).name};
  };
  const auto apart = spread_over(64, 64, 1);
  CHECK(choice(trial::allreduce, 8, apart) == "recursive_doubling");
  CHECK(choice(trial::allreduce, 1 << 20, apart) == "reduce_scatter_allgather");
  CHECK(choice(trial::allreduce, 64 << 20, spread_over(48, 48, 1)) == "ring");
  CHECK(choice(trial::broadcast, 8, spread_over(3, 3, 1)) == "flat");
  CHECK(choice(trial::broadcast, 8, apart) == "knomial");
  CHECK(choice(trial::broadcast, 64 << 20, apart) == "chain");
  CHECK(choice(trial::alltoall, 8, apart) == "dissemination");
  CHECK(choice(trial::alltoall, 1 << 20, apart) == "flat");
  CHECK(choice(trial::allreduce, 8, spread_over(64, 8, 8)) == "two_level");
}

TEST_CASE("a setting forces algorithms as people type them, and names what is wrong") {
  const auto parse = [](const std::vector<std::string>& entries) {
    return collectives::parse_forced(entries, "the setting");
  };
  const auto forced = parse({"Recursive-Doubling", "broadcast:k-nomial"});
  CHECK(forced[static_cast<std::size_t>(trial::scan)] ==
        number_of(collectives::recursive_doubling));
  CHECK(forced[static_cast<std::size_t>(trial::broadcast)] == number_of(collectives::knomial));
  CHECK_HAS(thrown_by([&] { parse({"rung"}); }).what(), "\"rung\", but there are only flat, ");
  CHECK_HAS(thrown_by([&] { parse({"bcast:ring"}); }).what(), "\"bcast\", which is not a");
  CHECK_HAS(thrown_by([&] { parse({"scan:ring"}); }).what(), "has only chain, recursive_doubling");
}

} // namespace
} // namespace troupe::test
