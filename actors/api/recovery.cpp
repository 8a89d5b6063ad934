// What the ranks of a group do after a loss.

#include <fmt/format.h>

#include "actors/api/derived_groups.hpp"
#include "actors/api/posting.hpp"
#include "actors/services/agreement/agreement_service.hpp"
#include "actors/services/agreement/loss_watch.hpp"

namespace troupe {
namespace {

using actors::agreement_operation;

survivors survivors_of(const detail::group_state& parent,
                       const protocols::agreement::message& decision) {
  std::vector<peer> peers;
  std::vector<int> lost;
  for (int rank = 0; rank < parent.members.size; ++rank)
    decision.lost.contains(rank) ? lost.push_back(rank)
                                 : peers.push_back(parent.members.peer_of(rank));
  const std::string name = fmt::format(
      "shrink {} {}", static_cast<std::uint64_t>(parent.known->key), fmt::join(lost, " "));
  return {
      actors::group_with_state(actors::subgroup_of(
          parent, std::move(peers), actors::context_within(parent.context, name),
          fmt::format("a group that was shrunk to {}", parent.members.size - std::ssize(lost)))),
      std::move(lost), decision.failed.completed()};
}

} // namespace

void group::revoke() const {
  const protocols::revocation terms{state_->known->self, 0, 0};
  state_->owner->post(actors::group_revoked{state_->context, terms, true});
  state_->owner->post_to<actors::revoker>(
      actors::spread_revocation{state_->context, state_->members, terms});
}

void group::revoke_with(const group& parent) const {
  state_->owner->post_to<actors::loss_watch>(
      actors::tie_groups{parent.state_->context, state_->context,
                         state_->lifetime != nullptr ? state_->lifetime : state_->owner});
}

owning_request<damage_report> group::damage(std::size_t least_lost) const {
  auto& op = actors::make_operation<actors::damage_operation>(state_);
  op.least_lost = least_lost;
  op.result = &actors::give_result(op, damage_report{});
  actors::posting{}(actors::for_service<actors::loss_watch>(op));
  return owning_request<damage_report>{&op};
}

owning_request<consensus> group::agree(std::uint64_t flags, const wait_options& options) const {
  auto& op = actors::make_operation<agreement_operation>(state_);
  op.flags = flags;
  op.conclude = [&result = actors::give_result(op, consensus{flags})](const auto& decision) {
    result = {decision.flags, {decision.lost.begin(), decision.lost.end()}};
  };
  actors::set_deadline(op, options.deadline);
  actors::posting{}(actors::for_service<actors::agreement_service>(op));
  return owning_request<consensus>{&op};
}

owning_request<survivors> group::shrink(const wait_options& options) const {
  auto& op = actors::make_operation<agreement_operation>(state_);
  op.conclude = [&result = actors::give_result(op, survivors{*this}), &parent = *state_](
                    const auto& decision) { result = survivors_of(parent, decision); };
  actors::set_deadline(op, options.deadline);
  // This fails the group's messages at once. The collective scheduler decides on its collectives.
  state_->owner->post(actors::group_revoked{
      state_->context, {state_->known->self, protocols::revocation::all_calls, 1}, true});
  actors::posting{}(actors::for_service<actors::agreement_service>(op));
  return owning_request<survivors>{&op};
}

} // namespace troupe
