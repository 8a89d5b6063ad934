// Asks a cluster for its members, as a client.

#include <algorithm>

#include <fmt/format.h>
#include <troupe/troupe.hpp>

#include "actors/api/inspection.hpp"
#include "cli/commands.hpp"

namespace troupe::cli {
namespace {

/// Quoted, if it could be taken for more than one name or upset a terminal.
std::string shown(const std::string& name) {
  const std::string quoted = fmt::format("{:?}", name);
  return quoted.size() == name.size() + 2 && name.find_first_of(" ,") == std::string::npos ? name
                                                                                           : quoted;
}

void print_table(const std::vector<protocols::node_report>& members) {
  std::size_t width = std::string_view{"address"}.size();
  for (const protocols::node_report& each : members)
    width = std::max(width, each.address.size());
  const auto row = [&](const auto& id, const auto& address, const auto&... rest) {
    fmt::print("{:<16}  {:<{}}", id, address, width);
    fmt::print("  {:>7}  {:>10}  {:>12}  {:>10}  {:>12}  {:>10}  {:>7}  {}\n", rest...);
  };
  row("member", "address", "clients", "sent", "bytes", "received", "bytes", "queued", "refused",
      "services");
  for (const protocols::node_report& each : members) {
    std::vector<std::string> services;
    std::ranges::transform(each.services, std::back_inserter(services), shown);
    const protocols::traffic& so_far = each.traffic;
    row(shown(each.id), shown(each.address), each.clients, so_far.messages_sent, so_far.bytes_sent,
        so_far.messages_received, so_far.bytes_received, so_far.bytes_queued,
        so_far.messages_refused,
        services.empty() ? "-" : fmt::to_string(fmt::join(services, ", ")));
  }
}

} // namespace

int status(const status_options& options) {
  // A shell that has a service's variables must not make a member of this.
  const node client{
      {.settings = {{"listen", "auto"}, {"join", "auto"}, {"key_file", options.key_file}}}};
  const auto [members, silent] =
      actors::describe_cluster(client, client.connect(options.address), std::chrono::seconds{5});
  if (options.json)
    fmt::print("{}\n", protocols::format_reports(members));
  else
    print_table(members);
  for (const std::string& each : silent)
    fmt::print(stderr, "troupe: no answer from {}\n", each);
  return silent.empty() ? 0 : 1;
}

} // namespace troupe::cli
