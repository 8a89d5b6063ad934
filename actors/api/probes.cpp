// Probes and claims, which look at a waiting message and do not receive it.

#include <troupe/group.hpp>

#include "actors/api/derived_groups.hpp"
#include "actors/api/posting.hpp"

namespace troupe {
namespace {

using detail::operation;

operation& make_probe(const std::shared_ptr<const detail::group_state>& group, int source,
                      tag_pattern tag, const recv_options& options) {
  return actors::make_operation(group,
                                {operation::type::probe, source, tag, {}, !options.survive_loss});
}

/// A context that no peer sends in, and no other claim has.
std::uint64_t context_for_claim(const detail::group_state& group) {
  return actors::context_within(group.owner->next_claim(), "claimed");
}

group holding_only(const detail::group_state& parent, std::uint64_t context) {
  detail::group_state state = parent;
  state.context = context;
  state.by = match_by::rank_and_tag;
  state.own_queues.reset();
  return actors::group_with_state(std::move(state));
}

std::optional<status> look_once(operation& op) {
  op.edit_extras().ends_unmatched = true;
  op.group->owner->progress().poll_as_caller();
  // An event-based actor cannot wait for a probe that has been left to another thread.
  if (!actors::submit_receive_now(op)) {
    actors::release(op);
    return std::nullopt;
  }
  const status found = detail::access::adopt(op).wait();
  return found.source != any_source ? std::optional{found} : std::nullopt;
}

} // namespace

request group::probe(int source, tag_pattern tag, const recv_options& options) const {
  return request{&actors::submit_receive(make_probe(state_, source, tag, options), options)};
}

std::optional<status> group::try_probe(int source, tag_pattern tag) const {
  return look_once(make_probe(state_, source, tag, {}));
}

claim_request group::claim(int source, tag_pattern tag, const recv_options& options) const {
  operation& op = make_probe(state_, source, tag, options);
  const group holder =
      holding_only(*state_, op.edit_extras().moves_to = context_for_claim(*state_));
  return {&actors::submit_receive(op, options), holder};
}

std::optional<claimed_message> group::try_claim(int source, tag_pattern tag) const {
  operation& op = make_probe(state_, source, tag, {});
  const std::uint64_t context = op.edit_extras().moves_to = context_for_claim(*state_);
  const std::optional<status> found = look_once(op);
  if (!found)
    return std::nullopt;
  return claimed_message{*found, holding_only(*state_, context)};
}

} // namespace troupe
