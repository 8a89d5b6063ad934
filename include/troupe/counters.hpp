// What a node has sent and received. See docs/observing.md.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <troupe/peer.hpp>

namespace troupe {

/// How data has travelled. Schedules, copies and streams use the first two.
enum class protocol_kind : std::uint8_t {
  eager,         ///< A tagged message that left before a receive had matched it.
  rendezvous,    ///< A tagged message whose payload waited for its receive.
  actor,         ///< An actor's message without its buffers, or a control message about actors.
  one_sided,     ///< An active message or an access that the target's engine handles, or an answer.
  direct_access, ///< An access that is no message, so that only its origin counts it.
};

/// The enumerator's name.
std::string_view to_string(protocol_kind kind) noexcept;

/// Traffic in one direction.
struct amount {
  std::uint64_t messages = 0;
  std::uint64_t bytes = 0; ///< Of payload, without headers.

  bool operator==(const amount&) const = default;
};

/// A node's traffic with one peer, over one driver and by one protocol.
struct traffic_counter {
  troupe::peer node{};          ///< The node that has counted.
  troupe::peer peer{};          ///< The other end.
  std::optional<int> rank = {}; ///< The peer's rank in the universe, if it has one.
  std::string driver = {};      ///< The rail's name, such as `shm` or `ofi:eth0`.
  protocol_kind protocol{};
  amount sent = {};
  amount received = {};
};

/// The counters in Prometheus's text format.
std::string to_prometheus(std::span<const traffic_counter> counters);

} // namespace troupe
