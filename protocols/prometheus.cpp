#include <array>

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <troupe/counters.hpp>

#include "protocols/report.hpp"

namespace troupe {
namespace {

struct metric {
  const char* name;
  const char* help;
  amount traffic_counter::*direction;
  std::uint64_t amount::*unit;
};

constexpr std::array<metric, 4> metrics{{
    {"troupe_sent_messages_total", "Messages sent.", &traffic_counter::sent, &amount::messages},
    {"troupe_sent_bytes_total", "Payload sent.", &traffic_counter::sent, &amount::bytes},
    {"troupe_received_messages_total", "Messages received.", &traffic_counter::received,
     &amount::messages},
    {"troupe_received_bytes_total", "Payload received.", &traffic_counter::received,
     &amount::bytes},
}};

std::string escaped(const std::string& label) {
  return absl::StrReplaceAll(label, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}});
}

std::string labels_of(const traffic_counter& row) {
  return fmt::format(R"(node="{}",peer="{}",rank="{}",driver="{}",protocol="{}")",
                     to_string(row.node), to_string(row.peer),
                     row.rank ? fmt::to_string(*row.rank) : "", escaped(row.driver),
                     to_string(row.protocol));
}

std::string heading(std::string_view name, std::string_view help) {
  return fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help,
                     name.ends_with("_total") ? "counter" : "gauge");
}

using protocols::node_report;

struct member_metric {
  const char* name;
  const char* help;
  std::uint64_t (*value)(const node_report&);
};

// clang-format off
constexpr std::array<member_metric, 7> membership_metrics{{
    {"troupe_cluster_serving", "Whether the member is with the majority.", [](const node_report& it) { return std::uint64_t{it.state.is_serving ? 1U : 0U}; }},
    {"troupe_cluster_view", "The number of its view.", [](const node_report& it) { return it.state.view; }},
    {"troupe_cluster_members", "Members in its view.", [](const node_report& it) { return it.state.members; }},
    {"troupe_cluster_unreachable", "Members that it does not hear.", [](const node_report& it) { return it.state.unreachable; }},
    {"troupe_cluster_views_total", "Views that it has seen.", [](const node_report& it) { return it.state.views; }},
    {"troupe_cluster_lapses_total", "Times that it has stopped serving.", [](const node_report& it) { return it.state.lapses; }},
    {"troupe_cluster_rejoins_total", "Times that it has joined again.", [](const node_report& it) { return it.state.rejoins; }},
}};

constexpr std::array<member_metric, 7> service_metrics{{
    {"troupe_clients", "Clients that are connected.", [](const node_report& it) { return it.clients; }},
    {"troupe_actor_sent_messages_total", "Actors' messages sent.", [](const node_report& it) { return it.traffic.messages_sent; }},
    {"troupe_actor_sent_bytes_total", "Their bytes.", [](const node_report& it) { return it.traffic.bytes_sent; }},
    {"troupe_actor_received_messages_total", "Actors' messages received.", [](const node_report& it) { return it.traffic.messages_received; }},
    {"troupe_actor_received_bytes_total", "Their bytes.", [](const node_report& it) { return it.traffic.bytes_received; }},
    {"troupe_actor_refused_messages_total", "Actors' messages refused for lack of room.", [](const node_report& it) { return it.traffic.messages_refused; }},
    {"troupe_actor_queued_bytes", "Bytes of actors' messages that wait to leave.", [](const node_report& it) { return it.traffic.bytes_queued; }},
}};
// clang-format on

/// A member's address labels it, since its identity changes as it rejoins.
std::string series_of(std::span<const member_metric> wanted, std::span<const node_report> members) {
  std::string text;
  for (const member_metric& metric : wanted) {
    text += heading(metric.name, metric.help);
    for (const node_report& each : members)
      text += fmt::format(
          "{}{} {}\n", metric.name,
          each.address.empty() ? "" : fmt::format(R"({{member="{}"}})", escaped(each.address)),
          metric.value(each));
  }
  return text;
}

} // namespace

std::string to_prometheus(std::span<const traffic_counter> counters) {
  std::string text;
  for (const metric& each : metrics) {
    text += heading(each.name, each.help);
    for (const traffic_counter& row : counters)
      text +=
          fmt::format("{}{{{}}} {}\n", each.name, labels_of(row), row.*each.direction.*each.unit);
  }
  return text;
}

std::string to_prometheus(const cluster_state& state) {
  return series_of(membership_metrics,
                   std::array{node_report{.id = {}, .address = {}, .state = state}});
}

std::string protocols::reports_to_prometheus(std::span<const node_report> members) {
  std::string text = series_of(membership_metrics, members) + series_of(service_metrics, members) +
                     heading("troupe_singleton_owner", "1 for the member that owns a singleton.");
  for (const node_report& each : members)
    for (const std::string& name : each.singletons)
      text += fmt::format("troupe_singleton_owner{{member=\"{}\",singleton=\"{}\"}} 1\n",
                          escaped(each.address), escaped(name));
  return text;
}

} // namespace troupe
