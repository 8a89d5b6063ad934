#include "cli/links.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <troupe/troupe.hpp>

#include "actors/api/inspection.hpp"
#include "cli/environment_settings.hpp"
#include "cli/figures.hpp"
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
        fmt::format("to {}{}{}: {}, {}, {}", each.their_name, traits.fabric.empty() ? "" : " over ",
                    traits.fabric, describe_latency(traits.latency),
                    describe_bandwidth(traits.bandwidth),
                    each.joint.measured ? "measured" : "declared"));
  }
  const protocols::rail_end& quickest = plan.rails.front().joint;
  const std::uint64_t eager = protocols::eager_limit(quickest, settings.eager_limit);
  add("up to " + format_size(eager), "eager on " + quickest.name);
  std::string last = describe_split(plan, eager + 1, settings);
  add("above that", last);
  for (std::uint64_t bytes = 128 << 10; bytes <= 64 << 20; bytes *= 8)
    if (const std::string next = describe_split(plan, bytes, settings); next != last)
      add("at " + format_size(bytes), last = next);
  for (const auto& [name, why] : plan.passed_over)
    add("not " + name, why);
  return text;
}

/// Peers whose links are alike share an entry.
std::string describe_links(const node& self, const protocols::settings& settings, bool& complete) {
  const group world = self.world();
  std::vector<std::pair<std::string, std::vector<int>>> entries;
  for (int rank = 0; rank < world.size(); ++rank) {
    std::string text;
    try {
      if (rank == world.rank() && world.size() > 1)
        continue;
      text = describe(actors::inspect(self, rank), settings);
    } catch (const error& failure) {
      text = fmt::format("  {}\n", failure.what());
      complete = false;
    }
    auto entry = std::ranges::find(entries, text, [](const auto& each) { return each.first; });
    (entry != entries.end() ? *entry : entries.emplace_back(text, 0)).second.push_back(rank);
  }
  std::string all;
  for (const auto& [text, ranks] : entries)
    all += fmt::format("rank {} to rank{} {}\n{}", world.rank(), ranks.size() > 1 ? "s" : "",
                       fmt::join(ranks, ", "), text);
  return all;
}

} // namespace

int show_links() {
  const node self;
  const group world = self.world();
  bool complete = true;
  const std::string own = describe_links(self, rank_settings(), complete);
  // Rank 0 may be among those that cannot be reached.
  if (!complete || world.rank() == 0)
    fmt::print("{}", own);
  if (!complete)
    return 1;
  if (world.rank() != 0)
    world.send(0, 0, own).wait();
  for (int rank = 1; rank < world.size() && world.rank() == 0; ++rank)
    fmt::print("{}", world.recv_new<std::string>(rank, 0).take());
  world.barrier().wait();
  return 0;
}

} // namespace troupe::cli
