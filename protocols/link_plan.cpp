#include "protocols/link_plan.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "protocols/wire.hpp"

namespace troupe::protocols {
namespace {

/// A rail with less than this share of the best bandwidth gains little, and holds up every
/// message if its figure is wrong.
constexpr std::uint64_t least_share = 10;

/// Why two ends do not meet; empty if they do.
std::string obstacle(const rail_end& mine, const rail_end& theirs, const link_facts& facts) {
  const std::string& from = mine.traits.address;
  const std::string& to = theirs.traits.address;
  if (mine.traits.fabric != theirs.traits.fabric)
    return fmt::format("it is on {}, and the peer on {}", mine.traits.fabric, theirs.traits.fabric);
  if (mine.needs_probe != theirs.needs_probe)
    return "only one of the two ends has a probe";
  if (from.empty() || to.empty() || (facts.one_host && from == to) ||
      std::ranges::any_of(facts.routes, [&](const ip_route& each) { return each.joins(from, to); }))
    return {};
  return fmt::format("no route leads from {} to {}", from, to);
}

/// The end that has already connected to the other dials. If both or neither have, the leader does.
bool dials(const rail_end& mine, const rail_end& theirs, const link_facts& facts) {
  const auto is_proven = [&](bool is_outgoing) {
    return std::ranges::count(facts.routes, ip_route{mine.traits.address, theirs.traits.address,
                                                     is_outgoing}) != 0;
  };
  return is_proven(true) == is_proven(false) ? facts.leads : is_proven(true);
}

rail_end joint_of(const rail_end& mine, const rail_end& theirs, bool one_host) {
  rail_end joint = mine;
  rail_traits& both = joint.traits;
  const rail_traits& other = theirs.traits;
  // A measurement covers the whole way, so it beats what the other end declares.
  if (mine.measured == theirs.measured) {
    both.latency = (both.latency + other.latency) / 2;
    both.bandwidth = std::min(both.bandwidth, other.bandwidth);
  } else if (theirs.measured) {
    both.latency = other.latency;
    both.bandwidth = other.bandwidth;
  }
  both.host_only = both.host_only && other.host_only;
  both.reads = both.reads && other.reads;
  both.writes = both.writes && other.writes;
  both.immediate = both.immediate && other.immediate;
  both.encrypts = !one_host && (both.encrypts || other.encrypts);
  joint.packet_bytes = std::min(mine.packet_bytes, theirs.packet_bytes);
  joint.large_only = mine.large_only || theirs.large_only;
  joint.measured = mine.measured || theirs.measured;
  joint.needs_waking = theirs.needs_waking;
  return joint;
}

const probe_result* probe_of(const link_facts& facts, std::size_t mine, std::size_t theirs) {
  const auto is_about = [&](const probe_result& each) {
    return (each.mine == mine || each.mine == probe_result::any) &&
           (each.theirs == theirs || each.theirs == probe_result::any);
  };
  const auto found = std::ranges::find_if(facts.probes, is_about);
  return found != facts.probes.end() ? &*found : nullptr;
}

/// Whether either end has passed with another partner, to which it is still connected.
bool is_taken(const link_facts& facts, std::size_t mine, std::size_t theirs) {
  return std::ranges::any_of(facts.probes, [&](const probe_result& each) {
    return each.failure.empty() && (each.mine == mine) != (each.theirs == theirs);
  });
}

/// Why the probes so far rule out two ends that meet; empty if they do not.
std::string probe_objection(const link_facts& facts, std::size_t mine, std::size_t theirs) {
  if (const probe_result* const probed = probe_of(facts, mine, theirs))
    return probed->failure;
  if (is_taken(facts, mine, theirs))
    return "the peer's NICs have other partners";
  return facts.mine[mine].needs_probe && !facts.probes_more
             ? "it was not tried, since too many others have failed"
             : "";
}

/// The product of a short message's time and a long one's, so that a factor in either counts alike.
double cost_of(const rail_traits& traits) {
  constexpr double long_message = 1 << 20;
  const double latency = std::max(1.0, static_cast<double>(traits.latency.count()));
  return latency * (latency + long_message * 1e9 / static_cast<double>(traits.bandwidth));
}

/// Whether `pair` joins two NICs that are probably not cabled together. Separate InfiniBand fabrics
/// look alike, so only names tell them apart. A host with more NICs than a link takes is trusted to
/// have one fabric until a probe fails, since each of its ranks should open only its own NICs.
bool is_crossed(const rail& pair, const link_facts& facts) {
  const auto is_alike = [&](const rail_end& end) {
    return end.needs_probe && end.traits.fabric == pair.joint.traits.fabric;
  };
  const bool has_failure =
      std::ranges::any_of(facts.probes, [](const auto& each) { return !each.failure.empty(); });
  const auto most = std::max(std::ranges::count_if(facts.mine, is_alike),
                             std::ranges::count_if(facts.theirs, is_alike));
  return pair.joint.needs_probe && pair.joint.name != pair.their_name &&
         (has_failure || std::cmp_less_equal(most, max_rails));
}

/// The network with the least cost comes first, and within it the quickest pair.
void sort_best_first(std::vector<rail>& pairs, const link_facts& facts) {
  const auto network_of = [](const rail& each) {
    return std::pair{std::string{driver_of(each.joint.name)}, each.joint.traits.fabric};
  };
  std::map<std::pair<std::string, std::string>, double> costs;
  for (const rail& each : pairs) {
    double& least = costs.try_emplace(network_of(each), HUGE_VAL).first->second;
    least = each.joint.large_only ? least : std::min(least, cost_of(each.joint.traits));
  }
  const auto place_of = [&](const rail& each) {
    const std::uint8_t own = facts.mine[each.mine].preference;
    const std::uint8_t other = facts.theirs[each.theirs].preference;
    return std::tuple{each.joint.large_only,
                      costs.at(network_of(each)),
                      is_crossed(each, facts),
                      each.joint.traits.latency,
                      ~each.joint.traits.bandwidth,
                      own + other,
                      each.joint.name != each.their_name,
                      facts.leads ? own : other,
                      facts.leads ? each.mine : each.theirs,
                      facts.leads ? each.theirs : each.mine};
  };
  std::map<decltype(place_of(pairs.front())), rail> sorted;
  for (rail& each : pairs) {
    const auto place = place_of(each);
    sorted.emplace(place, std::move(each));
  }
  std::ranges::transform(sorted, pairs.begin(), [](auto& each) { return std::move(each.second); });
}

/// Every pair of ends that meet, best first. Notes in `reasons` why a local end meets none.
std::vector<rail> candidates_of(const link_facts& facts, std::vector<std::string>& reasons) {
  std::vector<rail> found;
  for (std::size_t i = 0; i < facts.mine.size(); ++i) {
    const rail_end& mine = facts.mine[i];
    reasons.push_back(fmt::format("the peer offers no {} rail", driver_of(mine.name)));
    for (std::size_t k = 0; k < facts.theirs.size(); ++k) {
      const rail_end& theirs = facts.theirs[k];
      if (driver_of(mine.name) != driver_of(theirs.name))
        continue;
      std::string why = obstacle(mine, theirs, facts);
      if (why.empty())
        why = probe_objection(facts, i, k);
      if (why.empty())
        found.push_back({i, k, theirs.name, joint_of(mine, theirs, facts.one_host), true,
                         theirs.traits.address, dials(mine, theirs, facts)});
      else
        reasons.back() = std::move(why);
    }
  }
  sort_best_first(found, facts);
  return found;
}

/// Why the local end `mine` is not used, if that is a failure.
std::string failure_of(const link_facts& facts, std::size_t mine) {
  const auto found = std::ranges::find_if(facts.probes, [&](const probe_result& each) {
    return !each.failure.empty() && each.mine == mine;
  });
  return found != facts.probes.end() ? found->failure : "";
}

bool same_nic(const rail_end& one, const rail_end& other) {
  return one.name == other.name ||
         (!one.traits.address.empty() && one.traits.address == other.traits.address);
}

/// Why `next` does not join the rails chosen so far; empty if it does.
std::string objection(const rail& next, std::span<const rail> chosen, const link_facts& facts) {
  if (chosen.empty())
    return next.joint.large_only ? "it cannot carry a small track (trk_rdv)" : "";
  const std::string& first = chosen.front().joint.name;
  if (driver_of(next.joint.name) != driver_of(first) && !next.joint.large_only)
    return fmt::format("{} is quicker", first);
  for (const rail& taken : chosen)
    if (same_nic(facts.mine[taken.mine], facts.mine[next.mine]) ||
        same_nic(facts.theirs[taken.theirs], facts.theirs[next.theirs]))
      return fmt::format("{} uses the same NIC", taken.joint.name);
  return chosen.size() < max_rails ? "" : fmt::format("a link has at most {} rails", max_rails);
}

} // namespace

bool link_plan::uses(std::string_view name) const noexcept {
  return std::ranges::any_of(rails, [&](const rail& each) { return each.joint.name == name; });
}

link_plan plan_link(const link_facts& facts) {
  std::vector<std::string> reasons;
  link_plan plan;
  std::uint64_t widest = 0;
  std::vector<std::string> their_alternatives;
  for (rail& next : candidates_of(facts, reasons)) {
    if (!next.joint.large_only && std::ranges::count(plan.alternatives, next.joint.name) == 0 &&
        std::ranges::count(their_alternatives, next.their_name) == 0) {
      plan.alternatives.push_back(next.joint.name);
      their_alternatives.push_back(next.their_name);
    }
    reasons[next.mine] = objection(next, plan.rails, facts);
    if (reasons[next.mine].empty())
      widest = std::max(widest, plan.rails.emplace_back(std::move(next)).joint.traits.bandwidth);
  }
  for (rail& each : plan.rails) {
    each.carries_large = each.joint.traits.bandwidth >= widest / least_share;
    reasons[each.mine] = each.carries_large || &each == &plan.rails.front()
                             ? ""
                             : "it has under a tenth of the best rail's bandwidth";
  }
  std::erase_if(plan.rails, [&](const rail& each) { return !reasons[each.mine].empty(); });
  for (std::size_t i = 0; i < reasons.size(); ++i) {
    if (reasons[i].empty() || plan.uses(facts.mine[i].name))
      continue;
    const std::string failure = failure_of(facts, i);
    plan.passed_over.push_back(
        {facts.mine[i].name, failure.empty() ? reasons[i] : failure, !failure.empty()});
  }
  return plan;
}

} // namespace troupe::protocols
