#pragma once

#include <map>
#include <vector>

#include "actors/transport/service.hpp"
#include "protocols/revocation.hpp"

namespace troupe::actors {

// clang-format off
struct spread_revocation { std::uint64_t group; protocols::membership members;
                           protocols::revocation terms; };

struct revocation_settled { std::uint64_t group; }; ///< Every survivor has called `shrink`.
// clang-format on

/// Sees that a revocation reaches every living member of its group, whoever dies meanwhile.
///
/// The members stand in a ring. Each that hears of it tells those 2^k further on, for speed. It
/// also answers for its successor, and tells the next one whenever that is lost.
class revoker : public service_actor<spread_revocation, control_arrived, revocation_settled,
                                     peer_down, node_closing> {
public:
  using service_actor::service_actor;

  /// A message may list every member of the largest job.
  static service_traits traits(const protocols::settings& /*settings*/) {
    return {.max_control_bytes = 32 << 20};
  }

  void on(const spread_revocation& request);
  void on(control_arrived message);
  void on(revocation_settled group);
  void on(const peer_down& peer);
  void on(node_closing /*news*/) { is_closed_ = true; }

private:
  struct entry {
    protocols::revocation terms;
    std::vector<peer> ring = {}; ///< The others, from this node on. Empty once it is settled.
    std::size_t successor = 0;
  };

  void spread(std::uint64_t group, protocols::revocation terms, std::vector<peer> members);
  void send(std::uint64_t group, const entry& its, peer to);

  std::map<std::uint64_t, entry> revoked_; ///< By the group's context.

  bool is_closed_ = false;
};

} // namespace troupe::actors
