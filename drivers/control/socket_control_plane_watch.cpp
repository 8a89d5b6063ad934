// How a control plane finds the peers that have fallen silent, and spreads a loss.

#include <fmt/format.h>

#include "drivers/control/socket_control_plane.hpp"
#include "protocols/quantities.hpp"

namespace troupe::drivers {

using protocols::loss;
using protocols::peer_id;

/// A client, and a client's server, call this node by another name.
bool socket_control_plane::is_member(peer_id peer) const {
  const auto way = find(peer);
  return way && way->pass.self() == session_.pass.self();
}

/// The ring is the job's, or else the cluster's.
std::optional<peer_id> socket_control_plane::next_in_ring(peer_id after) const {
  const protocols::membership universe = session_.pass.universe();
  const peer_id self = session_.pass.self();
  const auto step = [&](peer_id from) {
    if (universe.size > 1)
      return universe.peer_of((universe.rank_of(from) + 1) % universe.size);
    const auto found = outsiders_.upper_bound(from);
    if (from < self)
      return found != outsiders_.end() ? std::min(found->first, self) : self;
    if (found != outsiders_.end())
      return found->first;
    return outsiders_.empty() ? self : std::min(outsiders_.begin()->first, self);
  };
  for (peer_id next = step(after); next != self; next = step(next))
    if (!finished_.contains(next) && !unwatched_.contains(next) && is_member(next))
      return next;
  return std::nullopt;
}

void socket_control_plane::keep_watch() {
  if (clock::now() >= next_tick_) {
    next_tick_ = clock::now() + limits_.silence / protocols::failure_detector::ticks_per_timeout;
    tick();
  }
  if (clock::now() >= next_path_check_) {
    next_path_check_ = clock::now() + socket_watch_.period();
    check_paths();
  }
  // A peer that cannot be called makes way for the next.
  while (std::exchange(ring_is_broken_, false)) {
    for (const peer_id each :
         detector_.mend(std::bind_front(&socket_control_plane::next_in_ring, this)))
      probe(each);
    if (!is_watched())
      probe(*own_watcher());
  }
  if (leavers_.empty() || !is_watched())
    return;
  for (const peer_id each : std::exchange(leavers_, {}))
    if (const connection* const conn = connection_to(each))
      conn->channel().send(frame_kind::watched);
}

/// A closed port cannot tell a death from a close. So where no launcher sees every rank end, each
/// keeps a socket open to the rank before it, from its start until it begins to close.
bool socket_control_plane::needs_watcher() const noexcept {
  return !session_.has_one_launcher() && session_.pass.size > 1;
}

std::optional<peer_id> socket_control_plane::own_watcher() const {
  const protocols::membership universe = session_.pass.universe();
  for (int back = 1; back < universe.size; ++back)
    if (const peer_id each =
            universe.peer_of((session_.pass.rank + universe.size - back) % universe.size);
        !finished_.contains(each) && !unwatched_.contains(each))
      return each;
  return std::nullopt;
}

bool socket_control_plane::is_watched() {
  const auto watcher = needs_watcher() && !is_leaving_ ? own_watcher() : std::nullopt;
  return !watcher || connection_to(*watcher) != nullptr;
}

void socket_control_plane::await_watcher(std::unique_lock<std::mutex>& lock) {
  constexpr std::chrono::seconds patience{2};
  served_.wait_for(lock, patience, [&] { return is_watched(); });
}

/// The ranks next in the ring may have no other watcher, so they get a moment to call one.
void socket_control_plane::hand_over_watch(std::unique_lock<std::mutex>& lock) {
  constexpr std::chrono::milliseconds patience{100};
  if (!needs_watcher() || stopping_)
    return;
  for (const connection& conn : connections_)
    if (conn.is_usable() && is_member(*conn.peer()))
      conn.channel().send(frame_kind::leaving);
  if (const auto next = next_in_ring(session_.pass.self()); next && connection_to(*next) != nullptr)
    need_watcher_.insert(*next);
  bell_.ring();
  served_.wait_for(lock, patience, [&] { return need_watcher_.empty(); });
}

/// A rank that has called only now was on none of the ways that the gossip took.
void socket_control_plane::repeat_gossip(const connection& conn) const {
  if (is_member(*conn.peer()))
    for (const auto& each : told_)
      conn.channel().send(frame_kind::gossip, each.second);
}

/// A peer that heard the goodbye before the deaths that led to it would blame this node.
void socket_control_plane::tell_first_losses(const connection& conn) const {
  if (conn.trusted() && session_.pass.universe().contains(*conn.peer()))
    for (const auto& each : first_losses_)
      conn.channel().send(frame_kind::gossip, each);
}

void socket_control_plane::tick() {
  for (const peer_id each : detector_.unheard())
    if (const auto way = find(each); !way || finished_.contains(each))
      detector_.forget(each);
    else if (way->local && connection_to(each) == nullptr && !has_started(way->listener))
      detector_.excuse(each);
  const protocols::failure_detector::orders given = detector_.tick();
  for (const peer_id each : given.overdue)
    if (!finished_.contains(each))
      spread_loss(each,
                  {loss::kind::crashed,
                   "has not answered for " + protocols::format_duration(limits_.silence)},
                  true);
  for (const peer_id each : given.probe)
    probe(each);
  for (const peer_id each : given.doubtful)
    call_afresh(each);
  for (const connection& conn : connections_)
    if (conn.is_usable() && outsiders_.contains(*conn.peer()) &&
        (session_.pass.size > 1 || !is_member(*conn.peer())) && detector_.examine(*conn.peer()))
      probe(conn);
  ring_is_broken_ = true;
}

void socket_control_plane::check_paths() {
  const socket_watch::findings found = socket_watch_.tick();
  for (const auto& [peer, path] : found.failed) {
    const std::string where =
        fmt::format("for {} {}", protocols::format_duration(limits_.silence), path);
    if (find(peer) && finished_.emplace(peer, "nothing has passed " + where).second)
      spread_loss(peer, {loss::kind::crashed, "has not answered " + where}, true);
  }
  for (const peer_id each : found.doubtful)
    call_afresh(each);
  for (const auto& [peer, count] : found.to_tell)
    if (const connection* const conn = connection_to(peer))
      conn->channel().send(frame_kind::sent, body_of(count));
  // Only an answer shows that what went before has been understood.
  for (connection& conn : connections_)
    if (conn.is_usable() && conn.take_activity())
      probe(conn);
}

void socket_control_plane::probe(const connection& conn) {
  conn.channel().send(frame_kind::probe);
  if (auto* const path = socket_watch_.watch_of(*conn.peer(), conn.channel().socket()))
    path->note_probe();
}

/// After a cut, TCP may leave the old sockets idle for long. A new one shows both ends at once that
/// the path and the peer are there.
void socket_control_plane::call_afresh(peer_id peer) {
  const auto way = find(peer);
  if (!way || way->local || finished_.contains(peer) || connection_to(peer) == nullptr)
    return;
  if (const auto found = calls_.find(peer); found != calls_.end()) {
    constexpr std::chrono::milliseconds longest_round_trip{300};
    if (!watch_calls_.contains(peer) || !found->second.is_unanswered() ||
        clock::now() < found->second.began() + longest_round_trip)
      return;
    calls_.erase(found);
  }
  try {
    start_call(peer, *way);
    watch_calls_.insert(peer);
  } catch (const std::system_error&) {
    watch_calls_.erase(peer); // The failure is this node's own, and the next tick tries again.
  }
}

/// A handshake counts as an answer.
void socket_control_plane::probe(peer_id peer) {
  if (const connection* const conn = connection_to(peer))
    return probe(*conn);
  const auto way = find(peer);
  try {
    if (!way || finished_.contains(peer)) {
      give_up_watching(peer);
    } else if (way->local && !is_calling(peer)) {
      connections_.emplace_back(credentials_for(*way), dial(way->listener), peer);
    } else if (!way->local && !calls_.contains(peer)) {
      start_call(peer, *way);
      watch_calls_.insert(peer);
    }
  } catch (const std::system_error& failure) {
    // Any other failure is this node's own, and the next tick tries again.
    failure.code() == std::errc::connection_refused ? give_up_watching(peer)
                                                    : detector_.forget(peer);
  }
}

/// It may have left in good order, or have no route from here. Whoever needs it will find out.
void socket_control_plane::give_up_watching(peer_id peer) {
  detector_.forget(peer);
  if (find(peer))
    unwatched_.insert(peer);
  ring_is_broken_ = true;
}

/// Tells all who might not learn of it by themselves. The members of a cluster are all linked, and
/// a launcher tells of the deaths among its own ranks.
void socket_control_plane::spread_loss(peer_id peer, loss why, bool is_silent) {
  const auto [told, is_new] = gossip_.try_emplace(peer, why.how);
  if (!is_new && told->second >= why.how)
    return;
  told->second = why.how;
  const bool needs_telling =
      is_member(peer) &&
      (is_silent || (session_.pass.universe().contains(peer) && !session_.has_one_launcher()));
  std::vector<std::byte> body;
  append(body, gossip{peer, static_cast<std::uint32_t>(why.how), is_silent ? 1U : 0U});
  const auto text =
      std::as_bytes(std::span{why.cause}).first(std::min<std::size_t>(why.cause.size(), 256));
  body.insert(body.end(), text.begin(), text.end());
  if (needs_watcher() && session_.pass.universe().contains(peer))
    told_[peer] = body;
  constexpr std::size_t most_first_losses = 16;
  if (session_.pass.universe().contains(peer) && first_losses_.size() < most_first_losses)
    first_losses_.push_back(body);
  if (is_silent && session_.launched.contains(peer))
    send_frame(session_.launcher, frame_kind::silent, body_of(session_.launched.rank_of(peer)));
  lose(peer, std::move(why));
  if (!find(peer))
    gossip_.erase(peer);
  for (const connection& conn : connections_) {
    if (!needs_telling || !conn.is_usable() || finished_.contains(*conn.peer()) ||
        !is_member(*conn.peer()))
      continue;
    conn.channel().send(frame_kind::gossip, body);
    // A whole host or network may have gone with it, and its watchers too.
    if (is_silent && detector_.examine(*conn.peer()))
      probe(conn);
  }
}

void socket_control_plane::hear_gossip() {
  while (!heard_gossip_.empty()) {
    const auto [teller, received] = std::move(heard_gossip_.front());
    heard_gossip_.pop_front();
    const auto said = received.as<gossip>();
    if (said && said->about != session_.pass.self() && is_member(teller) &&
        is_member(said->about) && (said->about != teller))
      spread_loss(said->about,
                  {said->how == static_cast<std::uint32_t>(loss::kind::crashed)
                       ? loss::kind::crashed
                       : loss::kind::vanished,
                   received.text().substr(sizeof *said)},
                  said->is_silent != 0);
  }
}

} // namespace troupe::drivers
