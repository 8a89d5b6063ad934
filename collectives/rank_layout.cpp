#include "collectives/rank_layout.hpp"

#include <map>

namespace troupe::collectives {
namespace {

/// The costs of the worst rail among all ranks, since a collective waits for the slowest.
link_costs worst_of(std::span<const rank_location> all, rank_location::rail rank_location::*which) {
  constexpr double instructions = 100;
  link_costs worst;
  for (const rank_location& each : all) {
    const auto& [latency, bandwidth] = each.*which;
    worst.latency = std::max(worst.latency, static_cast<double>(latency));
    worst.per_byte =
        std::max(worst.per_byte, 1e9 / static_cast<double>(std::max<std::uint64_t>(bandwidth, 1)));
  }
  worst.gap = instructions + worst.latency / 2;
  return worst;
}

template <class Key>
int number_in(std::map<Key, int>& numbers, const Key& key) {
  return numbers.try_emplace(key, static_cast<int>(numbers.size())).first->second;
}

} // namespace

rank_layout::rank_layout(std::span<const rank_location> all, int rank)
    : topology{rank, 0, {}}, costs{worst_of(all, &rank_location::near)} {
  if (std::ranges::any_of(all, [](const rank_location& each) { return each.is_gpu_aware != 0; }))
    longest_for_driver = longest_staged;
  topology.is_crowded =
      std::ranges::any_of(all, [](const rank_location& each) { return each.is_crowded != 0; });
  std::map<std::uint64_t, int> hosts;
  std::map<std::pair<std::uint64_t, std::int64_t>, int> packages;
  for (const rank_location& each : all)
    topology.places.push_back(
        {number_in(hosts, each.host), number_in(packages, {each.host, each.package})});
  topology.hosts = static_cast<int>(hosts.size());
  if (packages.size() == 1)
    return;

  // No calibration tells packages apart, so a hop between them counts double.
  const bool networked = topology.hosts > 1;
  levels found{.count = static_cast<int>(networked ? hosts.size() : packages.size()),
               .within = costs,
               .between = networked ? worst_of(all, &rank_location::far)
                                    : link_costs{2 * costs.latency, costs.gap, 2 * costs.per_byte}};
  std::vector<int> sizes(static_cast<std::size_t>(found.count));
  for (const auto& [host, package] : topology.places)
    ++sizes[static_cast<std::size_t>(found.domains.emplace_back(networked ? host : package))];
  found.largest = std::ranges::max(sizes);
  found.in_order = std::ranges::is_sorted(found.domains);
  costs = found.between;
  // The ranks of a host share its NIC.
  if (networked) {
    costs.gap *= found.largest;
    costs.per_byte *= found.largest;
  }
  if (found.largest > 1)
    tiers = std::move(found);
}

} // namespace troupe::collectives
