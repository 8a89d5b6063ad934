#include "actors/recovery/arbiter.hpp"

#include <fmt/format.h>

#include "actors/api/posting.hpp"
#include "actors/matcher.hpp"
#include "actors/notice.hpp"
#include "actors/one_sided/errands.hpp"
#include "actors/recovery/revoker.hpp"
#include "actors/recovery/stall_report.hpp"
#include "protocols/name_hash.hpp"

namespace troupe::actors {
namespace {

using protocols::shrink_note;

survivors survivors_of(const detail::group_state& parent,
                       const protocols::agreement::word& verdict) {
  std::vector<peer> peers;
  std::vector<int> lost;
  for (int rank = 0; rank < parent.members.size; ++rank)
    verdict.lost.contains(rank) ? lost.push_back(rank)
                                : peers.push_back(parent.members.peer_of(rank));
  const std::string name = fmt::format(
      "shrink {} {}", static_cast<std::uint64_t>(parent.owner->known().key), fmt::join(lost, " "));
  return {
      detail::access::make_group(offspring_of(
          parent, std::make_shared<const protocols::roll>(std::move(peers)),
          protocols::name_hash(name, parent.context) & ~std::uint64_t{1},
          fmt::format("a group that was shrunk to {}", parent.members.size - std::ssize(lost)))),
      std::move(lost), verdict.failed.completed()};
}

} // namespace

/// The group's last call of `agree`, if it has had one.
std::map<arbiter::key, arbiter::sitting>::iterator arbiter::latest_of(std::uint64_t group) {
  auto found = sittings_.upper_bound({group, ~std::uint64_t{0}});
  return found != sittings_.begin() && (--found)->first.first == group && found->first.second != 0
             ? found
             : sittings_.end();
}

void arbiter::on(begin_agreement request) {
  const detail::group_state& group = *request.op->group;
  const key shrink{group.context, 0};
  word own{word::purpose::report, std::move(request.lost)};
  if (request.op->kind == operation::type::agree) {
    own.flags = result_of<consensus>(*request.op).flags;
    return enter_agree(
        group.context,
        {group.members, std::move(own), {}, {request.op}, !sittings_.contains(shrink)});
  }
  sitting& held = sittings_.try_emplace(shrink, sitting{group.members, own}).first->second;
  held.callers.push_back(request.op);
  advance(shrink, held);
  stand_in(group.context);
}

void arbiter::enter_agree(std::uint64_t group, sitting made) {
  const auto last = latest_of(group);
  const bool is_first = last == sittings_.end();
  const key which{group, is_first ? 1 : last->first.second + 1};
  owed_.erase(which);
  sitting& held = sittings_.emplace(which, std::move(made)).first->second;
  if (is_first || (last->second.talk && last->second.talk->verdict()))
    start(which, held);
}

/// Ranks that wait in an `agree` which this one has left out cannot join its shrink. So it takes
/// part without a caller, and with no flag set.
void arbiter::stand_in(std::uint64_t group) {
  const auto shrink = sittings_.find({group, 0});
  const auto last = latest_of(group);
  if (shrink == sittings_.end() ||
      !owed_.contains({group, last == sittings_.end() ? 1 : last->first.second + 1}))
    return;
  const sitting& held = shrink->second;
  enter_agree(group, {held.members,
                      {word::purpose::report, held.talk ? held.talk->lost() : held.own.lost},
                      {},
                      {},
                      true});
}

void arbiter::on(group_retired group) {
  const key which{group.group, 0};
  if (const auto found = sittings_.find(which); found != sittings_.end() && !found->second.talk) {
    found->second.own.failed = std::move(group.failed);
    start(which, found->second);
  }
}

void arbiter::start(key which, sitting& held) {
  for (const peer id : closing_)
    if (held.members.contains(id))
      held.own.lost.insert(*held.own.closing.insert(held.members.rank_of(id)).first);
  held.talk.emplace(held.members.rank_of(known_.self), held.members.size, std::move(held.own));
  for (auto& [from, words] : early_)
    for (auto [each, last] = words.equal_range(which); each != last; each = words.erase(each))
      pass(held, from, std::move(each->second));
  advance(which, held);
}

void arbiter::on(shrink_heard heard) {
  const shrink_note& said = heard.said;
  const key which{said.group, said.instance};
  const auto found = sittings_.find(which);
  const bool has_started = found != sittings_.end() && found->second.talk;
  if (said.what == shrink_note::part::absence) {
    if (has_started && found->second.members.contains(heard.from)) {
      found->second.talk->excuse(found->second.members.rank_of(heard.from));
      advance(which, found->second);
    }
    return;
  }
  word& growing = partial_[heard.from];
  if (said.what == shrink_note::part::gap)
    return growing.failed.add(said.first, std::max(said.first, said.last));
  if (said.what > shrink_note::part::absence)
    return void((said.what == shrink_note::part::lost_rank ? growing.lost : growing.closing)
                    .insert(static_cast<int>(said.first % protocols::max_job_size)));
  word whole = std::move(partial_.extract(heard.from).mapped());
  whole.what = static_cast<word::purpose>(said.what);
  whole.flags = said.first;
  const auto latest = latest_of(said.group);
  if (has_started) {
    pass(found->second, heard.from, std::move(whole));
    advance(which, found->second);
  } else if (found == sittings_.end() && said.instance != 0 && latest != sittings_.end() &&
             said.instance < latest->first.second) {
    // Its sender has had the verdict, or there could not have been a later one.
  } else if (is_closed_) {
    post(heard.from, {shrink_note::part::absence, said.group, said.instance});
  } else if (early_[heard.from].size() < max_early) {
    early_[heard.from].emplace(which, std::move(whole));
    if (said.last != 0 && found == sittings_.end())
      owed_.insert(which);
    stand_in(said.group);
  } else {
    tell(known_.node,
         peer_broken{heard.from, fmt::format("it has begun {} agreements that this node has not, "
                                             "which is the limit",
                                             max_early)});
  }
}

void arbiter::pass(sitting& held, peer from, word said) {
  said.lost.erase(said.lost.lower_bound(held.members.size), said.lost.end());
  if (held.members.contains(from))
    held.talk->hear(held.members.rank_of(from), said);
}

void arbiter::on(peer_closing peer) {
  if (peer.id != known_.self && closing_.insert(peer.id).second)
    leave_out(peer.id, true);
}

void arbiter::on(const peer_closed& peer) {
  partial_.erase(peer.id);
  early_.erase(peer.id);
  closing_.erase(peer.id);
  leave_out(peer.id, false);
}

void arbiter::leave_out(peer id, bool is_closing) {
  std::vector<key> changed;
  for (auto& [which, held] : sittings_) {
    if (!held.members.contains(id) || id == known_.self)
      continue;
    const int rank = held.members.rank_of(id);
    if (held.talk)
      is_closing ? held.talk->excuse(rank) : held.talk->lose(rank);
    else
      held.own.lost.insert(rank);
    changed.push_back(which);
  }
  // One verdict can start the next instance, and remove the one before.
  for (const key& which : changed)
    if (const auto found = sittings_.find(which); found != sittings_.end())
      advance(which, found->second);
}

void arbiter::advance(key which, sitting& held) {
  if (!held.talk)
    return;
  for (const auto& [rank, said] : held.talk->take_words())
    send(which, held, held.members.peer_of(rank), said);
  for (const int rank : held.talk->take_estranged())
    known_.control.suspect(held.members.peer_of(rank), "a group has gone on with one of the two",
                           std::nullopt);
  if (!held.talk->verdict())
    return;
  for (operation* const op : std::exchange(held.callers, {}))
    hand_over(*held.talk->verdict(), *op);
  const auto [group, instance] = which;
  if (instance == 0)
    return tell(known_.revoker, revocation_settled{group});
  // Every survivor has reported to this instance, and so has the verdict of the one before.
  if (instance > 1)
    sittings_.erase({group, instance - 1});
  if (const auto next = sittings_.find({group, instance + 1});
      next != sittings_.end() && !next->second.talk)
    start(next->first, next->second);
}

void arbiter::hand_over(const word& verdict, operation& op) {
  if (op.kind == operation::type::shrink) {
    result_of<survivors>(op) = survivors_of(*op.group, verdict);
  } else {
    result_of<consensus>(op) = {verdict.flags, {verdict.lost.begin(), verdict.lost.end()}};
    for (const int rank : verdict.lost)
      tell(known_.matching, loss_seen{op.group->members.peer_of(rank), op.group->context});
  }
  finish(known_, op);
}

void arbiter::post(peer to, const shrink_note& note) {
  tell(known_.node,
       post_send{&make_word(
           to, {protocols::item_kind::shrink, sizeof note, shrink_note::context, 0}, &note)});
}

void arbiter::send(key which, const sitting& held, peer to, const word& said) {
  const auto [group, instance] = which;
  for (const int rank : said.lost)
    post(to, {shrink_note::part::lost_rank, group, instance, static_cast<std::uint64_t>(rank)});
  for (const int rank : said.closing)
    post(to, {shrink_note::part::closing_rank, group, instance, static_cast<std::uint64_t>(rank)});
  for (const auto& [first, last] : said.failed.all())
    post(to, {shrink_note::part::gap, group, instance, first, last});
  post(to, {static_cast<shrink_note::part>(said.what), group, instance, said.flags,
            held.precedes_shrink ? 1U : 0U});
}

/// The agreement goes on, since the others need it.
void arbiter::on(cancel request) {
  const std::uint64_t group = request.op->group->context;
  for (auto each = sittings_.lower_bound({group, 0});
       each != sittings_.end() && each->first.first == group; ++each)
    if (std::erase(each->second.callers, request.op) != 0)
      fail(known_, *request.op, cancellation(request.why));
  release(*request.op);
}

/// The close may take long, so those who wait for this node's word are told to do without.
void arbiter::on(close_arbiter /*request*/) {
  is_closed_ = true;
  for (auto& [which, held] : sittings_)
    for (operation* const op : std::exchange(held.callers, {}))
      fail(known_, *op, node_closed());
  std::erase_if(sittings_, [](const auto& each) { return !each.second.talk; });
  for (const auto& [from, words] : std::exchange(early_, {}))
    for (const auto& [which, said] : words)
      post(from, {shrink_note::part::absence, which.first, which.second});
}

void arbiter::on(const survey& request) {
  for (const auto& [group, held] : sittings_)
    for (operation* const op : held.callers)
      request.report->add(*op, held.talk ? "it waits for " + name_ranks(held.talk->awaited()) : "");
}

} // namespace troupe::actors
