#include <fmt/format.h>

#include "tests/simulation/workloads.hpp"

namespace troupe::simulation {
namespace {

using words = std::vector<std::uint64_t>;

/// A group on which every rank makes calls until one fails, and then shrinks.
struct series {
  words lengths;                               ///< Of each call before the shrink.
  std::map<int, std::uint64_t> succeeded = {}; ///< By rank: its last successful call.
  std::map<int, std::pair<std::vector<int>, std::uint64_t>> decisions = {}; ///< By rank.
};

std::vector<int> ranks_of(stage& run, const group& ranks) {
  std::vector<int> listed;
  for (const peer each : ranks.peers())
    listed.push_back(static_cast<int>(static_cast<std::uint64_t>(each) -
                                      static_cast<std::uint64_t>(run.nodes[0].id())));
  return listed;
}

/// Starts the collective that `length` picks, with the rank plus one in every word. The words of
/// its result must add up to `expected`.
owning_request<words> start_call(const group& ranks, std::uint64_t length,
                                 std::uint64_t& expected) {
  const auto size = static_cast<std::uint64_t>(ranks.size());
  const auto own = static_cast<std::uint64_t>(ranks.rank()) + 1;
  if (length % 4 == 0) {
    expected = length * (length % size + 1);
    return ranks.broadcast(static_cast<int>(length % size), words(length, own));
  }
  if (length % 4 == 1 && size < 64) {
    expected = (length / size) * size * (size + 1) / 2;
    return ranks.alltoall(words(length / size * size, own));
  }
  if (length % 4 == 2) {
    expected = length * own * (own + 1) / 2;
    return ranks.scan(words(length, own), sum);
  }
  expected = length * size * (size + 1) / 2;
  return ranks.allreduce(words(length, own), sum);
}

void make_call(stage& run, series& calls, const group& ranks, int rank, std::uint64_t number);

void check_decision(stage& run, series& calls, int rank, const survivors& left) {
  const std::vector<int> members = ranks_of(run, left.ranks);
  const auto& mine = calls.decisions[rank] = {members, left.last_completed};
  if (run.nodes.is_dead(rank))
    return;
  for (const int other : members) {
    run.rules.require(calls.succeeded[other] >= left.last_completed,
                      "a survivor lacks the last completed call");
    run.rules.require(!calls.decisions.contains(other) || calls.decisions.at(other) == mine ||
                          run.rules.is_excused({{}, rank, members}),
                      "two survivors have different decisions");
  }
  run.rules.require(
      std::ranges::any_of(members,
                          [&](int each) { return calls.succeeded[each] == left.last_completed; }),
      "all survivors have completed a later call");
  run.rules.require(left.lost.empty() || run.rules.is_excused({{}, rank, run.everyone()}),
                    "a rank was left out");
}

void shrink(stage& run, series& calls, const group& ranks, int rank) {
  run.rules.later(spread, [=, &run, &calls] {
    run.rules.follow({"a shrink", rank, {rank}}, ranks.shrink(),
                     [&run, &calls, rank](owning_request<survivors>& done) {
                       const survivors left = done.take();
                       check_decision(run, calls, rank, left);
                       std::uint64_t expected = 0;
                       auto pending = start_call(left.ranks, 3, expected);
                       run.rules.follow({"a survivors' allreduce", rank, ranks_of(run, left.ranks)},
                                        std::move(pending),
                                        [&run, expected](owning_request<words>& sum) {
                                          run.rules.require(3 * sum.take()[0] == expected,
                                                            "the survivors' sum is wrong");
                                        });
                     });
  });
}

void make_call(stage& run, series& calls, const group& ranks, int rank, std::uint64_t number) {
  if (number == calls.lengths.size())
    return shrink(run, calls, ranks, rank);
  std::uint64_t expected = 0;
  auto pending = start_call(ranks, calls.lengths[number], expected);
  run.rules.follow(
      {fmt::format("collective {} of length {}", number, calls.lengths[number]), rank,
       run.everyone()},
      std::move(pending),
      [=, &run, &calls](owning_request<words>& done) {
        std::uint64_t total = 0;
        for (const std::uint64_t each : done.take())
          total += each;
        run.rules.require(total == expected, "a collective's result is wrong");
        calls.succeeded[rank] = number + 1;
        make_call(run, calls, ranks, rank, number + 1);
      },
      [=, &run, &calls] { shrink(run, calls, ranks, rank); });
}

} // namespace

void reduce_and_shrink(stage& run) {
  auto& calls = run.keep<series>(series{words(run.time.below(6))});
  std::ranges::generate(calls.lengths,
                        [&] { return run.any_size() / (run.nodes.size() < 64 ? 8 : 512); });
  const std::string scope = std::to_string(++run.serial);
  for (const int rank : run.everyone())
    run.rules.later(spread, [=, &run, &calls] {
      make_call(run, calls, run.nodes.world(rank).scope(scope), rank, 0);
    });
}

/// All wait for what will never come, until one revokes. Whoever is freed joins two agreements.
void revoke_and_agree(stage& run) {
  const std::string scope = std::to_string(++run.serial);
  const int revoker = run.any_rank();
  auto& outcomes = run.keep<std::array<std::map<int, consensus>, 2>>();
  const auto check = [&run, &outcomes](std::size_t round, int rank, const consensus& mine) {
    const bool is_whole = !run.rules.is_excused({{}, rank, run.everyone()});
    for (const int other : run.everyone())
      run.rules.require((mine.flags >> other % 64 & 1) == 0 ||
                            std::ranges::count(mine.lost, other) != 0,
                        "an agreement lacks a survivor's flags");
    run.rules.require(mine.lost.empty() || !is_whole, "a rank had no say");
    for (const auto& [other, theirs] : outcomes.at(round))
      run.rules.require(
          (theirs.flags == mine.flags && theirs.lost == mine.lost) ||
              run.rules.is_excused({{}, rank, {rank, other}}) ||
              std::ranges::count(mine.lost, other) + std::ranges::count(theirs.lost, rank) != 0,
          "two survivors have agreed on different things");
    outcomes.at(round).emplace(rank, mine);
  };
  for (const int rank : run.everyone()) {
    run.rules.later(spread, [=, &run] {
      const group ranks = run.nodes.world(rank).scope(scope);
      const auto unexpected = [&run](request& /*done*/) {
        run.rules.require(false, "a call on a revoked group has succeeded");
      };
      const judge::claim about{"a call on a revoked group", rank, run.everyone(), false, true};
      if (rank != revoker)
        run.rules.follow(about, ranks.barrier({.tag = 1}), unexpected);
      run.rules.follow(about,
                       ranks.send(run.any_rank(), 1, bytes(run.any_size()), {.synchronous = true}),
                       unexpected);
      // This receive names the revoker, so it also ends if that rank is lost before it revokes.
      run.rules.follow(about, ranks.recv(revoker, 2, bytes{}), unexpected, [=, &run] {
        if (run.rules.is_excused(about))
          ranks.revoke();
        for (std::size_t round = 0; round < 2; ++round)
          run.rules.follow(
              {"an agreement", rank, {rank}}, ranks.agree(~(std::uint64_t{1} << rank % 64)),
              [=](owning_request<consensus>& done) { check(round, rank, done.take()); });
      });
    });
  }
  run.rules.later(spread, [=, &run] { run.nodes.world(revoker).scope(scope).revoke(); });
}

} // namespace troupe::simulation
