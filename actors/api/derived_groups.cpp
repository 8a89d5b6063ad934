#include "actors/api/derived_groups.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/api/posting.hpp"
#include "actors/transport/matcher.hpp"
#include "protocols/name_hash.hpp"

namespace troupe {
namespace {

/// Makes a group from `state`, after the lane has made the queues of its matcher, if it has one.
group group_with_queues(detail::group_state state) {
  if (state.own_queues)
    state.known->home.post_now(state.owner->matching(),
                               actors::add_queues{state.context, *state.own_queues});
  return actors::group_with_state(std::move(state));
}

} // namespace

std::uint64_t actors::context_within(std::uint64_t outer, std::string_view name) noexcept {
  return protocols::name_hash(name, outer) & ~std::uint64_t{1};
}

group actors::group_with_state(detail::group_state state) {
  return detail::access::make_group(std::make_shared<const detail::group_state>(std::move(state)));
}

detail::group_state actors::subgroup_of(const detail::group_state& parent, std::vector<peer> peers,
                                        std::uint64_t context, std::string name) {
  const auto listed = std::make_shared<const protocols::peer_list>(std::move(peers));
  parent.owner->post(group_made{listed});
  const protocols::membership members{{}, static_cast<int>(listed->peers.size()), listed};
  return {.owner = parent.owner,
          .known = parent.known,
          .members = members,
          .rank = members.rank_of(parent.known->self),
          .context = context,
          .by = parent.owner->default_matching(),
          .lifetime = parent.lifetime,
          .name = std::move(name)};
}

group actors::group_of_peers(detail::engine& runner, std::vector<peer> peers,
                             std::string_view name) {
  const auto listed = std::make_shared<const protocols::peer_list>(std::move(peers));
  if (listed->ranks.size() != listed->peers.size())
    throw error{errc::invalid_argument, "a group cannot list a peer twice"};
  const peer self = runner.known().self;
  if (!listed->ranks.contains(self))
    throw error{errc::invalid_argument,
                fmt::format("a group must list the node that makes it, {}", to_string(self))};
  runner.post(group_made{listed});
  const protocols::membership members{{}, static_cast<int>(listed->peers.size()), listed};
  const std::string_view identities{reinterpret_cast<const char*>(listed->peers.data()),
                                    listed->peers.size() * sizeof(peer)};
  const group whole = group_with_state({runner.shared_from_this(), &runner.known(), members,
                                        members.rank_of(self), 1, runner.default_matching()});
  return whole.scope(identities).scope(name).named(fmt::format("the group {:?}", name));
}

group group::scope(std::string_view name) const {
  detail::group_state scoped = *state_;
  scoped.context = actors::context_within(scoped.context, name);
  scoped.name =
      fmt::format("the scope {:?}{}{}", name, state_->name.empty() ? "" : " of ", state_->name);
  return group_with_queues(std::move(scoped));
}

group group::named(std::string text) const {
  detail::group_state state = *state_;
  state.name = std::move(text);
  return actors::group_with_state(std::move(state));
}

group group::one_off() const {
  detail::group_state state = *state_;
  state.lifetime = std::make_shared<char>();
  return actors::group_with_state(std::move(state));
}

group group::subgroup(const std::vector<int>& ranks, std::string_view name) const {
  if (const auto why = actors::fault_among(ranks, size_))
    throw error{why->code, why->cause};
  std::vector<peer> peers(ranks.size());
  std::ranges::transform(ranks, peers.begin(), std::bind_front(&group::peer_of, this));
  if (std::ranges::count(ranks, rank_) == 0)
    throw error{errc::invalid_argument,
                fmt::format("a group must list the rank that makes it, {}", rank_)};
  const std::string_view numbers{reinterpret_cast<const char*>(ranks.data()),
                                 ranks.size() * sizeof(int)};
  const std::uint64_t context =
      actors::context_within(actors::context_within(state_->context | 1, numbers), name);
  return actors::group_with_state(
      actors::subgroup_of(*state_, std::move(peers), context,
                          name.empty() ? fmt::format("a subgroup of {}", ranks.size())
                                       : fmt::format("the subgroup {:?}", name)));
}

group group::on(const lane& home) const {
  detail::group_state moved = *state_;
  moved.owner = detail::access::engine_of(home);
  moved.known = &moved.owner->known();
  if (&moved.owner->control() != &state_->owner->control())
    throw error{errc::invalid_argument, "a group can only be put on a lane of its own node"};
  if (moved.members.listed != nullptr)
    moved.owner->post(actors::group_made{moved.members.listed});
  if (!moved.own_queues)
    moved.by = moved.owner->default_matching();
  return group_with_queues(std::move(moved));
}

group group::with(const matcher& matching) const {
  // No receive can have been posted in this context, since no scope's name hashes to it.
  detail::group_state own = *state_;
  own.context = actors::context_within(own.context | 1, matching.name_);
  own.by = matching.by_;
  own.own_queues = matching.linear_;
  return group_with_queues(std::move(own));
}

} // namespace troupe
