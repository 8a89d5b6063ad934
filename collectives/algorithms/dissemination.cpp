// In round k, each rank talks to those 2^k away round the ring. With data, these are Bruck's
// allgather and alltoall.

#include "collectives/algorithm.hpp"

namespace troupe::collectives {
namespace {

void dissemination_barrier(builder& steps, const team& ranks) {
  for (int distance = 1; distance < ranks.size; distance *= 2) {
    steps.send(ranks[ranks.me + distance], {});
    steps.receive(ranks[ranks.me - distance], {});
  }
}

/// A block travels the binary digits of its distance, one in each round.
void bruck_alltoall(builder& steps, const task& job) {
  const team& ranks = job.ranks;
  const partition& blocks = job.blocks;
  const extent by_distance = steps.scratch(job.bytes);
  const int after = ranks.size - ranks.me;
  steps.copy(blocks.of(by_distance, 0, after), blocks.of(job.in, ranks.me, ranks.size));
  steps.copy(blocks.of(by_distance, after, ranks.size), blocks.of(job.in, 0, ranks.me));
  const extent leaving = steps.scratch(blocks.start(ranks.size / 2));
  const extent coming = steps.scratch(leaving.bytes);
  for (int digit = 1; digit < ranks.size; digit *= 2) {
    const auto for_each_run = [&](auto visit) {
      std::uint64_t packed = 0;
      for (int first = digit; first < ranks.size; first += 2 * digit) {
        const extent run = blocks.of(by_distance, first, std::min(first + digit, ranks.size));
        visit(run, std::exchange(packed, packed + run.bytes));
      }
      return packed;
    };
    const std::uint64_t bytes = for_each_run(
        [&](extent run, std::uint64_t at) { steps.copy(leaving.part(at, run.bytes), run); });
    steps.send(ranks[ranks.me + digit], leaving.part(0, bytes));
    steps.receive(ranks[ranks.me - digit], coming.part(0, bytes));
    for_each_run(
        [&](extent run, std::uint64_t at) { steps.copy(run, coming.part(at, run.bytes)); });
  }
  for (int distance = 0; distance < ranks.size; ++distance)
    steps.copy(blocks.of(job.out, ranks.wrap(ranks.me - distance)),
               blocks.of(by_distance, distance));
}

void build_dissemination(builder& steps, const task& job) {
  if (job.kind == collective_kind::allreduce)
    return dissemination_barrier(steps, job.ranks);
  if (job.kind == collective_kind::alltoall)
    return bruck_alltoall(steps, job);
  steps.copy(job.blocks.of(job.out, job.ranks.me), job.in);
  spread_blocks(steps, job, std::nullopt);
}

std::optional<double> dissemination_cost(const task& job) {
  const team& ranks = job.ranks;
  const double rounds = ranks.rounds();
  if (job.kind == collective_kind::allreduce && job.bytes == 0)
    return rounds * ranks.costs.messages(1, 0);
  // Some runs of blocks wrap round, and take two messages.
  if (job.kind == collective_kind::allgather)
    return rounds * ranks.costs.messages(1.5, 0) +
           job.size() * (ranks.size - 1) / ranks.size * ranks.costs.per_byte;
  constexpr double per_copy = 20;
  if (job.kind == collective_kind::alltoall)
    return rounds * ranks.costs.messages(1, job.size() / 2) +
           (rounds + 2) * job.size() * copy_per_byte + 3 * per_copy * ranks.size;
  return std::nullopt;
}

} // namespace

constinit const algorithm dissemination{"dissemination", dissemination_cost, build_dissemination};

void spread_blocks(builder& steps, const task& job, std::optional<int> has_all) {
  const team& ranks = job.ranks;
  for (int held = 1; held < ranks.size; held *= 2) {
    const auto from_block = [&](int first, auto transfer) {
      const int last = first + std::min(held, ranks.size - held);
      transfer(job.blocks.of(job.out, first, std::min(last, ranks.size)));
      if (last > ranks.size)
        transfer(job.blocks.of(job.out, 0, last - ranks.size));
    };
    if (ranks.wrap(ranks.me - held) != has_all)
      from_block(ranks.me, [&](extent run) { steps.send(ranks[ranks.me - held], run); });
    if (ranks.me != has_all)
      from_block(ranks.wrap(ranks.me + held),
                 [&](extent run) { steps.receive(ranks[ranks.me + held], run); });
  }
}

} // namespace troupe::collectives
