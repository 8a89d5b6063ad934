#include "protocols/cluster/membership.hpp"

#include <algorithm>
#include <utility>

namespace troupe::clusters {
namespace {

using namespace std::chrono_literals;
using answer = seed_table::answer;

constexpr std::size_t most_last_members = 16;

bool is_serving(const answer& heard) {
  return heard.says.is_serving;
}

bool is_established(const answer& heard) {
  return heard.says.is_established;
}

} // namespace

/// All that lasts for one view.
struct membership::view_state {
  view_state(view_context place, const lease_times& running, time_point now,
             const view_state* before, view_change::proposer propose)
      : own{std::move(place)}, held{own, running, now, before != nullptr ? &before->held : nullptr},
        change{own, held, std::move(propose)} {}

  view_context own;
  leases held;
  view_change change;
  std::optional<time_point> no_quorum_since; ///< Since when the living have been no quorum.
};

membership::membership(terms given, network& wire, time_point now)
    : terms_{std::move(given)}, wire_{wire}, request_{terms_.self},
      seeds_{terms_.remembered.last_members, timing{terms_.timeout}.lease}, now_{now},
      tick_at_{now}, ask_at_{now}, seeds_set_at_{now}, served_at_{now} {}

membership::~membership() = default;

const view* membership::current() const noexcept {
  return in_view_ != nullptr ? &in_view_->own.current : nullptr;
}

timing membership::times() const noexcept {
  return in_view_ != nullptr ? in_view_->own.times : timing{terms_.timeout};
}

time_point membership::serves_until() const noexcept {
  return in_view_ != nullptr && current()->is_established && !leaves_as_ && !ended_
             ? in_view_->held.end()
             : time_point{};
}

std::vector<peer> membership::unreachable(time_point now) const {
  std::vector<peer> silent;
  for (member_rank rank = 0; in_view_ != nullptr && rank < in_view_->own.size(); ++rank)
    if (rank != in_view_->own.rank &&
        (in_view_->own.dead.contains(rank) || now - in_view_->held.heard_at(rank) > times().lease))
      silent.push_back(current()->members[rank].id);
  return silent;
}

std::optional<std::pair<std::string, std::string>> membership::conflict() const {
  const answer* const one = seeds_.first_seed(is_serving);
  const answer* const other = seeds_.first_seed([&](const answer& each) {
    return is_serving(each) && each.cluster != one->cluster &&
           (each.says.seeds != one->says.seeds || each.says.seeds == 0);
  });
  return other != nullptr ? std::optional{std::pair{one->says.asked_at, other->says.asked_at}}
                          : std::nullopt;
}

time_point membership::next_turn() const noexcept {
  if (ended_)
    return time_point::max();
  const time_point next = std::min({tick_at_, ask_at_, leave_at_});
  return in_view_ != nullptr
             ? std::min({next, in_view_->held.next_turn(), in_view_->change.next_turn()})
             : next;
}

void membership::send(const member_entry& to, envelope::body_type body) {
  envelope message{id(), to.id, in_view_ != nullptr ? current()->cluster : 0,
                   in_view_ != nullptr ? current()->number : 0, std::move(body)};
  to.id == id() ? loopback_.push_back(std::move(message)) : wire_.send(to, std::move(message));
}

void membership::set_seeds(std::vector<std::string> seeds, time_point now) {
  const auto before = seeds_.list();
  seeds_.set_seeds(std::move(seeds));
  if (seeds_.list() == before)
    return;
  ask_at_ = now;
  seeds_set_at_ = now;
}

void membership::offer(std::string role) {
  has_new_request_ = request_.offers.insert(std::move(role)).second || has_new_request_;
}

void membership::drain() {
  has_new_request_ = !std::exchange(request_.who.is_draining, true) || has_new_request_;
}

void membership::leave(time_point now, bool has_stopped) {
  if (in_view_ == nullptr)
    return end(ending::left, false);
  begin_leaving(ending::left, now, has_stopped ? duration{} : times().promise - times().lease);
}

/// Within `grace` this member's actors must have stopped, as at the end of a lease.
void membership::begin_leaving(ending why, time_point now, duration grace) {
  if (leaves_as_ && why != ending::left)
    return;
  leaves_as_ = why;
  request_.is_leaving = false;
  leave_at_ = now + grace;
}

void membership::note_dead(peer id, departure how, time_point now) {
  if (in_view_ == nullptr || changes_.dead().contains(id))
    return;
  change_request news;
  news.dead.emplace(id, how);
  take(news, now);
  has_new_request_ = true;
}

void membership::note_unlinked(peer id, time_point now) {
  if (in_view_ != nullptr && current()->rank_of(id))
    unlinked_.emplace(id, now);
}

void membership::probe(peer id) {
  send(current()->members[*current()->rank_of(id)], behind{});
}

void membership::take(const change_request& heard, time_point now) {
  changes_.add(heard, *current(), now + times().lease);
  has_news_ = true;
  if (!heard.dead.empty())
    mark_dead(now);
}

/// If a majority has died, the survivors may decide alone while this member has its lease. That
/// majority may have decided later views. But it cannot have removed a member that still has its
/// lease, nor admitted anybody without telling that member first.
void membership::mark_dead(time_point now) {
  view_context& own = in_view_->own;
  member_set living;
  bool has_declared = false;
  for (member_rank rank = 0; rank < own.size(); ++rank) {
    const auto known = changes_.dead().find(own.current.members[rank].id);
    const bool is_dead = known != changes_.dead().end() && rank != own.rank;
    (is_dead ? own.dead : living).add(rank);
    has_declared = has_declared || (is_dead && known->second == departure::declared_dead);
  }
  if (own.current.is_quorum(living))
    return;
  in_view_->no_quorum_since = in_view_->no_quorum_since.value_or(now);
  if (has_declared || (now < in_view_->held.end() && in_view_->held.knows_all_members()))
    in_view_->change.let_survivors_decide();
}

node_status membership::own_status(time_point now) const {
  return {.who = request_.who,
          .seeds = terms_.seeds,
          .founded = in_view_ != nullptr ? current()->founded : 0,
          .is_established = in_view_ != nullptr && current()->is_established,
          .is_serving = now < serves_until(),
          .knows_of_cluster = terms_.remembered.knows_of_cluster};
}

decision membership::as_decision(time_point now) const {
  return {*current(), in_view_->held.running(now)};
}

void membership::hear(const envelope& message, time_point now) {
  if (ended_)
    return;
  now_ = now;
  const member_entry sender{message.from};
  const auto* const made = std::get_if<decision>(&message.body);
  const bool is_same_cluster = in_view_ != nullptr && message.cluster == current()->cluster;
  if (const auto* const gone = std::get_if<absent>(&message.body))
    return hear_absent(*gone, now);
  if (is_same_cluster && message.view_number < current()->number)
    send(sender, as_decision(now));
  else if (is_same_cluster && message.view_number > current()->number && made == nullptr)
    send(sender, behind{});

  if (const auto* const heard = std::get_if<node_status>(&message.body))
    return hear_status(message, *heard, now);
  if (message.cluster == 0) {
    hear_outsider(message, now);
  } else if (const auto* const refusal = std::get_if<join_refused>(&message.body)) {
    if (in_view_ == nullptr && message.to == id())
      end(refusal->is_full ? ending::refused : ending::removed, true);
  } else if (message.to != id() || (in_view_ != nullptr && !is_same_cluster)) {
    send(sender, absent{message.to, request_.who.address});
  } else if (made != nullptr) {
    hear_decision(*made, now);
  } else if (in_view_ == nullptr) {
    send(sender, behind{});
  } else if (const auto from = current()->rank_of(message.from)) {
    hear_from_member(message, *from, now);
  }
}

void membership::hear_outsider(const envelope& message, time_point now) {
  if (in_view_ == nullptr)
    return;
  if (const auto* const asked = std::get_if<change_request>(&message.body))
    hear_applicant(*asked, now);
  else if (current()->rank_of(message.from))
    send({message.from}, as_decision(now));
}

void membership::hear_decision(const decision& made, time_point now) {
  if (in_view_ != nullptr ? made.next.number > current()->number
                          : made.next.rank_of(id()).has_value())
    install(made, now);
}

void membership::hear_from_member(const envelope& message, member_rank from, time_point now) {
  const auto dispatch = [&](const auto& body) {
    if constexpr (requires { in_view_->held.on(from, body, now); })
      in_view_->held.on(from, body, now);
    else if constexpr (requires { in_view_->change.on(from, body, now); })
      in_view_->change.on(from, body, now);
  };
  const auto* const asked = std::get_if<change_request>(&message.body);
  // The member that has forwarded the request may have joined after the applicant was removed.
  if (asked != nullptr && changes_.has_departed(asked->who.id))
    send(asked->who, join_refused{});
  else if (asked != nullptr)
    take(*asked, now);
  else if (message.view_number == current()->number)
    std::visit(dispatch, message.body);
  has_news_ = has_news_ || changes_.has_applicants();
}

/// A member has died if another process answers for it at exactly the member's addresses.
void membership::hear_absent(const absent& heard, time_point now) {
  const auto rank = in_view_ != nullptr ? current()->rank_of(heard.id) : std::nullopt;
  if (rank && current()->members[*rank].address == heard.address)
    note_dead(heard.id, departure::died, now);
}

void membership::hear_applicant(const change_request& asked, time_point now) {
  const member_entry sender{asked.who.id};
  if (current()->rank_of(sender.id))
    return send(sender, as_decision(now));
  if (changes_.has_departed(sender.id) || current()->members.size() == max_members)
    return send(sender, join_refused{!changes_.has_departed(sender.id)});
  send_to_leaders(asked);
}

void membership::send_to_leaders(const change_request& asked) {
  const view_context& own = in_view_->own;
  std::set<member_rank> leaders{own.primary(), in_view_->held.renewer().value_or(own.primary())};
  if (in_view_->held.leads(now_))
    leaders.insert(own.rank);
  for (const member_rank each : leaders)
    own.send(each, asked);
}

void membership::hear_status(const envelope& message, const node_status& heard, time_point now) {
  const answer news{heard, message.cluster, now};
  if (heard.is_question) {
    node_status own = own_status(now);
    own.asked_at = heard.asked_at;
    send({message.from}, std::move(own));
  } else {
    seeds_.hear(news);
    has_news_ = true;
  }
  if (in_view_ != nullptr)
    yield_if_younger(news, now);
}

void membership::install(const decision& made, time_point now) {
  const view& next = made.next;
  const auto rank = next.rank_of(id());
  if (!rank) {
    const bool may_serve = next.is_established && !next.members.empty();
    for (const member_entry& each : next.members)
      passed_on_.last_members.push_back(each.address);
    return end(leaves_as_.value_or(ending::removed), may_serve || leaves_as_ == ending::superseded);
  }
  const auto send_to_rank = [this](member_rank to, envelope::body_type body) {
    send(current()->members[to], std::move(body));
  };
  // A lease without end must become one that the next view can outlast.
  if (in_view_ != nullptr)
    in_view_->held.freeze(now);
  else
    served_at_ = now;
  in_view_ =
      std::make_unique<view_state>(view_context{next, *rank, send_to_rank}, made.leases, now,
                                   in_view_.get(), std::bind_front(&membership::propose, this));
  seeds_.forget_last_members();
  changes_.settle(next, now);
  std::erase_if(unlinked_, [&](const auto& each) { return !next.rank_of(each.first); });
  mark_dead(now);
  has_news_ = has_new_request_ = true;
}

void membership::end(ending why, bool knows_of_cluster) {
  ended_ = why;
  passed_on_.knows_of_cluster = knows_of_cluster;
  if (passed_on_.last_members.empty() && knows_of_cluster)
    passed_on_.last_members = terms_.remembered.last_members;
  passed_on_.last_members.resize(std::min(passed_on_.last_members.size(), most_last_members));
}

void membership::advance(time_point now) {
  now_ = now;
  read_loopback(now);
  if (!ended_ && now >= tick_at_)
    tick(now);
  if (!ended_ && now >= ask_at_)
    ask_seeds(now);
  if (!ended_ && in_view_ == nullptr)
    seek_cluster(now);
  while (!ended_ && in_view_ != nullptr) {
    step(now);
    if (loopback_.empty() && !has_news_)
      break;
    read_loopback(now);
  }
}

void membership::read_loopback(time_point now) {
  for (const envelope& each : std::exchange(loopback_, {}))
    hear(each, now);
}

void membership::step(time_point now) {
  if (now >= leave_at_ && !request_.is_leaving) {
    request_.is_leaving = has_new_request_ = true;
    // A member that will rejoin waits for its removal, since a quorum may need its vote.
    leave_at_ = leaves_as_ == ending::left ? now + std::min<duration>(times().lease / 2, 1s)
                                           : time_point::max();
  } else if (now >= leave_at_) {
    for (const member_entry& each : current()->members)
      send(each, absent{id(), request_.who.address});
    return end(ending::left, false);
  }
  if (std::exchange(has_new_request_, false)) {
    request_.dead = changes_.dead();
    if (!grants(*current(), request_) || !request_.dead.empty())
      send_to_leaders(request_);
  }
  leases& held = in_view_->held;
  view_change& change = in_view_->change;
  if (changes_.has_applicants() && held.leads(now))
    held.announce_newcomers();
  held.advance(now);
  change.advance(now);
  if (std::exchange(has_news_, false) && !change.has_begun() && held.leads(now) &&
      (now < held.end() || change.survivors_decide())) {
    const view next = plan_next_view(held.running(now), now).next;
    if (next.members != current()->members || next.hosts != current()->hosts ||
        next.is_established != current()->is_established)
      change.start(now);
  }
  if (const std::optional<decision> made = change.decided())
    announce(*made, now);
}

void membership::announce(const decision& made, time_point now) {
  for (const member_entry& each : current()->members)
    if (made.next.removed.contains(each.id) && each.id != id() &&
        !changes_.dead().contains(each.id))
      send(each, made);
  for (const member_entry& each : made.next.members)
    if (each.id != id())
      send(each, made);
  install(made, now);
}

bool membership::covers_seeds(const member_set& some) const {
  return seeds_.has_majority([&](const answer& each) {
    const auto rank = current()->rank_of(each.says.who.id);
    return rank && some.contains(*rank) && each.cluster == current()->cluster;
  });
}

decision membership::plan_next_view(const lease_times& running, time_point now) const {
  const view_context& own = in_view_->own;
  member_set silent;
  member_set everyone;
  bool admits = true;
  for (member_rank rank = 0; rank < own.size(); ++rank) {
    const bool is_unlinked = unlinked_.contains(own.current.members[rank].id);
    if (rank != own.rank && now < in_view_->held.end() &&
        now - in_view_->held.heard_at(rank) >=
            (is_unlinked ? own.times.promise : own.times.silence))
      silent.add(rank);
    everyone.add(rank);
    admits = admits && (running[rank] == 0 || own.dead.contains(rank) ||
                        in_view_->held.has_announced_to(rank));
  }
  decision made = changes_.apply(own.current, running, silent, admits);
  made.next.is_established = own.current.is_established || covers_seeds(everyone);
  return made;
}

std::optional<decision> membership::propose(const member_set& answered,
                                            const lease_times& running) {
  decision made = plan_next_view(running, now_);
  // A majority of the seeds must have prepared before the cluster is established, since a seed
  // that has prepared never leaves for another unestablished cluster.
  if (!current()->is_established && made.next.is_established && !covers_seeds(answered)) {
    if (!in_view_->change.has_stalled())
      return std::nullopt;
    made.next.is_established = false;
  }
  // Members that are now dead may have gone on to later views, and have fenced stores by them.
  made.next.number += current()->is_quorum(answered) ? 1 : max_members;
  return made;
}

void membership::tick(time_point now) {
  tick_at_ = now + times().period;
  has_news_ = has_new_request_ = true;
  if (in_view_ == nullptr)
    return;
  if (now < in_view_->held.end())
    served_at_ = now;
  changes_.settle(*current(), now);
  review_links(now);
  review_cluster(now);
}

/// Leaves, to rejoin with new links, if the link to an older member has ended. That pays only if
/// the older member is alive, so it must have been heard of since.
void membership::review_links(time_point now) {
  const view_context& own = in_view_->own;
  for (const auto& [other, since] : unlinked_)
    if (const member_rank rank = *own.current.rank_of(other);
        rank < own.rank && !own.dead.contains(rank) && !own.current.members[rank].is_draining &&
        !request_.who.is_draining && now < in_view_->held.end() &&
        in_view_->held.promised_until(rank) - own.times.promise > since + 3 * own.times.period)
      begin_leaving(ending::unlinked, now, own.times.promise - own.times.lease);
}

/// Gives up this cluster if the seeds know of a better one, or if its quorum is dead.
void membership::review_cluster(time_point now) {
  const view& own = *current();
  const auto is_other = [&](const answer& each) {
    return each.cluster != 0 && each.cluster != own.cluster;
  };
  const bool is_cut_off = now - served_at_ > times().silence;
  const answer* const rival = seeds_.oldest([&](const answer& each) {
    if (own.is_established || in_view_->change.has_begun())
      return is_other(each) && is_cut_off && is_serving(each);
    return is_other(each) && (is_established(each) || std::tie(each.says.founded, each.cluster) <
                                                          std::tie(own.founded, own.cluster));
  });
  if (rival != nullptr) {
    passed_on_.last_members = {rival->says.who.address};
    end(ending::superseded, own.is_established);
  } else if (in_view_->no_quorum_since && now - *in_view_->no_quorum_since > times().silence &&
             (!own.is_established || seeds_.has_majority(std::not_fn(is_other)))) {
    end(ending::defunct, false);
  }
}

/// Of two clusters with the same seeds, the younger gives way. A second cluster is founded when
/// seeds restart while they cannot reach the first, and whenever a single seed restarts.
void membership::yield_if_younger(const answer& other, time_point now) {
  const view& own = *current();
  if ((terms_.has_seed_list && other.says.seeds != terms_.seeds) || !is_serving(other) ||
      leaves_as_ ||
      std::tie(other.says.founded, other.cluster) >= std::tie(own.founded, own.cluster))
    return;
  passed_on_.last_members = {other.says.who.address};
  begin_leaving(ending::superseded, now, times().promise - times().lease);
}

void membership::ask_seeds(time_point now) {
  const bool is_settled = in_view_ != nullptr && current()->is_established;
  const bool serves = now < serves_until();
  ask_at_ = now + (is_settled ? 4 * times().period : std::min<duration>(times().period, 50ms));
  const auto is_same_cluster = [&](const answer& each) {
    return serves && each.cluster == current()->cluster && current()->rank_of(each.says.who.id);
  };
  const std::vector<std::string> addresses = seeds_.to_ask(now, is_same_cluster);
  if (serves && in_view_->own.primary() != in_view_->own.rank)
    return;
  for (const std::string& address : addresses) {
    node_status question = own_status(now);
    question.asked_at = address;
    question.is_question = true;
    send({.address = address}, std::move(question));
  }
  has_new_request_ = true;
}

void membership::seek_cluster(time_point now) {
  const auto still_waits = [&](duration patience) {
    return now - seeds_set_at_ < patience && !seeds_.is_complete(false);
  };
  if (!seeds_.list() || still_waits(std::min<duration>(times().period, 250ms)) ||
      (conflict() && !terms_.remembered.knows_of_cluster))
    return;
  // A cluster that some node remembers counts as gone only once every address has answered.
  const bool has_heard_all = seeds_.is_complete(true);
  const bool is_free = !terms_.remembered.knows_of_cluster || has_heard_all;
  const answer* sponsor = seeds_.oldest(is_serving);
  if (sponsor == nullptr)
    sponsor = seeds_.oldest(is_established);
  if (sponsor == nullptr && is_free)
    sponsor = seeds_.oldest([](const answer& each) { return each.cluster != 0; });
  if (sponsor != nullptr) {
    if (std::exchange(has_new_request_, false))
      send({sponsor->says.who.id, 0, sponsor->says.asked_at}, request_);
    return;
  }
  // A seed that is slow to answer may be the last of a cluster, and hold its only copy of the data.
  if (still_waits(times().silence))
    return;
  const auto is_fresh = [&](const answer& each) {
    return !each.says.knows_of_cluster || has_heard_all;
  };
  const answer* const first = seeds_.first_seed(is_fresh);
  if (is_free && seeds_.has_majority(is_fresh) && (first == nullptr || first->says.who.id == id()))
    found(now);
}

void membership::found(time_point now) {
  const auto number = static_cast<std::uint64_t>(
      std::chrono::floor<std::chrono::milliseconds>(now.time_since_epoch() + terms_.epoch).count());
  const bool is_majority =
      seeds_.has_majority([&](const answer& each) { return each.says.who.id == id(); });
  install({{static_cast<std::uint64_t>(id()),
            number,
            number,
            terms_.timeout,
            is_majority,
            {request_.who}},
           {0}},
          now);
}

} // namespace troupe::clusters
