#include "protocols/agreement_table.hpp"

namespace troupe::protocols {

agreement_key agreement_table::agree(std::uint64_t group, const membership& members,
                                     std::uint64_t flags) {
  return enter_agree(group,
                     {members, report_for(members, flags), {}, !instances_.contains({group, 0})});
}

agreement_key agreement_table::shrink(std::uint64_t group, const membership& members) {
  const agreement_key which{group, 0};
  instance& held =
      instances_.try_emplace(which, instance{members, report_for(members, 0)}).first->second;
  advance(which, held);
  stand_in(group);
  return which;
}

agreement::message agreement_table::report_for(const membership& members,
                                               std::uint64_t flags) const {
  message own{.what = message::purpose::report, .flags = flags};
  for (const peer each : lost_)
    if (members.contains(each))
      own.lost.insert(members.rank_of(each));
  return own;
}

/// The number of the group's last `agree`, or 0 if it has had none.
std::uint64_t agreement_table::latest_of(std::uint64_t group) const {
  auto found = instances_.upper_bound({group, ~std::uint64_t{0}});
  return found != instances_.begin() && (--found)->first.first == group ? found->first.second : 0;
}

agreement_key agreement_table::enter_agree(std::uint64_t group, instance made) {
  const std::uint64_t last = latest_of(group);
  const agreement_key which{group, last + 1};
  owed_.erase(which);
  instance& held = instances_.emplace(which, std::move(made)).first->second;
  const auto is_decided = [](const instance& it) { return it.running && it.running->decision(); };
  if (last == 0 || is_decided(instances_.at({group, last})))
    start(which, held);
  return which;
}

/// Ranks that wait in an `agree` which this node has left out cannot join its shrink. So the node
/// takes part without a caller, and with no flag set.
void agreement_table::stand_in(std::uint64_t group) {
  const auto found = instances_.find({group, 0});
  if (found == instances_.end() || !owed_.contains({group, latest_of(group) + 1}))
    return;
  const instance& held = found->second;
  enter_agree(group,
              {held.members,
               {message::purpose::report, held.running ? held.running->lost() : held.own.lost},
               {},
               true});
}

void agreement_table::retire(std::uint64_t group, gaps failed) {
  const agreement_key which{group, 0};
  if (const auto found = instances_.find(which);
      found != instances_.end() && !found->second.running) {
    found->second.own.failed = std::move(failed);
    start(which, found->second);
  }
}

void agreement_table::start(agreement_key which, instance& held) {
  for (const peer id : closing_) {
    if (!held.members.contains(id))
      continue;
    held.own.closing.insert(held.members.rank_of(id));
    held.own.lost.insert(held.members.rank_of(id));
  }
  held.running.emplace(held.members.rank_of(self_), held.members.size, std::move(held.own));
  for (auto& [from, kept] : early_)
    for (auto [each, last] = kept.equal_range(which); each != last; each = kept.erase(each))
      pass(held, from, std::move(each->second));
  advance(which, held);
}

void agreement_table::receive(peer from, agreement_message received) {
  const agreement_key which = received.which;
  if (received.body)
    return receive_body(from, which, std::move(*received.body), received.precedes_shrink);
  if (const auto found = instances_.find(which);
      found != instances_.end() && found->second.running && found->second.members.contains(from)) {
    found->second.running->lose_closing(found->second.members.rank_of(from));
    advance(which, found->second);
  }
}

void agreement_table::receive_body(peer from, agreement_key which, message body,
                                   bool precedes_shrink) {
  const auto [group, number] = which;
  const auto found = instances_.find(which);
  if (found != instances_.end() && found->second.running) {
    pass(found->second, from, std::move(body));
    advance(which, found->second);
  } else if (found == instances_.end() && number != 0 && number < latest_of(group)) {
    // The sender has had the decision, or there could not have been a later instance.
  } else if (is_closed_) {
    actions_.push_back({action::kind::send, from, {which}});
  } else if (early_[from].size() < max_early) {
    early_[from].emplace(which, std::move(body));
    if (precedes_shrink && found == instances_.end())
      owed_.insert(which);
    stand_in(group);
  } else {
    actions_.push_back({action::kind::break_link, from});
  }
}

void agreement_table::pass(instance& held, peer from, message body) {
  body.lost.erase(body.lost.lower_bound(held.members.size), body.lost.end());
  if (held.members.contains(from))
    held.running->receive(held.members.rank_of(from), body);
}

void agreement_table::lose_closing(peer id) {
  if (id != self_ && closing_.insert(id).second)
    leave_out(id, true);
}

void agreement_table::lose(peer id) {
  lost_.insert(id);
  early_.erase(id);
  closing_.erase(id);
  leave_out(id, false);
}

void agreement_table::leave_out(peer id, bool is_closing) {
  std::vector<agreement_key> changed;
  for (auto& [which, held] : instances_) {
    if (!held.members.contains(id) || id == self_)
      continue;
    const int rank = held.members.rank_of(id);
    if (held.running)
      is_closing ? held.running->lose_closing(rank) : held.running->lose(rank);
    else
      held.own.lost.insert(rank);
    changed.push_back(which);
  }
  // One decision can start the next instance, and remove the one before.
  for (const agreement_key& which : changed)
    if (const auto found = instances_.find(which); found != instances_.end())
      advance(which, found->second);
}

void agreement_table::advance(agreement_key which, instance& held) {
  if (!held.running)
    return;
  for (auto& [rank, body] : held.running->take_outgoing())
    actions_.push_back({action::kind::send,
                        held.members.peer_of(rank),
                        {which, std::move(body), held.precedes_shrink}});
  for (const int rank : held.running->take_suspects())
    actions_.push_back({action::kind::suspect, held.members.peer_of(rank)});
  if (!held.running->decision())
    return;
  actions_.push_back({action::kind::deliver, {}, {which, held.running->decision()}});
  const auto [group, number] = which;
  if (number == 0)
    return actions_.push_back({action::kind::settle, {}, {which}});
  // Every survivor has reported to this instance, and so has the decision of the one before.
  if (number > 1)
    instances_.erase({group, number - 1});
  if (const auto next = instances_.find({group, number + 1});
      next != instances_.end() && !next->second.running)
    start(next->first, next->second);
}

void agreement_table::close() {
  is_closed_ = true;
  std::erase_if(instances_, [](const auto& each) { return !each.second.running; });
  for (const auto& [from, kept] : std::exchange(early_, {}))
    for (const auto& [which, body] : kept)
      actions_.push_back({action::kind::send, from, {which}});
}

std::optional<std::set<int>> agreement_table::awaited(agreement_key which) const {
  const auto found = instances_.find(which);
  if (found == instances_.end() || !found->second.running)
    return std::nullopt;
  return found->second.running->awaited();
}

} // namespace troupe::protocols
