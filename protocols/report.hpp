// What a member says of itself to `troupe status`.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <troupe/cluster_state.hpp>

namespace troupe::protocols {

/// Actors' messages, to and from other nodes, since the node started.
struct traffic {
  std::uint64_t messages_sent = 0;
  std::uint64_t bytes_sent = 0;
  std::uint64_t messages_received = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t messages_refused = 0; ///< For lack of room.
  std::uint64_t bytes_queued = 0;     ///< At present.
};

struct node_report {
  std::string id;
  std::string address;
  std::vector<std::string> services = {}; ///< Its published names.
  std::uint64_t clients = 0;
  protocols::traffic traffic = {};
  cluster_state state = {};
  std::vector<std::string> unreachable = {}; ///< The members that it does not hear, by address.
  std::vector<std::string> singletons = {};  ///< Those that it owns.
  std::vector<std::string> entity_types = {};
  bool is_asked = false; ///< It is the one that has gathered the reports.
};

/// As JSON, in the order of their addresses. Bytes that are not UTF-8 are replaced.
std::string format_reports(std::vector<node_report> members);

/// In Prometheus's text format.
std::string reports_to_prometheus(std::span<const node_report> members);

/// Throws `std::runtime_error`.
std::vector<node_report> parse_reports(std::string_view text);

} // namespace troupe::protocols
