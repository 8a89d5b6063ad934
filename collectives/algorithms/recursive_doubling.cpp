// In round k, each rank exchanges all that it has with the one whose number differs in bit k. Both
// compute the same operation on the same operands, and so the same bits.

#include "collectives/algorithm.hpp"
#include "collectives/algorithms/hypercube.hpp"

namespace troupe::collectives {
namespace {

void allreduce_by_doubling(builder& steps, const task& job) {
  const hypercube cube{job.ranks};
  cube.allreduce(steps, job, [&](extent mine) {
    for (int distance = 1; distance < cube.corners; distance *= 2) {
      steps.send(cube.across(distance), mine);
      steps.combine(cube.across(distance), job.out, std::exchange(mine, job.out),
                    (cube.corner() & distance) != 0);
    }
  });
}

void allgather_by_doubling(builder& steps, const task& job) {
  const team& ranks = job.ranks;
  const hypercube cube{ranks};
  if (cube.sits_out()) {
    steps.send(ranks[ranks.me + 1], job.in);
    return steps.receive(ranks[ranks.me + 1], job.out);
  }
  steps.copy(job.blocks.of(job.out, ranks.me), job.in);
  if (cube.is_paired())
    steps.receive(ranks[ranks.me - 1], job.blocks.of(job.out, ranks.me - 1));
  for (int distance = 1; distance < cube.corners; distance *= 2) {
    const auto held_by = [&](int corner) {
      const int first = corner & -distance;
      return job.blocks.of(job.out, cube.first_of(first), cube.first_of(first + distance));
    };
    steps.send(cube.across(distance), held_by(cube.corner()));
    steps.receive(cube.across(distance), held_by(cube.corner() ^ distance));
  }
  if (cube.is_paired())
    steps.send(ranks[ranks.me - 1], job.out);
}

void scan_by_doubling(builder& steps, const task& job) {
  const team& ranks = job.ranks;
  extent mine = job.in;
  for (int distance = 1; distance < ranks.size; distance *= 2) {
    if (ranks.me + distance < ranks.size)
      steps.send(ranks[ranks.me + distance], mine);
    if (ranks.me >= distance)
      steps.combine(ranks[ranks.me - distance], job.out, std::exchange(mine, job.out), true);
  }
  steps.copy(job.out, mine);
}

/// Each rank passes on its inclusive prefix, and keeps the exclusive prefix in `job.out`.
void exscan_by_doubling(builder& steps, const task& job) {
  const team& ranks = job.ranks;
  const extent inclusive = steps.scratch(job.in.bytes);
  steps.copy(inclusive, job.in);
  for (int distance = 1; distance < ranks.size; distance *= 2) {
    if (ranks.me + distance < ranks.size)
      steps.send(ranks[ranks.me + distance], inclusive);
    if (ranks.me < distance)
      continue;
    const extent theirs = steps.spare(job.in.bytes);
    steps.receive(ranks[ranks.me - distance], theirs);
    distance == 1 ? steps.copy(job.out, theirs) : steps.reduce(job.out, theirs, job.out);
    if (ranks.me + 2 * distance < ranks.size)
      steps.reduce(inclusive, theirs, inclusive);
  }
}

void build_doubling(builder& steps, const task& job) {
  if (job.kind == collective_kind::allreduce)
    allreduce_by_doubling(steps, job);
  else if (job.kind == collective_kind::allgather)
    allgather_by_doubling(steps, job);
  else if (job.kind == collective_kind::exscan)
    exscan_by_doubling(steps, job);
  else
    scan_by_doubling(steps, job);
}

std::optional<double> doubling_cost(const task& job) {
  const hypercube cube{job.ranks};
  const link_costs& costs = job.ranks.costs;
  const double round = costs.messages(1, job.size()) + job.size() * reduce_per_byte;
  switch (job.kind) {
  case collective_kind::allreduce:
    return cube.dimensions() * round + cube.pairing_cost(job.size());
  case collective_kind::allgather:
    return cube.dimensions() * costs.messages(1, 0) + cube.pairing_cost(job.size()) +
           job.size() * (cube.corners - 1) / cube.corners * costs.per_byte;
  case collective_kind::scan:
  case collective_kind::exscan:
    return job.ranks.rounds() * round;
  default:
    return std::nullopt;
  }
}

} // namespace

constinit const algorithm recursive_doubling{"recursive_doubling", doubling_cost, build_doubling};

} // namespace troupe::collectives
