#include "actors/recovery/arbiter.hpp"

#include <fmt/format.h>

#include "actors/api/posting.hpp"
#include "actors/notice.hpp"
#include "actors/one_sided/errands.hpp"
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
  return {detail::access::make_group(
              offspring_of(parent, std::make_shared<const protocols::roll>(std::move(peers)),
                           protocols::name_hash(name, parent.context) & ~std::uint64_t{1})),
          std::move(lost), verdict.failed.completed()};
}

} // namespace

void arbiter::on(begin_shrink request) {
  const detail::group_state& group = *request.op->group;
  sitting& held =
      sittings_.try_emplace(group.context, sitting{group.members, std::move(request.lost)})
          .first->second;
  held.callers.push_back(request.op);
  advance(group.context, held);
}

void arbiter::on(group_retired group) {
  sitting& held = sittings_.at(group.group);
  if (held.talk)
    return;
  held.talk.emplace(held.members.rank_of(known_.self), held.members.size,
                    word{word::purpose::report, std::move(held.lost), std::move(group.failed)});
  for (auto& [from, words] : early_)
    for (auto [each, last] = words.equal_range(group.group); each != last; each = words.erase(each))
      pass(held, from, std::move(each->second));
  advance(group.group, held);
}

void arbiter::on(shrink_heard heard) {
  const shrink_note& said = heard.said;
  word& growing = partial_[heard.from];
  if (said.what == shrink_note::part::lost_rank)
    return void(growing.lost.insert(static_cast<int>(said.first % protocols::max_job_size)));
  if (said.what == shrink_note::part::gap)
    return growing.failed.add(said.first, std::max(said.first, said.last));
  word whole = std::move(partial_.extract(heard.from).mapped());
  whole.what = static_cast<word::purpose>(said.what);
  if (const auto found = sittings_.find(said.group);
      found != sittings_.end() && found->second.talk) {
    pass(found->second, heard.from, std::move(whole));
    advance(said.group, found->second);
  } else if (early_[heard.from].size() < max_early) {
    early_[heard.from].emplace(said.group, std::move(whole));
  } else {
    tell(known_.node,
         peer_broken{heard.from, fmt::format("it is shrinking {} groups that this node "
                                             "is not, which is the limit",
                                             max_early)});
  }
}

void arbiter::pass(sitting& held, peer from, word said) {
  said.lost.erase(said.lost.lower_bound(held.members.size), said.lost.end());
  if (held.members.contains(from))
    held.talk->hear(held.members.rank_of(from), said);
}

void arbiter::on(const peer_closed& peer) {
  partial_.erase(peer.id);
  early_.erase(peer.id);
  for (auto& [group, held] : sittings_) {
    if (!held.members.contains(peer.id) || peer.id == known_.self)
      continue;
    const int rank = held.members.rank_of(peer.id);
    held.talk ? held.talk->lose(rank) : void(held.lost.insert(rank));
    advance(group, held);
  }
}

void arbiter::advance(std::uint64_t group, sitting& held) {
  if (!held.talk)
    return;
  for (const auto& [rank, said] : held.talk->take_words())
    send(group, held.members.peer_of(rank), said);
  for (const int rank : held.talk->take_estranged())
    known_.control.suspect(held.members.peer_of(rank), "a group has been shrunk to one of the two");
  if (!held.talk->verdict())
    return;
  for (operation* const op : std::exchange(held.callers, {})) {
    result_of<survivors>(*op) = survivors_of(*op->group, *held.talk->verdict());
    finish(known_, *op);
  }
}

void arbiter::send(std::uint64_t group, peer to, const word& said) {
  const auto post = [&](const shrink_note& note) {
    tell(known_.node,
         post_send{&make_word(
             to, {protocols::item_kind::shrink, sizeof note, shrink_note::context, 0}, &note)});
  };
  for (const int rank : said.lost)
    post({shrink_note::part::lost_rank, group, static_cast<std::uint64_t>(rank)});
  for (const auto& [first, last] : said.failed.all())
    post({shrink_note::part::gap, group, first, last});
  post({static_cast<shrink_note::part>(said.what), group});
}

/// The agreement goes on, since the others need it.
void arbiter::on(cancel request) {
  if (std::erase(sittings_.at(request.op->group->context).callers, request.op) != 0)
    fail(known_, *request.op, cancellation(request.why));
  release(*request.op);
}

void arbiter::on(close_arbiter /*request*/) {
  for (auto& [group, held] : sittings_)
    for (operation* const op : std::exchange(held.callers, {}))
      fail(known_, *op, node_closed());
}

void arbiter::on(const survey& request) {
  for (const auto& [group, held] : sittings_)
    for (operation* const op : held.callers)
      request.report->add(*op, held.talk ? "it waits for " + name_ranks(held.talk->awaited()) : "");
}

} // namespace troupe::actors
