// The collective scheduler's part in a revocation and a shrink, and in a report of a stall.

#include <algorithm>

#include <fmt/format.h>

#include "actors/services/collective/scheduler.hpp"
#include "actors/services/collective/team_setup.hpp"
#include "actors/transport/errors.hpp"

namespace troupe::actors {

/// The group makes no more calls. It still comes to its bootstrap, which others' calls may wait
/// for.
void collective_scheduler::on(const retire_group& request) {
  team_state& group = find_team(*request.group);
  if (!group.retired_by) {
    group.retired_by = request.group->rank;
    group.failed.add(group.next, protocols::gaps::endless);
  }
  has_retired_ = true;
  // Its own calls that have not succeeded yet never will, so nobody need go on with those.
  std::uint64_t spared = group.next;
  for (const collective_operation* const op : all_unfinished())
    if (op->call.group == &group && op->call.role == collective_call::part::ordered)
      spared = std::min(spared, op->call.sequence);
  const group_revoked own{request.group->context, {known_.self, spared, 1}, true};
  request.shrinker.send(calls_spared{request.group, own.terms});
  on(own);
  if (!std::exchange(group.has_begun_setup, true))
    tell(setup_, set_up_team{&group, request.group, nullptr});
  retiring_.push_back(request);
  report_retired();
}

void collective_scheduler::on(const group_revoked& group) {
  team_state& its = teams_[group.group + 1];
  if (its.revoked)
    its.revoked->tighten(group.terms);
  else
    its.revoked = group.terms;
  condemn_all([&](const collective_operation& op) {
    return op.call.group == &its ? revocation_of(op) : std::nullopt;
  });
}

std::optional<fault> collective_scheduler::revocation_of(const collective_operation& op) {
  const team_state& group = *op.call.group;
  if (!group.revoked)
    return std::nullopt;
  // The calls that are spared may wait for the group's first bootstrap.
  const bool is_spared = op.call.role == collective_call::part::bootstrap
                             ? group.revoked->spared != 0 && group.places == nullptr
                             : op.call.role == collective_call::part::ordered &&
                                   op.call.sequence < group.revoked->spared;
  return is_spared ? std::nullopt : std::optional{fault_of(*group.revoked, *op.group)};
}

void collective_scheduler::report_retired() {
  std::erase_if(retiring_, [&](const retire_group& request) {
    const team_state& group = teams_.at(request.group->context + 1);
    const auto is_its = [&](const collective_operation* op) {
      return op->call.group == &group && op->call.role == collective_call::part::ordered;
    };
    if (std::ranges::any_of(all_unfinished(), is_its))
      return false;
    request.shrinker.send(group_retired{request.group->context, group.failed});
    return true;
  });
  if (!retiring_.empty())
    keep_watch();
}

collective_scheduler::shared_failure
collective_scheduler::retirement_of(std::uint64_t stream) const {
  const auto group = has_retired_ ? teams_.find(stream) : teams_.end();
  if (group == teams_.end() || !group->second.retired_by)
    return nullptr;
  const int rank = *group->second.retired_by;
  return std::make_shared<const fault>(
      fault{errc::peer_lost, fmt::format("rank {} has called shrink on this group", rank), rank});
}

/// Asks every rank about the oldest call of each stream.
void collective_scheduler::on(const report_waits& request) {
  std::set<std::uint64_t> asked;
  for (collective_operation* const op : all_unfinished()) {
    const collective_call& call = op->call;
    if (call.role == collective_call::part::bootstrap)
      continue;
    if (request.report->is_trial() || call.role == collective_call::part::question ||
        op->group->members.size == 1 || !asked.insert(call.stream).second) {
      request.report->add(*op);
      continue;
    }
    roll_call& roll = roll_calls_.emplace_back(
        roll_call{request.report, call.id(), op->group,
                  fmt::format("{}, call {} of a group of {}", op->describe(), call.sequence + 1,
                              op->group->members.size)});
    for (int rank = 0; rank < op->group->members.size; ++rank)
      if (rank != op->group->rank)
        transport_.start(
            make_control({op->group, *roll.silent.insert(rank).first}, call.id(),
                         {call.sign, protocols::collective_header::purpose::roll_call}));
    keep_watch();
  }
}

void collective_scheduler::hear_roll_call(const header_arrived& word,
                                          const protocols::collective_header& said) {
  using purpose = protocols::collective_header::purpose;
  if (said.what == purpose::roll_call)
    return transport_.start(
        make_control(word.from->id, word.id,
                     {said.sign, has_started(word.id) ? purpose::present : purpose::absent}));
  for (auto& each : roll_calls_)
    if (const int rank = each.group->members.rank_of(word.from->id);
        each.id == word.id && each.silent.erase(rank) != 0 && said.what == purpose::absent)
      each.absent.insert(rank);
  end_roll_calls(0);
}

void collective_scheduler::end_roll_calls(std::uint32_t ticks) {
  constexpr std::uint32_t longest_wait = 20;
  roll_calls_.remove_if([&](roll_call& each) {
    each.age += ticks;
    if (!each.silent.empty() && each.age < longest_wait && !is_closing_)
      return false;
    std::vector<std::string> findings;
    if (!each.absent.empty())
      findings.push_back("not entered by " + name_ranks(each.absent));
    if (!each.silent.empty())
      findings.push_back("no answer from " + name_ranks(each.silent));
    if (findings.empty())
      findings.emplace_back("all have entered");
    const std::string line = fmt::format("{}: {}", each.call, fmt::join(findings, "; "));
    each.report->add(line + legend_for(*each.group, line));
    return true;
  });
  if (!roll_calls_.empty())
    keep_watch();
}

} // namespace troupe::actors
