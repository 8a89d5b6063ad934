#include "actors/services/collective/team_table.hpp"

#include <algorithm>

#include "actors/services/collective/team_setup.hpp"
#include "protocols/sorted_keys.hpp"

namespace troupe::actors {

team_state& team_table::find_or_add(const detail::group_state& group) {
  if (teams_.size() >= sweep_at_)
    drop_unused();
  const auto entry = teams_.try_emplace(untagged_stream_of(group.context)).first;
  if (!entry->second.has_begun_setup && group.lifetime != nullptr)
    entry->second.lifetime = group.lifetime;
  recent_context_ = group.context;
  return *(recent_ = &entry->second);
}

/// Each unfinished call, and each bootstrap, keeps its group alive.
void team_table::drop_unused() {
  for (const std::uint64_t stream : protocols::sorted_keys(teams_)) {
    const team_state& group = teams_.at(stream);
    if (!group.lifetime || !group.lifetime->expired() || (!group.places && !group.broken))
      continue;
    for (const std::uint64_t tagged : group.tagged_streams)
      next_tagged_.erase(dropped_.emplace_back(tagged));
    dropped_.push_back(stream);
    on_dropped(stream);
    tell(setup_, release_session{group.driver});
    teams_.erase(stream);
  }
  for (constexpr std::size_t remembered = 4096; dropped_.size() > remembered;)
    dropped_.pop_front();
  sweep_at_ = teams_.size() + std::max<std::size_t>(16, teams_.size() / 4);
}

bool team_table::has_started(const protocols::call_id& id) const {
  if (const auto group = teams_.find(id.stream); group != teams_.end())
    return id.sequence < group->second.next;
  if (const auto tagged = next_tagged_.find(id.stream); tagged != next_tagged_.end())
    return id.sequence < tagged->second;
  return std::ranges::count(dropped_, id.stream) != 0;
}

collective_operation* team_table::find_unfinished(const protocols::call_id& id) {
  if (const auto found = undriven_.find(id); found != undriven_.end())
    return found->second;
  const auto group = driven_ != 0 ? teams_.find(id.stream) : teams_.end();
  protocols::queued* each = group != teams_.end() ? group->second.driven.front() : nullptr;
  while (each != nullptr && collective_of(*each).call.sequence < id.sequence)
    each = protocols::queue::after(*each);
  return each != nullptr && collective_of(*each).call.id() == id ? &collective_of(*each) : nullptr;
}

std::vector<collective_operation*> team_table::all_unfinished() {
  std::vector<collective_operation*> all{questions_.begin(), questions_.end()};
  for (const auto& each : undriven_)
    all.push_back(each.second);
  for (auto group = teams_.begin(); driven_ != 0 && group != teams_.end(); ++group)
    for (auto* each = group->second.driven.front(); each != nullptr;
         each = protocols::queue::after(*each))
      all.push_back(&collective_of(*each));
  // The order of a hash table differs from run to run.
  std::ranges::stable_sort(all, {}, [](const collective_operation* op) {
    return std::pair{op->call.stream, op->call.sequence};
  });
  return all;
}

team_state* team_table::find(std::uint64_t stream) {
  const auto found = teams_.find(stream);
  return found != teams_.end() ? &found->second : nullptr;
}

team_state& team_table::revoke(const group_revoked& group) {
  team_state& its = teams_[untagged_stream_of(group.group)];
  if (its.revoked)
    its.revoked->tighten(group.terms);
  else
    its.revoked = group.terms;
  return its;
}

void team_table::number(collective_call& call) {
  if (call.role == collective_call::role_kind::ordered) {
    call.sequence = call.group->next++;
    return;
  }
  call.sequence = next_tagged_[call.stream]++;
  if (call.sequence == 0 && call.group->lifetime)
    call.group->tagged_streams.push_back(call.stream);
}

void team_table::add_undriven(collective_operation& op) {
  if (op.call.role == collective_call::role_kind::question)
    questions_.insert(&op);
  else
    undriven_.emplace(op.call.id(), &op);
}

void team_table::remove_undriven(collective_operation& op) {
  if (op.call.role == collective_call::role_kind::question)
    questions_.erase(&op);
  else
    undriven_.erase(op.call.id());
}

} // namespace troupe::actors
