#include "actors/services/collective/roll_calls.hpp"

#include <fmt/format.h>

#include "actors/transport/errors.hpp"

namespace troupe::actors {

void roll_calls::start(const std::shared_ptr<stall_report>& report) {
  std::set<std::uint64_t> asked;
  for (collective_operation* const op : teams_.all_unfinished()) {
    const collective_call& call = op->call;
    if (call.role == collective_call::role_kind::bootstrap)
      continue;
    if (report->is_trial() || call.role == collective_call::role_kind::question ||
        op->group->members.size == 1 || !asked.insert(call.stream).second) {
      report->add(*op);
      continue;
    }
    roll_call& roll =
        open_.emplace_back(roll_call{report, call.id(), op->group,
                                     fmt::format("{}, call {} of a group of {}", op->describe(),
                                                 call.sequence + 1, op->group->members.size)});
    for (int rank = 0; rank < op->group->members.size; ++rank)
      if (rank != op->group->rank) {
        roll.silent.insert(rank);
        transport_.start(
            make_header(transport_, {op->group, rank}, call.id(),
                        {call.sign, protocols::collective_header::purpose::roll_call}));
      }
  }
}

void roll_calls::hear(peer from, const protocols::call_id& id,
                      const protocols::collective_header& said) {
  using purpose = protocols::collective_header::purpose;
  if (said.what == purpose::roll_call)
    return transport_.start(
        make_header(transport_, from, id,
                    {said.sign, teams_.has_started(id) ? purpose::present : purpose::absent}));
  for (auto& each : open_)
    if (const int rank = each.group->members.rank_of(from);
        each.id == id && each.silent.erase(rank) != 0 && said.what == purpose::absent)
      each.absent.insert(rank);
  advance(0);
}

void roll_calls::advance(std::uint32_t ticks) {
  open_.remove_if([&](roll_call& each) {
    each.age += ticks;
    if (!each.silent.empty() && each.age < longest_wait_)
      return false;
    std::vector<std::string> findings;
    if (!each.absent.empty())
      findings.push_back("not entered by " + protocols::name_ranks(each.absent));
    if (!each.silent.empty())
      findings.push_back("no answer from " + protocols::name_ranks(each.silent));
    if (findings.empty())
      findings.emplace_back("all have entered");
    const std::string line = fmt::format("{}: {}", each.call, fmt::join(findings, "; "));
    each.report->add(line + legend_for(*each.group, line));
    return true;
  });
}

} // namespace troupe::actors
