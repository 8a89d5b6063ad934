// What a member says of itself to `troupe status`.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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
  std::vector<std::string> services; ///< Its published names.
  std::uint64_t clients = 0;
  protocols::traffic traffic;
};

/// As JSON, in the order of their addresses. Bytes that are not UTF-8 are replaced.
std::string format_reports(std::vector<node_report> members);

/// Throws `std::runtime_error`.
std::vector<node_report> parse_reports(std::string_view text);

} // namespace troupe::protocols
