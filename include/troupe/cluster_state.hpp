// What a cluster tells its actors. See docs/services.md.
#pragma once

#include <cstdint>
#include <string>

#include <troupe/peer.hpp>

namespace troupe {

/// Where a node stands in its cluster.
struct cluster_state {
  peer self{};                   ///< The node's identity, which is new after each removal.
  std::uint64_t view = 0;        ///< The current view's number, which only rises; 0 for none.
  bool is_serving = false;       ///< It is with the majority, and holds its lease.
  std::uint64_t members = 0;     ///< How many members that view has.
  std::uint64_t unreachable = 0; ///< How many of those this node cannot reach.
  std::uint64_t views = 0;       ///< How many views this node has seen.
  std::uint64_t lapses = 0;      ///< How often it has stopped serving.
  std::uint64_t rejoins = 0;     ///< How often it has taken a new identity.
};

/// The state in Prometheus's text format.
std::string to_prometheus(const cluster_state& state);

/// Tells a subscriber that it gets what is published from now on. A client's subscriber gets this
/// again after each reconnection, and has missed what came in between.
struct subscribed {
  std::string topic = {};
};

/// Tells a subscriber that a queue was full, so messages are missing at this point.
struct messages_missed {
  std::string topic = {};
};

} // namespace troupe
