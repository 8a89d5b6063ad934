#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "actors/services/rma/operation.hpp"
#include "protocols/rma/inbound_queue.hpp"

namespace troupe::actors {

/// An RMA target's state for the origin on one link.
struct rma_source {
  // These two do nothing once the link is down.
  void answer(const protocols::rma_header& what, buffer held = {}) const;
  [[gnu::noinline]] void break_link(const char* why) const;

  link_id link;
  protocols::peer_id id;
  const rail_route* rail; ///< Null once the link is down.
  const service_context& transport;
  protocols::inbound_queue queue = {};
  std::uint64_t owed = 0; ///< The credit that has yet to be refunded.
  /// Why a payload has not landed, after which no signal or flush may say that all have.
  std::optional<errc> payload_failure = {};
};

using rma_sources = std::vector<std::unique_ptr<rma_source>>; ///< By link.

} // namespace troupe::actors
