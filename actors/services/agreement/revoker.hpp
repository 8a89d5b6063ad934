#pragma once

#include <cstdint>

#include "actors/transport/service.hpp"
#include "protocols/revocation.hpp"
#include "protocols/revocation_ring.hpp"

namespace troupe::actors {

// clang-format off
struct spread_revocation { std::uint64_t group; protocols::membership members;
                           protocols::revocation terms; };

struct revocation_settled { std::uint64_t group; }; ///< Every survivor has called `shrink`.
// clang-format on

/// An agreement's or a revocation's message may list every member of the largest job.
inline constexpr std::uint64_t max_member_list_bytes = 32 << 20;

/// Sees that a revocation reaches every living member of its group, whoever dies meanwhile.
/// It carries out the actions of a `revocation_ring`.
class revoker : public service_actor<spread_revocation, control_arrived, revocation_settled,
                                     peer_down, node_closing> {
public:
  revoker(caf::actor_config& config, const service_context& transport)
      : service_actor{config, transport}, ring_{transport.known.self} {}

  static service_traits traits(const protocols::settings& /*settings*/) {
    return {.max_control_bytes = max_member_list_bytes};
  }

  void on(const spread_revocation& request);
  void on(control_arrived message);
  void on(revocation_settled group) { ring_.settle(group.group); }
  void on(const peer_down& peer);
  void on(node_closing /*news*/) { ring_.close(); }

private:
  void perform_actions();

  protocols::revocation_ring ring_;
};

} // namespace troupe::actors
