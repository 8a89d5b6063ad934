#include "protocols/report.hpp"

#include <algorithm>
#include <stdexcept>

#include <nlohmann/json.hpp>

namespace troupe::protocols {

using nlohmann::json;

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(traffic, messages_sent, bytes_sent, messages_received,
                                   bytes_received, messages_refused, bytes_queued)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(node_report, id, address, services, clients, traffic)

std::string format_reports(std::vector<node_report> members) {
  std::ranges::sort(members, {}, &node_report::address);
  return json{{"members", members}}.dump(2, ' ', false, json::error_handler_t::replace);
}

std::vector<node_report> parse_reports(std::string_view text) {
  try {
    return json::parse(text).at("members").get<std::vector<node_report>>();
  } catch (const json::exception& failure) {
    throw std::runtime_error{std::string{"a member's report is malformed: "} + failure.what()};
  }
}

} // namespace troupe::protocols
