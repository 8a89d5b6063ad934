#include "protocols/cluster/leases.hpp"

#include <algorithm>
#include <utility>

namespace troupe::clusters {
namespace {

constexpr std::size_t children_per_member = 16;

/// A member is heard in the first round, is a holder in the second, and learns in the third that a
/// quorum has confirmed the second.
constexpr int rounds_for_a_lease = 3;

member_set only(member_rank rank) {
  member_set one;
  one.add(rank);
  return one;
}

} // namespace

leases::leases(const view_context& own, const lease_times& running, time_point now,
               const leases* before)
    : own_{own}, heard_(own.size(), now), end_{before != nullptr ? before->end_ : time_point{}},
      renewed_at_{now}, quick_rounds_{rounds_for_a_lease}, is_own_quorum_{own.current.is_quorum(
                                                               only(own.rank))} {
  for (member_rank rank = 0; rank < own.size(); ++rank) {
    ids_.push_back(own.current.members[rank].id);
    promised_.push_back(now + std::chrono::milliseconds{running[rank]});
  }
  // Both views have their members in the order of their ages.
  for (std::size_t old = 0, rank = 0; before != nullptr && old < before->ids_.size(); ++old)
    if (rank < ids_.size() && ids_[rank] == before->ids_[old])
      heard_[rank++] = before->heard_[old];
}

/// Nobody can remove a member that is a quorum by itself.
time_point leases::end() const noexcept {
  return is_own_quorum_ && !is_frozen_ ? time_point::max() : end_;
}

void leases::freeze(time_point now) {
  if (std::exchange(is_frozen_, true) || !is_own_quorum_)
    return;
  end_ = now + own_.times.lease;
  promised_[own_.rank] = now + own_.times.promise;
}

lease_times leases::running(time_point now) const {
  lease_times left;
  for (const time_point each : promised_)
    left.push_back(static_cast<std::uint32_t>(
        std::chrono::ceil<std::chrono::milliseconds>(std::max(each, now) - now).count()));
  return left;
}

void leases::announce_newcomers() noexcept {
  if (!std::exchange(announces_, true))
    quick_rounds_ = std::max(quick_rounds_, 1);
}

time_point leases::leads_from() const noexcept {
  return own_.primary() == own_.rank ? time_point{}
                                     : renewed_at_ + own_.times.period * 5 / 2 + own_.deference();
}

time_point leases::next_round_at() const noexcept {
  const duration period = own_.times.period;
  if (is_frozen_)
    return time_point::max();
  if (round_.sent.round == 0)
    return leads_from();
  duration pause = round_.is_confirmed ? period : 2 * period;
  if (round_.is_confirmed && quick_rounds_ != 0)
    pause = own_.has_all_living(round_.senders) ? duration{} : period / 8;
  return std::max(leads_from(), round_.sent_at + pause);
}

time_point leases::next_turn() const noexcept {
  time_point next = next_round_at();
  for (const auto& [leader, rounds] : followed_)
    next = std::min(next, rounds.answer_by);
  return next;
}

void leases::advance(time_point now) {
  for (auto& [leader, rounds] : followed_)
    if (now >= rounds.answer_by)
      answer(rounds);
  while (now >= next_round_at())
    start_round(now);
}

void leases::start_round(time_point now) {
  const bool is_recent = now - round_.sent_at <= 3 * own_.times.period;
  if (!is_recent || !round_.is_confirmed)
    quick_rounds_ = rounds_for_a_lease;
  quick_rounds_ = std::max(0, quick_rounds_ - 1);
  beat next{own_.rank, round_.sent.round + 1, only(own_.rank)};
  next.expects_newcomers = announces_;
  for (member_rank rank = 0; is_recent && rank < own_.size(); ++rank)
    if (round_.senders.contains(rank) && !own_.dead.contains(rank))
      next.holders.add(rank);
  if (round_.is_confirmed) {
    next.confirmed = round_.sent.round;
    next.confirmed_holders = std::move(round_.sent.holders);
  }
  round_ = {std::move(next), now};
  promise(round_.sent, now);
  pass_down(round_.sent);
  // A member that has missed a round may have had a dead parent, so it gets this round directly.
  for (member_rank rank = 0; rank < own_.size(); ++rank)
    if (!round_.sent.holders.contains(rank) && !own_.dead.contains(rank))
      own_.send(rank, round_.sent);
  count(only(own_.rank), now);
}

void leases::count(const member_set& senders, time_point now) {
  round_.senders.merge(senders);
  if (round_.sent.expects_newcomers)
    announced_to_.merge(senders);
  if (!round_.is_confirmed && own_.current.is_quorum(round_.senders)) {
    round_.is_confirmed = true;
    extend(round_.sent_at, now);
  }
}

void leases::extend(time_point from, time_point now) {
  // This member has been out of touch, so the others' silence says little.
  if (end_ < now + own_.times.period)
    for (time_point& each : heard_)
      each = std::max(each, now + own_.times.lease - own_.times.silence);
  end_ = std::max(end_, from + own_.times.lease);
}

void leases::promise(const beat& round, time_point now) {
  expects_newcomers_ = expects_newcomers_ || round.expects_newcomers;
  for (member_rank rank = 0; rank < own_.size(); ++rank) {
    if (round.holders.contains(rank)) {
      promised_[rank] = std::max(promised_[rank], now + own_.times.promise);
      heard_[rank] = now;
    }
  }
}

/// The tree has the leader at its root, and then the other holders in the order of their ranks.
std::size_t leases::pass_down(const beat& round) {
  std::vector<member_rank> tree{round.leader};
  for (member_rank rank = 0; rank < own_.size(); ++rank)
    if (rank != round.leader && round.holders.contains(rank))
      tree.push_back(rank);
  const auto place = static_cast<std::size_t>(std::ranges::find(tree, own_.rank) - tree.begin());
  const std::size_t first = std::min(tree.size(), place * children_per_member + 1);
  const std::size_t last = std::min(tree.size(), first + children_per_member);
  for (std::size_t child = first; child < last; ++child)
    own_.send(tree[child], round);
  return last - first;
}

void leases::on(member_rank from, const beat& round, time_point now) {
  if (is_frozen_ || round.leader >= own_.size() || round.leader == own_.rank)
    return;
  followed& rounds = followed_[round.leader];
  if (!rounds.arrivals.empty() && round.round <= rounds.arrivals.rbegin()->first)
    return;
  rounds.arrivals.emplace(round.round, now);
  if (rounds.arrivals.size() > rounds_for_a_lease)
    rounds.arrivals.erase(rounds.arrivals.begin());
  if (const auto acknowledged = rounds.arrivals.find(round.confirmed - 1);
      acknowledged != rounds.arrivals.end() && round.confirmed_holders.contains(own_.rank)) {
    extend(acknowledged->second, now);
    if (round.leader < own_.rank) {
      renewed_at_ = now;
      renewer_ = round.leader;
    }
  }
  promise(round, now);
  rounds.parent = from;
  rounds.answer = {round.leader, round.round, only(own_.rank)};
  for (member_rank rank = 0; rank < own_.size(); ++rank)
    if (promised_[rank] > now + own_.times.promise - 3 * own_.times.period)
      rounds.answer.heard.add(rank);
  rounds.answer_by = now + own_.times.period / 4;
  rounds.awaited = pass_down(round);
  if (rounds.awaited == 0)
    answer(rounds);
}

void leases::answer(followed& rounds) {
  rounds.awaited = 0;
  rounds.answer_by = time_point::max();
  own_.send(rounds.parent, rounds.answer);
}

void leases::on(member_rank /*from*/, const beat_ack& heard, time_point now) {
  if (heard.leader == own_.rank && heard.round == round_.sent.round) {
    for (member_rank rank = 0; rank < own_.size(); ++rank)
      if (heard.senders.contains(rank) || heard.heard.contains(rank))
        heard_[rank] = std::max(heard_[rank],
                                heard.senders.contains(rank) ? now : now - 4 * own_.times.period);
    return count(heard.senders, now);
  }
  const auto found = followed_.find(heard.leader);
  if (found == followed_.end() || found->second.answer.round != heard.round)
    return;
  followed& rounds = found->second;
  rounds.answer.senders.merge(heard.senders);
  rounds.answer.heard.merge(heard.heard);
  if (rounds.awaited == 0 || --rounds.awaited == 0)
    answer(rounds);
}

} // namespace troupe::clusters
