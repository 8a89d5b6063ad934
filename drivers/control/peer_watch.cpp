#include "drivers/control/peer_watch.hpp"

#include <algorithm>
#include <span>
#include <string>
#include <system_error>

#include <fmt/format.h>

#include "protocols/quantities.hpp"

namespace troupe::drivers {

using protocols::loss;
using protocols::peer_id;

/// Where a launcher tells of every death, a short job need never call its neighbours.
peer_watch::peer_watch(const job_session& session, std::chrono::nanoseconds failure_timeout,
                       const peer_directory& directory, connection_table& connections,
                       call_table& calls, loss_handler lose)
    : session_{session}, failure_timeout_{failure_timeout}, directory_{directory},
      connections_{connections}, calls_{calls}, lose_{std::move(lose)},
      detector_{session_.pass.self()}, socket_watch_{failure_timeout_},
      next_tick_{clock::now() + failure_timeout_ / protocols::failure_detector::ticks_per_timeout},
      ring_is_broken_{!session_.has_one_launcher()} {}

std::optional<peer_id> peer_watch::next_in_ring(peer_id after) const {
  const peer_id self = session_.pass.self();
  for (peer_id next = directory_.successor_of(after); next != self;
       next = directory_.successor_of(next))
    if (!connections_.is_finished(next) && !unwatched_.contains(next) &&
        directory_.is_in_job_or_cluster(next))
      return next;
  return std::nullopt;
}

peer_watch::clock::time_point peer_watch::next_turn() const {
  const auto next = ring_is_broken_ ? clock::now() : std::min(next_tick_, clients_due_);
  return socket_watch_.empty() ? next : std::min(next, next_path_check_);
}

void peer_watch::keep_watch() {
  if (clock::now() >= next_tick_) {
    next_tick_ = clock::now() + failure_timeout_ / protocols::failure_detector::ticks_per_timeout;
    tick();
  }
  if (clock::now() >= next_path_check_) {
    next_path_check_ = clock::now() + socket_watch_.period();
    check_paths();
  }
  if (clock::now() >= clients_due_) {
    clients_due_ = clock::time_point::max();
    for (const peer_id each : std::exchange(silent_clients_, {}))
      if (directory_.find(each) && !connections_.is_finished(each))
        lose_(each, {loss::kind::crashed, "has not answered while this node was closing"});
  }
  // A peer that cannot be called makes way for the next.
  while (std::exchange(ring_is_broken_, false)) {
    for (const peer_id each : detector_.mend(std::bind_front(&peer_watch::next_in_ring, this)))
      probe(each);
    if (!is_watched())
      probe(*own_watcher());
  }
  if (!is_watched())
    ask_for_watch(*own_watcher());
  if (closing_peers_.empty() || !is_watched())
    return;
  for (const peer_id each : std::exchange(closing_peers_, {}))
    if (const connection* const conn = connections_.connection_to(each))
      conn->channel().send(frame_kind::watched);
}

void peer_watch::note_traffic(connection& conn) {
  const peer_id peer = *conn.peer();
  if (needs_watcher() && conn.is_usable() && informed_.insert(peer).second)
    repeat_gossip(conn);
  if (!conn.take_sign_of_life())
    return;
  detector_.hear(peer);
  silent_clients_.erase(peer);
}

/// A client that is frozen must not hold up its server's end, which others are waiting for.
bool peer_watch::begin_leaving() {
  constexpr std::chrono::seconds patience{1};
  if (std::exchange(is_leaving_, true))
    return false;
  renew_request();
  for (const connection& conn : connections_) {
    if (session_.service && conn.is_usable() && directory_.is_outsider(*conn.peer()) &&
        !directory_.is_in_job_or_cluster(*conn.peer())) {
      silent_clients_.insert(*conn.peer());
      clients_due_ = clock::now() + patience;
      probe(conn);
    }
  }
  return true;
}

/// A closed port cannot tell a death from a close. So where no launcher sees every rank end, each
/// keeps a socket open to the rank before it, from its start until it begins to close.
bool peer_watch::needs_watcher() const noexcept {
  return !session_.has_one_launcher() && session_.pass.size > 1;
}

std::optional<peer_id> peer_watch::own_watcher() const {
  const protocols::membership universe = session_.pass.universe();
  for (int back = 1; back < universe.size; ++back)
    if (const peer_id each =
            universe.peer_of((session_.pass.rank + universe.size - back) % universe.size);
        !connections_.is_finished(each) && !unwatched_.contains(each))
      return each;
  return std::nullopt;
}

bool peer_watch::is_watched() const {
  const auto wanted =
      needs_watcher() && (!is_leaving_ || !told_.empty()) ? own_watcher() : std::nullopt;
  return !wanted || wanted == watcher_;
}

/// An open socket does not prove that the peer watches, since the peer may have begun to close.
void peer_watch::ask_for_watch(peer_id peer) {
  const connection* const conn = connections_.connection_to(peer);
  if (conn == nullptr || std::exchange(asked_, peer) == peer)
    return;
  if (is_leaving_)
    repeat_gossip(*conn);
  conn->channel().send(frame_kind::watch, body_of(request_));
}

/// A node that closes may be the last to know of a loss, so it asks again, and the answer shows
/// that a node which stays has heard the gossip.
void peer_watch::renew_request() {
  ++request_;
  asked_ = watcher_ = std::nullopt;
  ring_is_broken_ = ring_is_broken_ || needs_watcher();
}

void peer_watch::answer_watch(const connection& conn, const frame& received) {
  const connection* const back =
      conn.is_usable() ? &conn : connections_.connection_to(*conn.peer());
  if (back == nullptr)
    return;
  if (is_leaving_) {
    back->channel().send(frame_kind::leaving);
    return;
  }
  watched_.insert(*conn.peer());
  back->channel().send(frame_kind::watching, received.body);
}

void peer_watch::hear(const connection& conn, const frame& received) {
  const peer_id peer = *conn.peer();
  if (received.kind == frame_kind::gossip) {
    heard_gossip_.emplace_back(peer, frame{received.kind, received.body});
  } else if (!needs_watcher() || !directory_.is_in_job_or_cluster(peer)) {
    return;
  } else if (received.kind == frame_kind::watch) {
    answer_watch(conn, received);
  } else if (received.kind == frame_kind::watching) {
    if (peer == own_watcher() && received.as<std::uint64_t>() == request_)
      watcher_ = peer;
  } else if (received.kind == frame_kind::watched) {
    watched_.erase(peer);
  } else if (received.kind == frame_kind::leaving) {
    closing_peers_.insert(peer);
    watched_.erase(peer);
    give_up_watching(peer);
  }
}

void peer_watch::hand_over() {
  for (const connection& conn : connections_)
    if (conn.is_usable() && directory_.is_in_job_or_cluster(*conn.peer()))
      conn.channel().send(frame_kind::leaving);
}

/// A rank that has only just connected may have missed the gossip.
void peer_watch::repeat_gossip(const connection& conn) const {
  if (directory_.is_in_job_or_cluster(*conn.peer()))
    for (const auto& each : told_)
      conn.channel().send(frame_kind::gossip, each.second);
}

void peer_watch::tick() {
  for (const peer_id each : detector_.unheard())
    if (const auto entry = directory_.find(each); !entry || connections_.is_finished(each))
      detector_.forget(each);
    else if (entry->local && connections_.connection_to(each) == nullptr &&
             !has_started(entry->listener))
      detector_.excuse(each);
  const protocols::failure_detector::orders given = detector_.tick();
  for (const peer_id each : given.overdue)
    if (!connections_.is_finished(each))
      spread_loss(each,
                  {loss::kind::crashed,
                   "has not answered for " + protocols::format_duration(failure_timeout_)},
                  true);
  for (const peer_id each : given.probe)
    probe(each);
  for (const peer_id each : given.doubtful)
    calls_.call_afresh(each);
  for (const connection& conn : connections_)
    if (conn.is_usable() && directory_.is_outsider(*conn.peer()) &&
        (session_.pass.size > 1 || !directory_.is_in_job_or_cluster(*conn.peer())) &&
        detector_.examine(*conn.peer()))
      probe(conn);
  asked_.reset();
  ring_is_broken_ = true;
}

void peer_watch::check_paths() {
  const socket_watch::findings found = socket_watch_.tick();
  for (const auto& [peer, path] : found.failed) {
    const std::string where =
        fmt::format("for {} {}", protocols::format_duration(failure_timeout_), path);
    if (directory_.find(peer) && connections_.finish(peer, "nothing has passed " + where))
      spread_loss(peer, {loss::kind::crashed, "has not answered " + where}, true);
  }
  for (const peer_id each : found.doubtful)
    calls_.call_afresh(each);
  for (const auto& [peer, count] : found.to_tell)
    if (const connection* const conn = connections_.connection_to(peer))
      conn->channel().send(frame_kind::sent, body_of(count));
  // Only an answer shows that what went before has been understood.
  for (connection& conn : connections_)
    if (conn.is_usable() && conn.take_activity())
      probe(conn);
}

void peer_watch::probe(const connection& conn) {
  conn.channel().send(frame_kind::probe);
  if (auto* const path = socket_watch_.watch_of(*conn.peer(), conn.channel().socket()))
    path->note_probe();
}

/// A handshake counts as an answer.
void peer_watch::probe(peer_id peer) {
  if (const connection* const conn = connections_.connection_to(peer))
    return probe(*conn);
  const auto entry = directory_.find(peer);
  try {
    if (!entry || connections_.is_finished(peer)) {
      give_up_watching(peer);
    } else if (entry->local && !connections_.is_calling(peer)) {
      connections_.dial_local(peer, *entry);
    } else if (!entry->local && !calls_.has_call_to(peer)) {
      calls_.start_watch_call(peer, *entry);
    }
  } catch (const std::system_error& failure) {
    // Any other failure is this node's own, and the next tick tries again.
    failure.code() == std::errc::connection_refused ? give_up_watching(peer)
                                                    : detector_.forget(peer);
  }
}

/// This is no loss: the peer may have closed its node, or have no route from here. A lane that
/// needs the peer finds out when it calls.
void peer_watch::give_up_watching(peer_id peer) {
  detector_.forget(peer);
  if (directory_.find(peer))
    unwatched_.insert(peer);
  ring_is_broken_ = true;
}

/// Gossips only where the other peers might not learn of the loss by themselves. A cluster agrees
/// on its losses, and a launcher tells of the deaths among its own ranks.
void peer_watch::spread_loss(peer_id peer, loss why, bool is_silent) {
  const auto [told, is_new] = gossip_.try_emplace(peer, why.how);
  if (!is_new && told->second >= why.how)
    return;
  told->second = why.how;
  const bool needs_telling =
      session_.pass.universe().contains(peer) && (is_silent || !session_.has_one_launcher());
  std::vector<std::byte> body;
  append(body, gossip{peer, static_cast<std::uint32_t>(why.how), is_silent ? 1U : 0U});
  const auto text =
      std::as_bytes(std::span{why.cause}).first(std::min<std::size_t>(why.cause.size(), 256));
  body.insert(body.end(), text.begin(), text.end());
  if (needs_watcher() && session_.pass.universe().contains(peer)) {
    told_[peer] = body;
    if (is_leaving_)
      renew_request();
  }
  if (session_.pass.universe().contains(peer))
    connections_.note_loss(body);
  if (is_silent && (session_.launched.contains(peer) || directory_.is_of_other_job(peer)))
    send_frame(session_.launcher, frame_kind::silent, body_of(peer));
  lose_(peer, std::move(why));
  if (!directory_.find(peer))
    gossip_.erase(peer);
  for (const connection& conn : connections_) {
    if (!needs_telling || !conn.is_usable() || connections_.is_finished(*conn.peer()) ||
        !directory_.is_in_job_or_cluster(*conn.peer()))
      continue;
    conn.channel().send(frame_kind::gossip, body);
    // A whole host or network may have gone with it, and its watchers too.
    if (is_silent && detector_.examine(*conn.peer()))
      probe(conn);
  }
}

void peer_watch::hear_gossip() {
  while (!heard_gossip_.empty()) {
    const auto [teller, received] = std::move(heard_gossip_.front());
    heard_gossip_.pop_front();
    const auto said = received.as<gossip>();
    if (said && said->about != session_.pass.self() && directory_.is_in_job_or_cluster(teller) &&
        directory_.is_in_job_or_cluster(said->about) && (said->about != teller))
      spread_loss(said->about,
                  {said->how == static_cast<std::uint32_t>(loss::kind::crashed)
                       ? loss::kind::crashed
                       : loss::kind::vanished,
                   received.text().substr(sizeof *said)},
                  said->is_silent != 0);
  }
}

void peer_watch::note_loss(peer_id peer) {
  detector_.forget(peer);
  watched_.erase(peer);
  ring_is_broken_ = ring_is_broken_ || !session_.has_one_launcher();
}

void peer_watch::forget(peer_id peer) {
  detector_.forget(peer);
  unwatched_.erase(peer);
  gossip_.erase(peer);
}

} // namespace troupe::drivers
