#include "actors/services/agreement/revoker.hpp"

#include <algorithm>

#include "actors/transport/node_actor.hpp"

namespace troupe::actors {

void revoker::on(const spread_revocation& request) {
  std::vector<peer> members;
  members.reserve(static_cast<std::size_t>(request.members.size));
  for (int rank = 0; rank < request.members.size; ++rank)
    members.push_back(request.members.peer_of(rank));
  spread(request.group, request.terms, std::move(members));
}

void revoker::on(control_arrived message) {
  if (const auto heard = transport_.read<protocols::revocation_message>(message, "a revocation"))
    spread(heard->group, heard->terms, heard->members());
}

void revoker::spread(std::uint64_t group, protocols::revocation terms, std::vector<peer> members) {
  std::ranges::sort(members);
  const auto self = std::ranges::find(members, known_.self);
  if (self == members.end())
    return;
  const auto [found, is_new] = revoked_.try_emplace(group, entry{terms});
  entry& its = found->second;
  if (!is_new && !its.terms.tighten(terms))
    return;
  tell(transport_.node, group_revoked{group, terms, terms.is_shrink == 0});
  std::rotate(members.begin(), self + 1, members.end());
  members.pop_back();
  its.ring = std::move(members);
  if (its.successor < its.ring.size())
    send(group, its, its.ring[its.successor]);
  for (std::size_t distance = 2; distance <= its.ring.size(); distance *= 2)
    if (distance - 1 > its.successor && its.ring[distance - 1] != terms.by)
      send(group, its, its.ring[distance - 1]);
}

void revoker::send(std::uint64_t group, const entry& its, peer to) {
  protocols::revocation_message news{group, its.terms};
  news.add_member(known_.self);
  for (const peer each : its.ring)
    news.add_member(each);
  transport_.send(to, news);
  transport_.watch(to);
}

void revoker::on(revocation_settled group) {
  if (const auto found = revoked_.find(group.group); found != revoked_.end())
    found->second.ring = {};
}

/// A successor may have gone before it had passed the news on.
void revoker::on(const peer_down& peer) {
  for (auto& [group, its] : revoked_)
    if (!is_closed_ && its.successor < its.ring.size() && its.ring[its.successor] == peer.id &&
        ++its.successor < its.ring.size())
      send(group, its, its.ring[its.successor]);
}

} // namespace troupe::actors
