// Within each domain, then among their leaders, then within again. Each part takes the algorithm
// that is cheapest for it.

#include "collectives/algorithm.hpp"

namespace troupe::collectives {
namespace {

task part_among(const task& job, collective_kind kind, team ranks, int root) {
  task part = job.as(kind);
  part.ranks = ranks;
  part.root = root;
  return part;
}

void build_two_level(builder& steps, const task& job) {
  const levels& tiers = *job.ranks.tiers;
  const auto domain_of = [&](int rank) { return tiers.domains[static_cast<std::size_t>(rank)]; };
  const int domain = domain_of(job.ranks.me);
  std::vector<int> near;
  std::vector<int> leaders;
  for (int rank = 0; rank < job.ranks.size; ++rank) {
    if (domain_of(rank) == domain)
      near.push_back(rank);
    if (domain_of(rank) == std::ssize(leaders))
      leaders.push_back(domain_of(rank) == domain_of(job.root) ? job.root : rank);
  }
  const auto index_in_domain = [&](int rank) {
    return static_cast<int>(std::ranges::find(near, rank) - near.begin());
  };
  const team within{static_cast<int>(near.size()), index_in_domain(job.ranks.me), tiers.within,
                    near};
  const int leader = index_in_domain(leaders[static_cast<std::size_t>(domain)]);
  const auto run = [&](const task& part) { choose(part).build(steps, part); };

  task among =
      part_among(job, job.kind, {tiers.count, domain, tiers.between, leaders}, domain_of(job.root));
  if (job.kind != collective_kind::broadcast) {
    task local = part_among(job, collective_kind::reduce, within, leader);
    if (job.kind == collective_kind::reduce && within.me == leader && job.ranks.me != job.root)
      local.out = steps.scratch(job.bytes);
    run(local);
    among.in = local.out;
  }
  if (within.me == leader)
    run(among);
  if (job.kind != collective_kind::reduce)
    run(part_among(job, collective_kind::broadcast, within, leader));
}

std::optional<double> two_level_cost(const task& job) {
  const levels* const tiers = job.ranks.tiers;
  if (tiers == nullptr || (!job.commutes && !tiers->in_order) ||
      (job.kind != collective_kind::broadcast && job.kind != collective_kind::reduce &&
       job.kind != collective_kind::allreduce))
    return std::nullopt;
  const auto cost_of = [&](collective_kind kind, int size, const link_costs& costs) {
    const task part = part_among(job, kind, {size, 0, costs}, 0);
    return *choose(part).cost(part);
  };
  double total = cost_of(job.kind, tiers->count, tiers->between);
  if (job.kind != collective_kind::broadcast)
    total += cost_of(collective_kind::reduce, tiers->largest, tiers->within);
  if (job.kind != collective_kind::reduce)
    total += cost_of(collective_kind::broadcast, tiers->largest, tiers->within);
  return total;
}

} // namespace

constinit const algorithm two_level{"two_level", two_level_cost, build_two_level};

} // namespace troupe::collectives
