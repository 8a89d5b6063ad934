#include "actors/recovery/revoker.hpp"

#include <algorithm>

#include "actors/node_actor.hpp"
#include "actors/notice.hpp"

namespace troupe::actors {
namespace {

peer after(peer first, std::uint64_t count) noexcept {
  return peer{static_cast<std::uint64_t>(first) + count};
}

} // namespace

void revoker::on(const spread_revocation& request) {
  std::vector<peer> members;
  members.reserve(static_cast<std::size_t>(request.members.size));
  for (int rank = 0; rank < request.members.size; ++rank)
    members.push_back(request.members.peer_of(rank));
  spread(request.group, request.terms, std::move(members));
}

void revoker::on(revocation_heard heard) {
  const protocols::revocation_note& said = heard.said;
  std::vector<peer>& members = partial_[heard.from];
  if (members.size() + said.count > protocols::max_job_size)
    return tell(known_.node, peer_broken{heard.from, "a revoked group has too many members"});
  for (std::uint32_t index = 0; index < said.count; ++index)
    members.push_back(after(said.first, index));
  if (said.is_last != 0)
    spread(said.group, said.terms, std::move(partial_.extract(heard.from).mapped()));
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
  tell(known_.node, group_revoked{group, terms, terms.is_shrink == 0});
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
  const auto post = [&](peer first, std::size_t count, bool is_last) {
    const protocols::revocation_note note{group, its.terms, first,
                                          static_cast<std::uint32_t>(count), is_last ? 1U : 0U};
    operation& op = make_word(
        to, {protocols::item_kind::revocation, sizeof note, protocols::revocation_note::context, 0},
        &note);
    if (is_last) {
      op.add(follow_up::notify);
      op.more.notify = [this, group, to, &op] {
        if (op.failure() != nullptr)
          tell(this, revocation_undelivered{group, to});
      };
    }
    tell(known_.node, post_send{&op});
  };
  for (std::size_t start = 0, end = 0; start < its.ring.size(); start = end) {
    while (end < its.ring.size() && its.ring[end] == after(its.ring[start], end - start))
      ++end;
    post(its.ring[start], end - start, false);
  }
  post(known_.self, 1, true);
}

void revoker::on(revocation_undelivered note) {
  entry& its = revoked_.at(note.group);
  if (!is_closed_ && its.successor < its.ring.size() && its.ring[its.successor] == note.to &&
      ++its.successor < its.ring.size())
    send(note.group, its, its.ring[its.successor]);
}

void revoker::on(revocation_settled group) {
  if (const auto found = revoked_.find(group.group); found != revoked_.end())
    found->second.ring = {};
}

/// It may have gone before it had passed the news on.
void revoker::on(const peer_closed& peer) {
  partial_.erase(peer.id);
  for (const auto& each : revoked_)
    on(revocation_undelivered{each.first, peer.id});
}

void revoker::on(close_revoker /*request*/) {
  is_closed_ = true;
}

} // namespace troupe::actors
