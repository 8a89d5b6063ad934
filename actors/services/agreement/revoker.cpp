#include "actors/services/agreement/revoker.hpp"

#include <utility>
#include <vector>

#include "actors/transport/node_actor.hpp"

namespace troupe::actors {

void revoker::on(const spread_revocation& request) {
  std::vector<peer> members;
  members.reserve(static_cast<std::size_t>(request.members.size));
  for (int rank = 0; rank < request.members.size; ++rank)
    members.push_back(request.members.peer_of(rank));
  ring_.spread(request.group, request.terms, std::move(members));
  perform_actions();
}

void revoker::on(control_arrived message) {
  if (const auto heard = transport_.read<protocols::revocation_message>(message, "a revocation"))
    ring_.spread(heard->group, heard->terms, heard->members());
  perform_actions();
}

void revoker::on(const peer_down& peer) {
  ring_.lose(peer.id);
  perform_actions();
}

void revoker::perform_actions() {
  for (const auto& [what, news, to] : ring_.take_actions()) {
    if (what == protocols::revocation_ring::action::kind::revoke) {
      tell(transport_.node, group_revoked{news.group, news.terms, news.terms.is_shrink == 0});
    } else {
      transport_.send(to, news);
      transport_.watch(to);
    }
  }
}

} // namespace troupe::actors
