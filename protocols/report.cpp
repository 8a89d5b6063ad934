#include "protocols/report.hpp"

#include <algorithm>
#include <stdexcept>

#include <nlohmann/json.hpp>

namespace troupe {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(cluster_state, view, is_serving, members, unreachable, views,
                                   lapses, rejoins)
} // namespace troupe

namespace troupe::protocols {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(traffic, messages_sent, bytes_sent, messages_received,
                                   bytes_received, messages_refused, bytes_queued)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(node_report, id, address, services, clients, traffic, state,
                                   unreachable, singletons, entity_types, is_asked)

std::string format_reports(std::vector<node_report> members) {
  std::ranges::sort(members, {}, &node_report::address);
  return json{{"members", members}}.dump(2, ' ', false, json::error_handler_t::replace);
}

std::vector<node_report> parse_reports(std::string_view text) {
  // The library would cast any number to a count, which is undefined for one out of range.
  const auto counts_only = [](int /*depth*/, json::parse_event_t /*event*/, const json& value) {
    if (value.is_number() && !value.is_number_unsigned())
      throw std::runtime_error{"a member's report is malformed: " + value.dump() + " is no count"};
    return true;
  };
  try {
    return json::parse(text, counts_only).at("members").get<std::vector<node_report>>();
  } catch (const json::exception& failure) {
    throw std::runtime_error{std::string{"a member's report is malformed: "} + failure.what()};
  }
}

} // namespace troupe::protocols
