// An operator's commands, as a client of a cluster.

#include <algorithm>
#include <thread>

#include <fmt/format.h>
#include <troupe/troupe.hpp>

#include "actors/api/inspection.hpp"
#include "cli/commands.hpp"
#include "drivers/ip/address.hpp"

namespace troupe::cli {
namespace {

using namespace std::chrono_literals;
using protocols::node_report;

/// Quoted, if it could be taken for more than one name or upset a terminal.
std::string shown(const std::string& name) {
  const std::string quoted = fmt::format("{:?}", name);
  return quoted.size() == name.size() + 2 && name.find_first_of(" ,") == std::string::npos ? name
                                                                                           : quoted;
}

std::string listed(const std::vector<std::string>& names) {
  std::vector<std::string> all;
  std::ranges::transform(names, std::back_inserter(all), shown);
  return all.empty() ? "-" : fmt::to_string(fmt::join(all, ", "));
}

void print_table(const std::vector<node_report>& members) {
  std::size_t width = std::string_view{"address"}.size();
  for (const node_report& each : members)
    width = std::max(width, each.address.size());
  const auto row = [&](const auto& id, const auto& address, const auto&... rest) {
    fmt::print("{:<16}  {:<{}}", id, address, width);
    fmt::print("  {:>7}  {:>10}  {:>12}  {:>10}  {:>12}  {:>10}  {:>7}  {}\n", rest...);
  };
  row("member", "address", "clients", "sent", "bytes", "received", "bytes", "queued", "refused",
      "services");
  for (const node_report& each : members) {
    const protocols::traffic& so_far = each.traffic;
    row(shown(each.id), shown(each.address), each.clients, so_far.messages_sent, so_far.bytes_sent,
        so_far.messages_received, so_far.bytes_received, so_far.bytes_queued,
        so_far.messages_refused, listed(each.services));
  }
}

void print_standing(const node_report& asked, const std::vector<node_report>& members) {
  const cluster_state& state = asked.state;
  if (state.view == 0)
    return fmt::print("\nview: none; {} is waiting to join\n", shown(asked.address));
  fmt::print("\nview: {}\nquorum: {}; {} hears {} of {} members\n", state.view,
             state.is_serving ? "yes" : "no", shown(asked.address),
             state.members - state.unreachable, state.members);
  if (!asked.unreachable.empty())
    fmt::print("unreachable: {}\n", listed(asked.unreachable));
  std::map<std::string, std::vector<std::string>> hosts;
  for (const node_report& each : members) {
    for (const std::string& name : each.singletons)
      hosts["singleton " + shown(name)].push_back(each.address);
    for (const std::string& type : each.entity_types)
      hosts["entities " + shown(type)].push_back(each.address);
  }
  for (const auto& [role, addresses] : hosts)
    fmt::print("{}: {}\n", role, listed(addresses));
}

/// A shell that has a service's variables must not turn this client into a member.
node make_client(const status_options& options) {
  return node{{.settings = {{"listen", "auto"}, {"join", "auto"}, {"key_file", options.key_file}}}};
}

const node_report& asked_in(const std::vector<node_report>& members) {
  const auto asked = std::ranges::find_if(members, &node_report::is_asked);
  if (asked == members.end())
    throw std::runtime_error{"the member that was asked has not reported on itself"};
  return *asked;
}

} // namespace

int status(const status_options& options) {
  const node client = make_client(options);
  const auto [members, silent] =
      actors::describe_cluster(client, client.connect(options.address), 2s);
  const node_report& asked = asked_in(members);
  if (options.json) {
    fmt::print("{}\n", protocols::format_reports(members));
  } else if (options.prometheus) {
    fmt::print("{}", protocols::reports_to_prometheus(members));
  } else {
    print_table(members);
    print_standing(asked, members);
  }
  for (const std::string& each : silent)
    fmt::print(stderr, "troupe: no answer from {}\n", each);
  if (!asked.state.is_serving)
    fmt::print(stderr, "troupe: {} is not serving, since it is outside its cluster's majority\n",
               shown(asked.address));
  return silent.empty() && asked.state.is_serving ? 0 : 1;
}

int down(const status_options& options) {
  const node client = make_client(options);
  const peer server = client.connect(options.address);
  const std::uint64_t before =
      asked_in(actors::describe_cluster(client, server, 200ms).members).state.view;
  std::set<std::string> dead;
  for (const std::string& each : options.dead)
    dead.insert(drivers::has_port(each) ? drivers::resolve(each).endpoints.at(0).text() : each);
  actors::declare_dead(client, server, std::move(dead));
  for (const deadline limit{10s};; std::this_thread::sleep_for(50ms)) {
    const node_report asked = asked_in(actors::describe_cluster(client, server, 200ms).members);
    if (asked.state.is_serving && asked.state.view != before) {
      fmt::print("{} serves in the view {}, which has {} member{}\n", shown(asked.address),
                 asked.state.view, asked.state.members, asked.state.members == 1 ? "" : "s");
      return 0;
    }
    if (std::chrono::steady_clock::now() > limit.when())
      throw std::runtime_error{fmt::format("{} does not serve yet; name all that are dead among {}",
                                           shown(asked.address), listed(asked.unreachable))};
  }
}

} // namespace troupe::cli
