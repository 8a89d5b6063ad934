// What a control plane's thread does.

#include <sys/socket.h>

#include <algorithm>

#include <fmt/format.h>

#include "drivers/control/socket_control_plane.hpp"
#include "drivers/ip/tcp.hpp"
#include "drivers/limits.hpp"

namespace troupe::drivers {
namespace {

using protocols::loss;
using protocols::peer_id;

bool is_stranger(const connection& conn) {
  return !conn.trusted() && !conn.speaks_for_peer();
}

/// A caller on this host that is silent is a stopped rank, which may yet go on.
bool can_time_out(const connection& conn) {
  return is_stranger(conn) && conn.channel().is_tcp();
}

/// Clients with a key of their own have only the main lane. News for any other would pile up.
bool is_for_other_lane(const frame& received) {
  return (received.kind == frame_kind::ready || received.kind == frame_kind::lane_end) &&
         received.as<protocols::lane_key>() != protocols::lane_key::main;
}

} // namespace

void socket_control_plane::run() {
  std::unique_lock lock{mutex_};
  while (!stopping_) {
    std::vector<pollfd> sockets = awaited();
    const clock::duration left = std::max(next_deadline() - clock::now(), clock::duration{});
    lock.unlock();
    await_any(sockets, left);
    lock.lock();
    if (stopping_)
      return;
    bell_.clear();
    std::set<int> ready;
    for (const pollfd& each : sockets)
      if (each.revents != 0)
        ready.insert(each.fd);
    serve_ready(ready);
    served_.notify_all();
    auto heard = std::exchange(news_, {});
    lock.unlock();
    for (auto& [peer, what] : heard)
      report_(peer, std::move(what));
    lock.lock();
  }
}

std::vector<pollfd> socket_control_plane::awaited() const {
  std::vector<pollfd> sockets{{bell_.get(), POLLIN, 0},
                              {hears_launcher_ ? session_.launcher.get() : -1, POLLIN, 0}};
  for (const descriptor& listener : session_.listeners)
    sockets.push_back({clock::now() >= accept_at_ ? listener.get() : -1, POLLIN, 0});
  for (const connection& conn : connections_)
    sockets.push_back(conn.awaited());
  for (const auto& [peer, each] : calls_)
    each.list(sockets);
  rail_sockets_.list(sockets);
  return sockets;
}

socket_control_plane::clock::time_point socket_control_plane::next_deadline() const {
  auto next = ring_is_broken_ ? clock::now() : next_tick_;
  if (!socket_watch_.empty())
    next = std::min(next, next_path_check_);
  if (short_since_)
    next = std::min(next, std::max(accept_at_, clock::now() + std::chrono::milliseconds{20}));
  for (const connection& conn : connections_)
    if (can_time_out(conn))
      next = std::min(next, conn.began() + limits_.patience);
  for (const auto& [peer, each] : calls_)
    next = std::min(next, each.next_turn());
  for (const auto& [peer, each] : suspects_)
    next = std::min(next, each.until);
  return std::min(next, rail_sockets_.next_turn());
}

void socket_control_plane::serve_ready(const std::set<int>& ready) {
  for (descriptor& listener : session_.listeners)
    if (ready.contains(listener.get()))
      accept_calls(listener);
  for (connection& conn : connections_)
    if (ready.contains(conn.channel().socket().get()))
      serve(conn);
  call_remote_peers();
  call_local_peers();
  hear_gossip();
  for (connection& conn : connections_)
    if (conn.ended() && conn.speaks_for_peer() && !finished_.contains(*conn.peer()))
      conn.was_cut() ? spread_loss(*conn.peer(), *conn.ended(), conn.fell_silent())
                     : lose(*conn.peer(), *conn.ended());
  if (ready.contains(session_.launcher.get()))
    hear_launcher();
  hear_gossip();
  hand_out_sockets();
  end_suspicions();
  keep_watch();
  end_spare_connections();
  drop_finished();
  drop_strangers();
}

void socket_control_plane::accept_calls(descriptor& listener) {
  for (;;) {
    descriptor socket{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    const int failure = errno;
    if (socket) {
      short_since_.reset();
      if (std::cmp_greater_equal(std::ranges::count_if(connections_, is_stranger),
                                 limits_.handshakes)) {
        const auto oldest = std::ranges::find_if(connections_, is_stranger);
        oldest->refuse(fmt::format(
            "{} newer callers have yet to prove themselves, which is the callee's max_handshakes",
            limits_.handshakes));
        connections_.erase(oldest);
      }
      if (interfaces_ != nullptr)
        answer_where_called(socket, *interfaces_);
      connections_.emplace_back(
          credentials{session_.pass, session_.keys, interfaces_}, std::move(socket),
          session_.service ? connection::callers::any : connection::callers::ranks);
      continue;
    }
    // A lack of descriptors is reported even when nobody is calling.
    if (pollfd waiting{listener.get(), POLLIN, 0};
        (failure != EMFILE && failure != ENFILE) || ::poll(&waiting, 1, 0) == 0)
      return short_since_.reset();
    if (const auto oldest = std::ranges::find_if(connections_, can_time_out);
        oldest != connections_.end()) {
      connections_.erase(oldest);
      return;
    }
    return await_descriptors(listener, failure);
  }
}

/// Callers wait while the shortage may pass. Before they would take this node for lost, the spare
/// descriptor serves to tell each of them why it is refused.
void socket_control_plane::await_descriptors(const descriptor& listener, int failure) {
  using namespace std::chrono_literals;
  short_since_ = short_since_.value_or(clock::now());
  accept_at_ = clock::now() + 20ms;
  if (clock::now() < *short_since_ + std::min(limits_.silence, limits_.patience) / 2)
    return;
  const std::string why =
      fmt::format("it cannot accept a peer: {}{}", std::strerror(failure), limit_behind(failure));
  spare_ = {};
  if (descriptor socket{::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)})
    connection{{session_.pass}, std::move(socket)}.refuse(why);
  spare_ = descriptor{::fcntl(bell_.get(), F_DUPFD_CLOEXEC, 0)};
  if (!std::exchange(has_refused_, true))
    logger::error("rank {}: {}", session_.pass.rank, why);
}

void socket_control_plane::hear_launcher() {
  frame received;
  receipt got = receipt::nothing;
  while ((got = receive_frame(session_.launcher, received)) == receipt::frame) {
    const auto heard = received.as<ending>();
    if (received.kind == frame_kind::probe)
      send_frame(session_.launcher, frame_kind::alive);
    if (received.kind == frame_kind::ended && heard && session_.launched.has_rank(heard->rank))
      spread_loss(session_.launched.peer_of(heard->rank),
                  heard->wait_status == 0
                      ? loss{loss::kind::vanished, "has ended without closing its node"}
                      : loss{loss::kind::crashed, describe_ending(heard->wait_status)},
                  false);
  }
  hears_launcher_ = got != receipt::closed;
}

/// Sends each endpoint address that has a trusted connection, and calls each peer that has none on
/// the way.
void socket_control_plane::call_local_peers() {
  std::vector<std::pair<peer_id, loss>> unreachable;
  std::erase_if(unsent_, [&](const auto& entry) {
    if (connection* const conn = connection_to(entry.first)) {
      conn->send(entry.second);
      return true;
    }
    try {
      if (const auto way = find(entry.first); way && !is_calling(entry.first))
        connections_.emplace_back(credentials_for(*way), dial(way->listener), entry.first);
    } catch (const std::system_error& failure) {
      unreachable.emplace_back(
          entry.first,
          failure.code() == std::errc::connection_refused
              ? loss{loss::kind::left, "has ended"}
              : loss{loss::kind::vanished, fmt::format("cannot be reached: {}", failure.what())});
    }
    return false;
  });
  for (auto& [peer, why] : unreachable)
    lose(peer, std::move(why));
}

void socket_control_plane::call_remote_peers() {
  for (const peer_id peer : std::exchange(to_call_, {})) {
    watch_calls_.erase(peer);
    try {
      if (const auto way = find(peer))
        start_call(peer, *way);
      else
        news_.emplace_back(peer, loss{loss::kind::vanished, "has gone, or was never known here"});
    } catch (const std::system_error& failure) {
      lose(peer, {loss::kind::vanished, fmt::format("cannot be reached: {}", failure.what())});
    }
  }
  for (auto next = calls_.begin(); next != calls_.end();) {
    auto& [peer, each] = *next;
    if (const auto known = routes_.find(peer);
        known != routes_.end() && !watch_calls_.contains(peer) &&
        std::ranges::none_of(known->second, [](const auto& its) { return its.plan.has_value(); }))
      each.hurry();
    std::list<connection> proven;
    each.serve(proven);
    for (connection& conn : proven)
      serve(conn);
    connections_.splice(connections_.end(), proven);
    if (!each.over()) {
      ++next;
      continue;
    }
    end_call(peer, each);
    next = calls_.erase(next);
  }
}

void socket_control_plane::start_call(peer_id peer, const peer_entry& way) {
  calls_.try_emplace(peer, credentials_for(way), peer, way.at.endpoints(), way.reached_at,
                     limits_.patience);
}

void socket_control_plane::end_call(peer_id peer, const drivers::call& over) {
  const connection* const conn = connection_to(peer);
  if (watch_calls_.erase(peer) != 0) {
    // A silent one is called again, until the failure detector gives up.
    if (conn == nullptr && !over.met_silence())
      give_up_watching(peer);
    return;
  }
  if (finished_.contains(peer))
    return;
  const std::vector<proven_route>& known = routes_[peer];
  const bool has_ever_dialled =
      std::ranges::any_of(known, [](const proven_route& each) { return each.plan.has_value(); });
  // Failing all else, the routes that were proved earlier serve: by the peer, which may be the only
  // end that can call, or for another lane, under a key that has been retired since.
  const bool falls_back = conn != nullptr && (!has_ever_dialled || introduced_.contains(peer));
  reached found;
  for (const proven_route& each : known)
    if (over.has_succeeded() ? each.plan && each.when >= over.began() : falls_back)
      found.routes.push_back(each.route);
  if (found.routes.empty())
    return lose(peer, over.failure());
  news_.emplace_back(peer, std::move(found));
}

void socket_control_plane::note_routes(connection& conn) {
  const std::vector<protocols::ip_route> proven = conn.take_routes();
  if (proven.empty())
    return;
  socket_watch_.add(*conn.peer(), conn.channel().shared_socket());
  std::vector<proven_route>& known = routes_[*conn.peer()];
  for (const protocols::ip_route& route : proven) {
    std::erase_if(known, [&](const proven_route& each) { return each.route == route; });
    if (known.size() < max_routes)
      known.push_back({route, conn.plan() != nullptr ? std::optional{*conn.plan()} : std::nullopt});
  }
}

/// Returns false if the caller, which has sent its first endpoint address, is refused.
bool socket_control_plane::admit_outsider(connection& conn) {
  if (outsiders_.size() >= limits_.outsiders) {
    conn.end(fmt::format("the callee has {} clients and fellow members, which is its max_peers",
                         limits_.outsiders));
    return false;
  }
  outsiders_.emplace(*conn.peer(), peer_entry{.pass = {0, 0, 1, 0, conn.called_as(), {}},
                                              .listener = {},
                                              .local = !conn.channel().is_tcp(),
                                              .is_restricted = conn.has_client_key()});
  return true;
}

void socket_control_plane::serve(connection& conn) {
  conn.serve();
  if (conn.attachment() && !conn.ended())
    return attach(*conn.attachment(), conn.channel().shared_socket());
  if (!conn.trusted())
    return;
  const peer_id peer = *conn.peer();
  if (const auto way = find(peer);
      way && conn.plan() == nullptr && conn.has_client_key() && !way->is_restricted)
    return conn.disown("a caller with a key for clients has claimed another peer's identity");
  if (finished_.contains(peer))
    return;
  note_routes(conn);
  if (needs_watcher() && conn.is_usable() && informed_.insert(peer).second)
    repeat_gossip(conn);
  if (conn.take_sign_of_life())
    detector_.hear(peer);
  while (auto theirs = conn.take_address()) {
    if (!find(peer) && !admit_outsider(conn))
      return;
    if (conn.has_client_key() && theirs->lane != protocols::lane_key::main)
      return conn.end("a key for clients opens no further lanes");
    if (conn.channel().is_tcp())
      introduced_.insert(peer);
    // The lane may have ended while there was no socket on which to say so.
    if (const auto ended = ended_lanes_.find(peer);
        ended != ended_lanes_.end() && ended->second.contains(theirs->lane))
      send_lane_end(peer, theirs->lane);
    else
      news_.emplace_back(peer, std::move(*theirs));
  }
  for (frame& received : conn.take_frames())
    hear(conn, received);
}

/// A socket with a wrong label is closed, which tells its caller enough.
void socket_control_plane::attach(const frame& received, std::shared_ptr<const descriptor> socket) {
  if (const auto says = received.as<rail_sockets::label>();
      says && !finished_.contains(says->caller))
    rail_sockets_.attach(*says, std::move(socket));
}

void socket_control_plane::hand_out_sockets() {
  for (auto& [peer, lane, rail, socket, failure] : rail_sockets_.serve()) {
    if (const auto way = find(peer); socket != nullptr && way && !way->local)
      socket_watch_.add(peer, socket, {{lane, rail}});
    news_.emplace_back(peer, socket_made{lane, rail,
                                         socket != nullptr
                                             ? std::shared_ptr<const int>{socket, &socket->get()}
                                             : nullptr,
                                         std::move(failure)});
  }
}

/// The one that stays must be trusted at both ends already, or the peer would have none for a
/// moment.
void socket_control_plane::end_spare_connections() {
  std::map<peer_id, const connection*> kept;
  for (const connection& conn : connections_)
    if (conn.is_usable() && conn.is_settled())
      kept.emplace(*conn.peer(), &conn);
  for (connection& conn : connections_) {
    const auto keeper = conn.is_usable() ? kept.find(*conn.peer()) : kept.end();
    if (keeper == kept.end() || keeper->second == &conn)
      continue;
    if (const auto way = find(keeper->first); way && way->pass.self() < keeper->first)
      conn.make_spare();
  }
}

void socket_control_plane::hear_lane_end(const connection& conn, const frame& received) {
  const peer_id peer = *conn.peer();
  const auto lane = received.as<protocols::lane_key>();
  if (!lane || !find(peer))
    return;
  // The lane's endpoint address may have come on a socket that the peer has since given up.
  for (connection& other : connections_)
    if (other.peer() == peer && &other != &conn)
      serve(other);
  ended_lanes_[peer].emplace(*lane, "");
  const std::string complaint = received.text().substr(sizeof *lane);
  news_.emplace_back(peer, lane_ended{*lane, complaint.empty()
                                                 ? loss{loss::kind::left, "has closed its node"}
                                                 : loss{loss::kind::vanished,
                                                        "has refused the link: " + complaint}});
}

void socket_control_plane::hear(connection& conn, frame& received) {
  const peer_id peer = *conn.peer();
  const auto lane = received.as<protocols::lane_key>();
  const auto order = received.as<abort_request>();
  const auto count = received.as<socket_watch::byte_count>();
  if (received.kind == frame_kind::probe) {
    if (const connection* const back = conn.is_usable() ? &conn : connection_to(peer))
      back->channel().send(frame_kind::alive);
  } else if (received.kind == frame_kind::alive) {
    if (auto* const path = socket_watch_.watch_of(peer, conn.channel().socket()))
      path->note_answer();
  } else if (conn.has_client_key() && is_for_other_lane(received)) {
    return;
  } else if (received.kind == frame_kind::sent && count) {
    socket_watch_.hear(peer, *count);
  } else if (received.kind == frame_kind::attach && received.descriptors.size() == 1) {
    attach(received, std::make_shared<const descriptor>(std::move(received.descriptors[0])));
  } else if (received.kind == frame_kind::leaving && needs_watcher()) {
    leavers_.insert(peer);
    need_watcher_.erase(peer);
    give_up_watching(peer);
  } else if (received.kind == frame_kind::watched) {
    need_watcher_.erase(peer);
  } else if (received.kind == frame_kind::gossip) {
    heard_gossip_.emplace_back(peer, frame{received.kind, received.body});
  } else if (received.kind == frame_kind::ready && lane) {
    news_.emplace_back(peer, confirmed{*lane});
  } else if (received.kind == frame_kind::lane_end) {
    hear_lane_end(conn, received);
  } else if (received.kind == frame_kind::inquiry && session_.service) {
    conn.channel().send(frame_kind::identity, body_of(*session_.service));
  } else if (received.kind == frame_kind::abort && order &&
             session_.pass.universe().contains(peer)) {
    spread(*order);
  }
}

void socket_control_plane::end_suspicions() {
  std::erase_if(suspects_, [&](const auto& entry) {
    const auto& [peer, doubt] = entry;
    if (clock::now() < doubt.until)
      return false;
    if (const auto ended = ended_lanes_.find(peer);
        doubt.lane && ended != ended_lanes_.end() && ended->second.contains(*doubt.lane))
      return true;
    if (finished_.emplace(peer, doubt.complaint).second)
      lose(peer, {loss::kind::vanished, "cannot be reached: " + doubt.complaint});
    return true;
  });
}

/// Also forgets the connections that have ended.
void socket_control_plane::drop_strangers() {
  connections_.remove_if([&](const connection& conn) {
    if (is_stranger(conn) && !conn.mismatch().empty() && !std::exchange(warned_, true))
      log_.warning("rank {}: turned a caller away: {}", session_.pass.rank, conn.mismatch());
    const bool is_late = can_time_out(conn) && clock::now() >= conn.began() + limits_.patience;
    if (is_late && !conn.ended())
      conn.refuse("the caller has not proved a key within the callee's connect_timeout");
    // A caller that only inquired leaves nothing else behind.
    if (conn.ended() && conn.speaks_for_peer() && !find(*conn.peer()) &&
        connection_to(*conn.peer()) == nullptr)
      routes_.erase(*conn.peer());
    return conn.ended() || conn.attachment() || is_late;
  });
}

void socket_control_plane::lose(peer_id peer, loss why) {
  // Its endpoint address, or its last word, may still wait on another socket.
  bool said = why.how == loss::kind::crashed;
  for (connection& conn : connections_) {
    if (conn.peer() != peer)
      continue;
    serve(conn);
    if (!said && conn.ended() && conn.speaks_for_peer() && (conn.trusted() || conn.explained())) {
      why = *conn.ended();
      said = conn.explained();
    }
  }
  // A caller that only inquired, or gave up early, was never a peer.
  if (!find(peer))
    return;
  finished_.emplace(peer, "it has been taken for lost");
  unsent_.erase(peer);
  rail_sockets_.forget(peer);
  detector_.forget(peer);
  need_watcher_.erase(peer);
  ring_is_broken_ = ring_is_broken_ || !session_.has_one_launcher();
  report_departure(peer);
  news_.emplace_back(peer, std::move(why));
}

} // namespace troupe::drivers
