// Blocks travel round a ring, one step in each round. That moves the fewest bytes for any number of
// ranks, but rotates the operands.

#include "collectives/algorithm.hpp"

namespace troupe::collectives {
namespace {

/// Leaves this rank's block of the reduction in `result`.
void reduce_round_ring(builder& steps, const task& job, const partition& blocks, extent result) {
  const team& ranks = job.ranks;
  extent partial = blocks.of(job.in, ranks.wrap(ranks.me - 1));
  for (int round = 1; round < ranks.size; ++round) {
    steps.send(ranks[ranks.me + 1], partial);
    const extent mine = blocks.of(job.in, ranks.wrap(ranks.me - round - 1));
    partial = round + 1 == ranks.size ? result : steps.spare(mine.bytes);
    steps.combine(ranks[ranks.me - 1], partial, mine, true);
  }
  steps.copy(result, partial);
}

void gather_round_ring(builder& steps, const task& job, const partition& blocks) {
  const team& ranks = job.ranks;
  for (int round = 1; round < ranks.size; ++round) {
    steps.send(ranks[ranks.me + 1], blocks.of(job.out, ranks.wrap(ranks.me - round + 1)));
    steps.receive(ranks[ranks.me - 1], blocks.of(job.out, ranks.wrap(ranks.me - round)));
  }
}

void build_ring(builder& steps, const task& job) {
  if (job.kind == collective_kind::reduce_scatter)
    return reduce_round_ring(steps, job, job.blocks, job.out);
  if (job.kind == collective_kind::allgather) {
    steps.copy(job.blocks.of(job.out, job.ranks.me), job.in);
    return gather_round_ring(steps, job, job.blocks);
  }
  const partition blocks{job.bytes, job.element, job.ranks.size};
  reduce_round_ring(steps, job, blocks, blocks.of(job.out, job.ranks.me));
  gather_round_ring(steps, job, blocks);
}

std::optional<double> ring_cost(const task& job) {
  const double block = job.size() / job.ranks.size;
  const double lap = (job.ranks.size - 1) * job.ranks.costs.messages(1, block);
  const double reducing = lap + (job.ranks.size - 1) * block * reduce_per_byte;
  if (job.kind == collective_kind::allgather)
    return lap;
  if (job.kind == collective_kind::reduce_scatter && job.commutes)
    return reducing;
  if (job.kind == collective_kind::allreduce && job.commutes)
    return reducing + lap;
  return std::nullopt;
}

} // namespace

constinit const algorithm ring{"ring", ring_cost, build_ring};

} // namespace troupe::collectives
