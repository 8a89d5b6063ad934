#include "protocols/revocation_ring.hpp"

#include <algorithm>

namespace troupe::protocols {

void revocation_ring::spread(std::uint64_t group, revocation terms, std::vector<peer> members) {
  std::ranges::sort(members);
  const auto self = std::ranges::find(members, self_);
  if (self == members.end())
    return;
  const auto [found, is_new] = revoked_.try_emplace(group, entry{terms});
  entry& its = found->second;
  if (!is_new && !its.terms.tighten(terms))
    return;
  actions_.push_back({action::kind::revoke, {group, terms}});
  std::rotate(members.begin(), self + 1, members.end());
  members.pop_back();
  its.ring = std::move(members);
  if (its.successor < its.ring.size())
    send(group, its, its.ring[its.successor]);
  for (std::size_t distance = 2; distance <= its.ring.size(); distance *= 2)
    if (distance - 1 > its.successor && its.ring[distance - 1] != terms.by)
      send(group, its, its.ring[distance - 1]);
}

void revocation_ring::send(std::uint64_t group, const entry& its, peer to) {
  revocation_message news{group, its.terms};
  news.add_member(self_);
  for (const peer each : its.ring)
    news.add_member(each);
  actions_.push_back({action::kind::send, std::move(news), to});
}

void revocation_ring::settle(std::uint64_t group) {
  if (const auto found = revoked_.find(group); found != revoked_.end())
    found->second.ring = {};
}

/// A successor may have gone before it had passed the news on.
void revocation_ring::lose(peer id) {
  for (auto& [group, its] : revoked_)
    if (!is_closed_ && its.successor < its.ring.size() && its.ring[its.successor] == id &&
        ++its.successor < its.ring.size())
      send(group, its, its.ring[its.successor]);
}

} // namespace troupe::protocols
