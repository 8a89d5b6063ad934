#include "actors/services/agreement/agreement_service.hpp"

#include <fmt/format.h>

#include "actors/services/agreement/revoker.hpp"
#include "actors/services/collective/scheduler.hpp"
#include "actors/transport/matcher.hpp"
#include "drivers/control/control_plane.hpp"

namespace troupe::actors {

/// The group's last call of `agree`, if it has had one.
std::map<agreement_service::key, agreement_service::agreement_instance>::iterator
agreement_service::latest_of(std::uint64_t group) {
  auto found = instances_.upper_bound({group, ~std::uint64_t{0}});
  return found != instances_.begin() && (--found)->first.first == group && found->first.second != 0
             ? found
             : instances_.end();
}

void agreement_service::on(start_operation request) {
  auto* const op = static_cast<agreement_operation*>(request.op);
  const std::shared_ptr<const detail::group_state> group = op->group;
  const key shrink{group->context, 0};
  word own{.what = word::purpose::report, .flags = op->flags.value_or(0)};
  for (const peer each : lost_)
    if (group->members.contains(each))
      own.lost.insert(group->members.rank_of(each));
  if (op->flags)
    return enter_agree(group->context,
                       {group->members, std::move(own), {}, {op}, !instances_.contains(shrink)});
  agreement_instance& held =
      instances_.try_emplace(shrink, agreement_instance{group->members, own}).first->second;
  held.callers.push_back(op);
  advance(shrink, held);
  stand_in(group->context);
  tell(scheduler_, retire_group{group, this});
}

void agreement_service::on(const calls_spared& calls) {
  tell(revoker_, spread_revocation{calls.group->context, calls.group->members, calls.terms});
}

void agreement_service::enter_agree(std::uint64_t group, agreement_instance made) {
  const auto last = latest_of(group);
  const bool is_first = last == instances_.end();
  const key which{group, is_first ? 1 : last->first.second + 1};
  owed_.erase(which);
  agreement_instance& held = instances_.emplace(which, std::move(made)).first->second;
  if (is_first || (last->second.talk && last->second.talk->decision()))
    start(which, held);
}

/// Ranks that wait in an `agree` which this one has left out cannot join its shrink. So it takes
/// part without a caller, and with no flag set.
void agreement_service::stand_in(std::uint64_t group) {
  const auto shrink = instances_.find({group, 0});
  const auto last = latest_of(group);
  if (shrink == instances_.end() ||
      !owed_.contains({group, last == instances_.end() ? 1 : last->first.second + 1}))
    return;
  const agreement_instance& held = shrink->second;
  enter_agree(group, {held.members,
                      {word::purpose::report, held.talk ? held.talk->lost() : held.own.lost},
                      {},
                      {},
                      true});
}

void agreement_service::on(group_retired group) {
  const key which{group.group, 0};
  if (const auto found = instances_.find(which); found != instances_.end() && !found->second.talk) {
    found->second.own.failed = std::move(group.failed);
    start(which, found->second);
  }
}

void agreement_service::start(key which, agreement_instance& held) {
  for (const peer id : closing_)
    if (held.members.contains(id))
      held.own.lost.insert(*held.own.closing.insert(held.members.rank_of(id)).first);
  held.talk.emplace(held.members.rank_of(known_.self), held.members.size, std::move(held.own));
  for (auto& [from, words] : early_)
    for (auto [each, last] = words.equal_range(which); each != last; each = words.erase(each))
      pass(held, from, std::move(each->second));
  advance(which, held);
}

void agreement_service::on(control_arrived message) {
  const peer from = message.from->id;
  auto heard = transport_.read<protocols::agreement_message>(message, "an agreement");
  if (!heard)
    return;
  const key which = heard->which;
  if (heard->said)
    return hear(from, which, std::move(*heard->said), heard->precedes_shrink);
  if (const auto found = instances_.find(which);
      found != instances_.end() && found->second.talk && found->second.members.contains(from)) {
    found->second.talk->excuse(found->second.members.rank_of(from));
    advance(which, found->second);
  }
}

void agreement_service::hear(peer from, key which, word said, bool precedes_shrink) {
  const auto [group, instance] = which;
  const auto found = instances_.find(which);
  const auto latest = latest_of(group);
  if (found != instances_.end() && found->second.talk) {
    pass(found->second, from, std::move(said));
    advance(which, found->second);
  } else if (found == instances_.end() && instance != 0 && latest != instances_.end() &&
             instance < latest->first.second) {
    // Its sender has had the decision, or there could not have been a later one.
  } else if (is_closed_) {
    transport_.send(from, protocols::agreement_message{which});
  } else if (early_[from].size() < max_early) {
    early_[from].emplace(which, std::move(said));
    if (precedes_shrink && found == instances_.end())
      owed_.insert(which);
    stand_in(group);
  } else {
    transport_.break_link(from, fmt::format("it has begun {} agreements that this node has not, "
                                            "which is the limit",
                                            max_early));
  }
}

void agreement_service::pass(agreement_instance& held, peer from, word said) {
  said.lost.erase(said.lost.lower_bound(held.members.size), said.lost.end());
  if (held.members.contains(from))
    held.talk->hear(held.members.rank_of(from), said);
}

void agreement_service::on(peer_closing peer) {
  if (peer.id != known_.self && closing_.insert(peer.id).second)
    leave_out(peer.id, true);
}

void agreement_service::on(const peer_down& peer) {
  lost_.insert(peer.id);
  early_.erase(peer.id);
  closing_.erase(peer.id);
  leave_out(peer.id, false);
}

void agreement_service::leave_out(peer id, bool is_closing) {
  std::vector<key> changed;
  for (auto& [which, held] : instances_) {
    if (!held.members.contains(id) || id == known_.self)
      continue;
    const int rank = held.members.rank_of(id);
    if (held.talk)
      is_closing ? held.talk->excuse(rank) : held.talk->lose(rank);
    else
      held.own.lost.insert(rank);
    changed.push_back(which);
  }
  // One decision can start the next instance, and remove the one before.
  for (const key& which : changed)
    if (const auto found = instances_.find(which); found != instances_.end())
      advance(which, found->second);
}

void agreement_service::advance(key which, agreement_instance& held) {
  if (!held.talk)
    return;
  for (const auto& [rank, said] : held.talk->take_words())
    transport_.send(held.members.peer_of(rank),
                    protocols::agreement_message{which, said, held.precedes_shrink});
  for (const int rank : held.talk->take_estranged())
    known_.control.suspect(held.members.peer_of(rank), "a group has gone on with one of the two",
                           std::nullopt);
  if (!held.talk->decision())
    return;
  for (agreement_operation* const op : std::exchange(held.callers, {}))
    hand_over(*held.talk->decision(), *op);
  const auto [group, instance] = which;
  if (instance == 0)
    return tell(revoker_, revocation_settled{group});
  // Every survivor has reported to this instance, and so has the decision of the one before.
  if (instance > 1)
    instances_.erase({group, instance - 1});
  if (const auto next = instances_.find({group, instance + 1});
      next != instances_.end() && !next->second.talk)
    start(next->first, next->second);
}

void agreement_service::hand_over(const word& decision, agreement_operation& op) {
  op.conclude(decision);
  if (op.flags)
    for (const int rank : decision.lost)
      tell(transport_.matcher, loss_seen{op.group->members.peer_of(rank), op.group->context});
  finish(known_, op);
}

/// The agreement goes on, since the others need it.
void agreement_service::on(cancel request) {
  const std::uint64_t group = request.op->group->context;
  for (auto each = instances_.lower_bound({group, 0});
       each != instances_.end() && each->first.first == group; ++each)
    if (std::erase(each->second.callers, request.op) != 0)
      fail(known_, *request.op, cancellation(request.why));
  release(*request.op);
}

/// The close may take long, so those who wait for this node's word are told to do without.
void agreement_service::on(node_closing /*news*/) {
  is_closed_ = true;
  for (auto& [which, held] : instances_)
    for (operation* const op : std::exchange(held.callers, {}))
      fail(known_, *op, node_closed());
  std::erase_if(instances_, [](const auto& each) { return !each.second.talk; });
  for (const auto& [from, words] : std::exchange(early_, {}))
    for (const auto& [which, said] : words)
      transport_.send(from, protocols::agreement_message{which});
}

void agreement_service::on(const report_waits& request) {
  for (const auto& [group, held] : instances_)
    for (operation* const op : held.callers)
      request.report->add(*op, held.talk ? "it waits for " + name_ranks(held.talk->awaited()) : "");
}

} // namespace troupe::actors
