#include "cli/links.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <troupe/troupe.hpp>

#include "actors/api/inspection.hpp"
#include "cli/environment_settings.hpp"
#include "cli/figures.hpp"
#include "cli/json.hpp"
#include "protocols/cost_model.hpp"
#include "protocols/quantities.hpp"
#include "protocols/rendezvous.hpp"

namespace troupe::cli {
namespace {

using protocols::format_size;

std::string_view protocol_on(const protocols::rail& on, const protocols::settings& settings) {
  const auto ways = protocols::allowed_ways(on.joint.traits, settings.rdv_protocol);
  if (ways.read)
    return on.joint.traits.host_only ? "read or stream" : "read";
  if (ways.write)
    return ways.immediate ? "write with immediate" : "write";
  return "stream";
}

std::string describe_split(const protocols::link_plan& plan, std::uint64_t bytes,
                           const protocols::settings& settings) {
  const protocols::shares shares = protocols::split(plan.rails, bytes);
  std::vector<std::string> pieces;
  for (std::size_t i = 0; i < plan.rails.size(); ++i) {
    if (shares.at(i) == 0)
      continue;
    pieces.push_back(
        fmt::format("{} on {}", protocol_on(plan.rails[i], settings), plan.rails[i].joint.name));
    if (shares.at(i) != bytes)
      pieces.back() += fmt::format(" ({:.0f}%)", 100.0 * static_cast<double>(shares.at(i)) /
                                                     static_cast<double>(bytes));
  }
  return fmt::format("rendezvous by {}", fmt::join(pieces, " and "));
}

std::string describe(const protocols::link_plan& plan, const protocols::settings& settings) {
  std::string text;
  const auto add = [&](const std::string& label, const std::string& what) {
    text += fmt::format("  {:<18} {}\n", label, what);
  };
  for (const protocols::rail& each : plan.rails) {
    const rail_traits& traits = each.joint.traits;
    add("rail " + each.joint.name,
        fmt::format("to {}{}{}{}: {}, {}, {}", each.their_name,
                    traits.fabric.empty() ? "" : " over ", traits.fabric,
                    traits.encrypts ? ", encrypted" : "", describe_latency(traits.latency),
                    describe_bandwidth(traits.bandwidth), source_of_figures(each.joint.measured)));
  }
  const protocols::rail_end& quickest = plan.rails.front().joint;
  const std::uint64_t eager = protocols::eager_limit(quickest, settings.eager_limit);
  add("up to " + format_size(eager), "eager on " + quickest.name);
  std::string last = describe_split(plan, eager + 1, settings);
  add("above that", last);
  for (std::uint64_t bytes = 128 << 10; bytes <= 64 << 20; bytes *= 8)
    if (const std::string next = describe_split(plan, bytes, settings); next != last)
      add("at " + format_size(bytes), last = next);
  for (const protocols::link_plan::refusal& each : plan.passed_over)
    add("not " + each.name, each.why);
  return text;
}

json in_json(const protocols::link_plan& plan, const protocols::settings& settings) {
  json link{{"eager_limit", protocols::eager_limit(plan.rails.front().joint, settings.eager_limit)},
            {"rails", json::array()},
            {"passed_over", json::array()}};
  for (const protocols::rail& each : plan.rails)
    link["rails"].push_back({{"name", each.joint.name},
                             {"to", each.their_name},
                             {"fabric", each.joint.traits.fabric},
                             {"encrypted", each.joint.traits.encrypts},
                             {"figures", source_of_figures(each.joint.measured)},
                             {"latency", each.joint.traits.latency.count()},
                             {"bandwidth", each.joint.traits.bandwidth},
                             {"rendezvous", protocol_on(each, settings)}});
  for (const auto& [name, why, has_failed] : plan.passed_over)
    link["passed_over"].push_back({{"name", name}, {"reason", why}, {"failed", has_failed}});
  return link;
}

struct link_report {
  int to;
  std::optional<protocols::link_plan> plan = {};
  std::string failure = {}; ///< Why there is no plan.
};

std::vector<link_report> inspect_links(const node& self) {
  const group world = self.world();
  std::vector<link_report> links;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (rank == world.rank() && world.size() > 1)
      continue;
    try {
      links.push_back({rank, actors::inspect(self, rank)});
    } catch (const error& failure) {
      links.push_back({rank, std::nullopt, failure.what()});
    }
  }
  return links;
}

std::string links_in_json(int from, const std::vector<link_report>& links,
                          const protocols::settings& settings) {
  json all = json::array();
  for (const link_report& each : links) {
    json link{{"from", from}, {"to", each.to}};
    link.update(each.plan ? in_json(*each.plan, settings) : json{{"error", each.failure}});
    all.push_back(std::move(link));
  }
  return text_of(all);
}

void print_links(const std::vector<std::string>& parts, bool as_json) {
  if (!as_json)
    return fmt::print("{}", fmt::join(parts, ""));
  json all = json::array();
  for (const std::string& part : parts)
    for (const json& link : json::parse(part))
      all.push_back(link);
  print_json(all);
}

/// Peers whose links are alike share an entry.
std::string describe_links(int from, const std::vector<link_report>& links,
                           const protocols::settings& settings) {
  std::vector<std::pair<std::string, std::vector<int>>> entries;
  for (const link_report& link : links) {
    const std::string text =
        link.plan ? describe(*link.plan, settings) : fmt::format("  {}\n", link.failure);
    auto entry = std::ranges::find(entries, text, [](const auto& each) { return each.first; });
    (entry != entries.end() ? *entry : entries.emplace_back(text, 0)).second.push_back(link.to);
  }
  std::string all;
  for (const auto& [text, ranks] : entries)
    all += fmt::format("rank {} to rank{} {}\n{}", from, ranks.size() > 1 ? "s" : "",
                       fmt::join(ranks, ", "), text);
  return all;
}

} // namespace

int show_links(bool as_json) {
  const node self;
  const group world = self.world();
  const std::vector<link_report> links = inspect_links(self);
  std::vector parts{
      (as_json ? links_in_json : describe_links)(world.rank(), links, rank_settings())};
  // Rank 0 may be among those that cannot be reached.
  if (std::ranges::any_of(links, [](const link_report& each) { return !each.plan; })) {
    print_links(parts, as_json);
    return 1;
  }
  if (world.rank() != 0)
    world.send(0, 0, parts.front()).wait();
  for (int rank = 1; rank < world.size() && world.rank() == 0; ++rank)
    parts.push_back(world.recv_new<std::string>(rank, 0).take());
  if (world.rank() == 0)
    print_links(parts, as_json);
  world.barrier().wait();
  return 0;
}

} // namespace troupe::cli
