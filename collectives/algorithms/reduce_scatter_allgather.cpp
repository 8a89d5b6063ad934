// Each rank first gets one part of the result, and then all gather the parts: Rabenseifner's
// allreduce, and van de Geijn's broadcast.

#include "collectives/algorithm.hpp"
#include "collectives/algorithms/hypercube.hpp"

namespace troupe::collectives {
namespace {

/// The nearest corners go first, which keeps the operands in order.
void halve_and_double(builder& steps, const hypercube& cube, int distance, extent mine, extent out,
                      std::uint64_t element) {
  if (distance == cube.corners)
    return;
  const partition halves{out.bytes, element, 2};
  const int kept = (cube.corner() & distance) != 0 ? 1 : 0;
  const extent result = halves.of(out, kept);
  steps.send(cube.across(distance), halves.of(mine, 1 - kept));
  steps.combine(cube.across(distance), result, halves.of(mine, kept), kept == 1);
  halve_and_double(steps, cube, 2 * distance, result, result, element);
  steps.send(cube.across(distance), result);
  steps.receive(cube.across(distance), halves.of(out, 1 - kept));
}

void build_in_parts(builder& steps, const task& job) {
  if (job.kind == collective_kind::broadcast) {
    task parts = job;
    parts.blocks = {job.bytes, 1, job.ranks.size};
    scatter_in_place(steps, parts);
    return spread_blocks(steps, parts, job.root);
  }
  const hypercube cube{job.ranks};
  cube.allreduce(steps, job, [&](extent mine) {
    halve_and_double(steps, cube, 1, mine, job.out, job.element);
  });
}

std::optional<double> cost_in_parts(const task& job) {
  const link_costs& costs = job.ranks.costs;
  if (job.kind == collective_kind::broadcast)
    return 2 * (job.ranks.rounds() * costs.messages(1.25, 0) + job.size() * costs.per_byte);
  if (job.kind != collective_kind::allreduce)
    return std::nullopt;
  const hypercube cube{job.ranks};
  double total = cube.pairing_cost(job.size());
  for (int parts = 2; parts <= cube.corners; parts *= 2)
    total += 2 * costs.messages(1, job.size() / parts) + job.size() / parts * reduce_per_byte;
  return total;
}

} // namespace

constinit const algorithm reduce_scatter_allgather{"reduce_scatter_allgather", cost_in_parts,
                                                   build_in_parts};

} // namespace troupe::collectives
