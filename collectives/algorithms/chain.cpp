// A chain through all ranks, along which segments follow one another.

#include "collectives/algorithm.hpp"

namespace troupe::collectives {
namespace {

int segments_of(const task& job) {
  constexpr std::uint64_t shortest = 64 << 10;
  constexpr std::uint64_t most = 256;
  return static_cast<int>(
      std::clamp<std::uint64_t>((job.bytes + shortest - 1) / shortest, 1, most));
}

void pass_on(builder& steps, const task& job, extent data) {
  const team& ranks = job.ranks;
  if (ranks.me != job.root)
    steps.receive(ranks[ranks.me - 1], data);
  if (ranks.wrap(ranks.me + 1) != job.root)
    steps.send(ranks[ranks.me + 1], data);
}

/// A chain from each end leads to `root`, which keeps the operands in order.
void reduce_towards(builder& steps, const team& ranks, int root, extent mine,
                    std::optional<extent> into) {
  const bool from_below = ranks.me <= root && ranks.me != 0;
  const bool from_above = ranks.me >= root && ranks.me != ranks.size - 1;
  if (!into && (from_below || from_above))
    into = steps.spare(mine.bytes);
  if (from_below)
    steps.combine(ranks[ranks.me - 1], *into, std::exchange(mine, *into), true);
  if (from_above)
    steps.combine(ranks[ranks.me + 1], *into, std::exchange(mine, *into), false);
  if (ranks.me != root)
    steps.send(ranks[ranks.me + (ranks.me < root ? 1 : -1)], mine);
  if (into)
    steps.copy(*into, mine);
}

void build_chain(builder& steps, const task& job) {
  const int count = segments_of(job);
  const partition segments{job.bytes, job.element, count};
  const bool scans = job.kind == collective_kind::scan;
  const int root = scans ? job.ranks.size - 1 : job.root;
  const bool keeps = scans || job.ranks.me == root;
  if (job.kind != collective_kind::broadcast)
    for (int each = 0; each < count; ++each)
      reduce_towards(steps, job.ranks, root, segments.of(job.in, each),
                     keeps ? std::optional{segments.of(job.out, each)} : std::nullopt);
  if (job.kind == collective_kind::broadcast || job.kind == collective_kind::allreduce)
    for (int each = 0; each < count; ++each)
      pass_on(steps, job, segments.of(job.out, each));
}

std::optional<double> chain_cost(const task& job) {
  const double count = segments_of(job);
  const double segment = job.size() / count;
  // A rank in the middle pays for each segment twice.
  const double passing =
      (job.ranks.size - 1) * job.ranks.costs.messages(1, segment) +
      (count - 1) * (2 * job.ranks.costs.gap + segment * job.ranks.costs.per_byte);
  const double reducing = passing + (job.ranks.size + count - 2) * segment * reduce_per_byte;
  switch (job.kind) {
  case collective_kind::broadcast:
    return passing;
  case collective_kind::reduce:
  case collective_kind::scan:
    return reducing;
  case collective_kind::allreduce:
    return reducing + passing;
  default:
    return std::nullopt;
  }
}

} // namespace

constinit const algorithm chain{"chain", chain_cost, build_chain};

} // namespace troupe::collectives
