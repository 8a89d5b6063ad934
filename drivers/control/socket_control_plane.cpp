#include "drivers/control/socket_control_plane.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <memory>

#include <sodium.h>

#include "drivers/join/gather.hpp"
#include "drivers/join/listening.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::drivers {
namespace {

using protocols::loss;
using protocols::peer_id;

/// Clients with a key of their own have only the main lane. News for any other would pile up.
bool is_for_other_lane(const frame& received) {
  return (received.kind == frame_kind::ready || received.kind == frame_kind::lane_end) &&
         received.as<protocols::lane_key>() != protocols::lane_key::main;
}

} // namespace

socket_control_plane::socket_control_plane(job_session place, const protocols::settings& settings,
                                           reporter report)
    : session_{std::move(place)}, report_{std::move(report)}, hears_launcher_{session_.launcher},
      directory_{session_, settings}, connections_{session_, settings, directory_, bell_},
      calls_{settings.connect_timeout,
             directory_,
             connections_,
             {.serve = std::bind_front(&socket_control_plane::serve, this),
              .lose = std::bind_front(&socket_control_plane::lose, this),
              .give_up_watching = [this](peer_id peer) { watch_.give_up_watching(peer); },
              .queue_news = std::bind_front(&socket_control_plane::queue_news, this)}},
      watch_{session_,   settings.failure_timeout,
             directory_, connections_,
             calls_,     std::bind_front(&socket_control_plane::lose, this)},
      links_{settings.connect_timeout,
             directory_,
             connections_,
             calls_,
             watch_,
             bell_,
             {.lose = std::bind_front(&socket_control_plane::lose, this),
              .queue_news = std::bind_front(&socket_control_plane::queue_news, this)}} {
  checked(::sodium_init(), "cannot start libsodium");
  if (!session_.keys)
    session_.keys = only_key(session_.pass.key);
  if (session_.service || session_.spans_hosts())
    directory_.load_interfaces();
}

void socket_control_plane::start() {
  std::unique_lock lock{mutex_};
  if (session_.listeners.empty())
    return;
  announce_start();
  await_watcher(lock);
}

void socket_control_plane::announce_start() {
  start_mark_ = mark_started(session_.pass.self());
  send_frame(session_.launcher, frame_kind::alive, body_of(session_.pass.self()));
  start_thread();
}

void socket_control_plane::start_thread() {
  if (!stopping_ && !thread_.joinable())
    thread_ = start_service_thread("troupe.control", [this] { run(); });
}

void socket_control_plane::await_watcher(std::unique_lock<std::mutex>& lock) {
  constexpr std::chrono::seconds patience{2};
  served_.wait_for(lock, patience, [&] { return watch_.is_watched(); });
}

void socket_control_plane::stop() noexcept {
  std::unique_lock lock{mutex_};
  stopping_ = true;
  session_.manager.reset();
  lock.unlock();
  bell_.ring();
  if (thread_.joinable())
    thread_.join();
}

void socket_control_plane::meet(const member_record& member,
                                std::optional<ip_endpoint> reached_at) {
  const std::lock_guard lock{mutex_};
  directory_.meet(member, reached_at);
  members_.insert(member.id);
}

rank_record socket_control_plane::open_to_other_jobs(bool is_on_network,
                                                     const protocols::settings& settings) {
  const std::lock_guard lock{mutex_};
  if (stopping_)
    throw error{errc::closed, "this node has been closed"};
  if (session_.listeners.empty()) {
    session_.listeners.push_back(listen_as(session_.pass.self()));
    announce_start();
  }
  if (!for_other_jobs_)
    for_other_jobs_ = session_.contacts.empty()
                          ? contact{host_identity(), {}}
                          : session_.contacts[static_cast<std::size_t>(session_.pass.rank)];
  if (is_on_network && for_other_jobs_->endpoints().empty()) {
    directory_.load_interfaces();
    for_other_jobs_ = listen_on_network(session_.listeners, settings);
  }
  bell_.ring();
  return {session_.pass.self(), session_.pass.key, *for_other_jobs_};
}

void socket_control_plane::meet_rank(const rank_record& rank) {
  const std::lock_guard lock{mutex_};
  directory_.meet(rank, for_other_jobs_ && rank.at.host == for_other_jobs_->host);
}

void socket_control_plane::spawn(std::span<const descriptor> request_and_pipe) {
  if (!session_.launcher)
    throw error{errc::cannot_join, "cannot spawn: that needs Troupe's own launcher; start this "
                                   "program with troupe run or with Troupe's mpiexec"};
  if (const auto failure = send_frame(session_.launcher, frame_kind::spawn, {}, request_and_pipe))
    throw error{errc::cannot_join,
                "cannot spawn: the launcher is not reached: " + failure.message()};
}

void socket_control_plane::dismiss(peer_id member, loss why) {
  const std::lock_guard lock{mutex_};
  // The last messages of a member that has left may still be on their way.
  const bool may_speak =
      why.how == loss::kind::left && std::ranges::any_of(connections_, [&](const connection& each) {
        return each.peer() == member;
      });
  if (!connections_.is_finished(member) && !may_speak)
    lose(member, std::move(why));
  if (members_.erase(member) != 0 && !directory_.find(member))
    connections_.forget(member);
  bell_.ring();
}

peer_id socket_control_plane::visit(const server_record& server, keyring keys) {
  peer_entry entry = peer_directory::entry_for(server, std::move(keys));
  const peer_id id = entry.pass.universe().peer_of(1);
  const std::lock_guard lock{mutex_};
  if (!entry.local)
    directory_.load_interfaces();
  start_thread();
  directory_.add(id, std::move(entry));
  return id;
}

void socket_control_plane::forget(peer_id peer) {
  const std::lock_guard lock{mutex_};
  if (links_.is_shared())
    connections_.finish(peer, std::nullopt);
  connections_.drop_finished();
  links_.forget(peer);
  calls_.forget(peer);
  // A member may not know that its link has ended. Only a refusal makes it join again.
  if (!members_.contains(peer))
    connections_.forget(peer);
  directory_.forget(peer);
  watch_.forget(peer);
  bell_.ring();
}

bool socket_control_plane::is_restricted(peer_id peer) const {
  const std::lock_guard lock{mutex_};
  const auto entry = directory_.find(peer);
  return !entry || entry->is_restricted;
}

bool socket_control_plane::shares_host(peer_id peer) const {
  const std::lock_guard lock{mutex_};
  const auto entry = directory_.find(peer);
  return entry && entry->local;
}

bool socket_control_plane::leads(peer_id peer) const {
  const std::lock_guard lock{mutex_};
  return directory_.leads(peer);
}

void socket_control_plane::call(peer_id peer) {
  const std::lock_guard lock{mutex_};
  calls_.request(peer);
  start_thread();
  bell_.ring();
}

void socket_control_plane::introduce(peer_id peer, endpoint_address mine) {
  const std::lock_guard lock{mutex_};
  links_.introduce(peer, std::move(mine));
}

void socket_control_plane::make_socket(peer_id peer, socket_order order) {
  const std::lock_guard lock{mutex_};
  links_.make_socket(peer, order);
}

void socket_control_plane::confirm(peer_id peer, protocols::lane_key lane) {
  const std::lock_guard lock{mutex_};
  links_.confirm(peer, lane);
}

void socket_control_plane::knock(peer_id peer, protocols::lane_key lane) {
  const std::lock_guard lock{mutex_};
  if (const connection* const conn = connections_.connection_to(peer);
      conn != nullptr && conn->channel().is_clear())
    conn->channel().send(frame_kind::knock, body_of(lane));
}

void socket_control_plane::suspect(peer_id peer, std::string complaint,
                                   std::optional<protocols::lane_key> lane) {
  const std::lock_guard lock{mutex_};
  links_.suspect(peer, std::move(complaint), lane);
}

void socket_control_plane::share() {
  const std::lock_guard lock{mutex_};
  links_.share();
}

void socket_control_plane::hang_up(peer_id peer, protocols::lane_key lane,
                                   const std::optional<std::string>& complaint) {
  const std::lock_guard lock{mutex_};
  links_.hang_up(peer, lane, complaint);
}

void socket_control_plane::report_departure(peer_id peer) const noexcept {
  if (session_.launched.contains(peer))
    send_frame(session_.launcher, frame_kind::saw_gone,
               body_of(departure{session_.launched.rank_of(peer)}));
}

void socket_control_plane::begin_leaving() {
  std::unique_lock lock{mutex_};
  report_departure(session_.pass.self());
  if (watch_.begin_leaving())
    hand_over_watch(lock);
  bell_.ring();
}

/// The ranks that this node watches get time to find another watcher, also on a busy host. A rank
/// that died unwatched would be taken for closed.
void socket_control_plane::hand_over_watch(std::unique_lock<std::mutex>& lock) {
  constexpr std::chrono::seconds patience{1};
  if (!watch_.needs_watcher() || stopping_)
    return;
  watch_.hand_over();
  bell_.ring();
  served_.wait_for(lock, patience, [&] { return watch_.has_handed_over(); });
}

void socket_control_plane::leave() {
  const std::lock_guard lock{mutex_};
  for (const connection& conn : connections_)
    connections_.say_goodbye(conn);
  send_frame(session_.launcher, frame_kind::goodbye);
  connections_.clear();
  calls_.clear();
  links_.drop_unsent();
  // Closing would not do, since a forked child may hold the listeners too. A member's TCP port
  // stays open for its next identity.
  for (const descriptor& listener : session_.listeners)
    if (!session_.service || &listener == &session_.listeners.front())
      ::shutdown(listener.get(), SHUT_RDWR);
  session_.listeners.clear();
  stopping_ = true;
  bell_.ring();
}

void socket_control_plane::abort(int code) noexcept {
  const std::lock_guard lock{mutex_};
  spread({code, session_.pass.rank});
}

/// Peers on other hosts hear first and the launcher last, since the launcher kills this process
/// once anyone has told it.
void socket_control_plane::spread(const abort_request& order) const noexcept {
  if (session_.manager == nullptr && !session_.has_one_launcher())
    for (const bool remote : {true, false})
      for (const connection& conn : connections_)
        if (conn.trusted() && conn.channel().is_tcp() == remote)
          conn.channel().send(frame_kind::abort, body_of(order));
  send_frame(session_.launcher, frame_kind::abort, body_of(order));
  if (session_.manager != nullptr)
    session_.manager->abort(order.code);
  std::_Exit(order.code);
}

void socket_control_plane::run() {
  std::unique_lock lock{mutex_};
  while (!stopping_) {
    std::vector<pollfd> sockets = awaited();
    const clock::time_point deadline = next_deadline();
    lock.unlock();
    await_any_until(sockets, deadline);
    lock.lock();
    if (stopping_)
      return;
    bell_.clear();
    serve_ready(ready_among(sockets));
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
  connections_.list(sockets);
  calls_.list(sockets);
  links_.list(sockets);
  return sockets;
}

socket_control_plane::clock::time_point socket_control_plane::next_deadline() const {
  return std::min(
      {watch_.next_turn(), connections_.next_turn(), calls_.next_turn(), links_.next_turn()});
}

void socket_control_plane::serve_ready(const std::set<int>& ready) {
  connections_.accept(ready);
  for (connection& conn : connections_)
    if (ready.contains(conn.channel().socket().get()))
      serve(conn);
  if (std::list<connection> callers = connections_.take_member_calls();
      !callers.empty() && session_.service)
    session_.adopt_member_calls(callers);
  calls_.call_remote_peers();
  links_.call_local_peers();
  watch_.hear_gossip();
  for (connection& conn : connections_)
    if (conn.ended() && conn.speaks_for_peer() && !connections_.is_finished(*conn.peer()))
      conn.was_cut() ? watch_.spread_loss(*conn.peer(), *conn.ended(), conn.fell_silent())
                     : lose(*conn.peer(), *conn.ended());
  if (ready.contains(session_.launcher.get()))
    hear_launcher();
  watch_.hear_gossip();
  links_.hand_out_sockets();
  links_.end_suspicions();
  watch_.keep_watch();
  connections_.end_spare_connections();
  connections_.drop_finished();
  connections_.drop_strangers([this](peer_id caller) { calls_.forget_routes(caller); });
}

void socket_control_plane::hear_launcher() {
  frame received;
  receipt got = receipt::nothing;
  while ((got = receive_frame(session_.launcher, received)) == receipt::frame) {
    const auto heard = received.as<ending>();
    if (received.kind == frame_kind::probe)
      send_frame(session_.launcher, frame_kind::alive, body_of(session_.pass.self()));
    if (received.kind == frame_kind::ended && heard && session_.launched.has_rank(heard->rank))
      watch_.spread_loss(session_.launched.peer_of(heard->rank),
                         heard->wait_status == 0
                             ? loss{loss::kind::vanished, "has ended without closing its node"}
                             : loss{loss::kind::crashed, describe_ending(heard->wait_status)},
                         false);
  }
  hears_launcher_ = got != receipt::closed;
}

void socket_control_plane::serve(connection& conn) {
  conn.serve();
  if (conn.attachment() && !conn.ended())
    return links_.attach(*conn.attachment(), conn.channel().shared_socket());
  if (!conn.trusted() || conn.is_about_members())
    return;
  const peer_id peer = *conn.peer();
  if (const auto entry = directory_.find(peer);
      entry && conn.plan() == nullptr && conn.has_client_key() && !entry->is_restricted)
    return conn.disown("a caller with a key for clients has claimed another peer's identity");
  if (connections_.is_finished(peer))
    return;
  std::optional<endpoint_address> theirs = conn.take_address();
  if (theirs && !directory_.find(peer) && !directory_.admit_outsider(conn))
    return;
  // `forget` is never called for a caller that only inquires, so nothing may be kept of it.
  if (directory_.find(peer) && calls_.note_routes(conn))
    watch_.sockets().add(peer, conn.channel().shared_socket());
  watch_.note_traffic(conn);
  for (; theirs; theirs = conn.take_address()) {
    if (conn.has_client_key() && theirs->lane != protocols::lane_key::main)
      return conn.end("a key for clients opens no further lanes");
    if (conn.channel().is_tcp())
      calls_.note_introduction(peer);
    // The lane may have ended while there was no socket on which to say so.
    if (links_.has_ended(peer, theirs->lane))
      links_.send_lane_end(peer, theirs->lane);
    else
      queue_news(peer, std::move(*theirs));
  }
  for (frame& received : conn.take_frames())
    hear(conn, received);
}

void socket_control_plane::hear_lane_end(const connection& conn, const frame& received) {
  const peer_id peer = *conn.peer();
  const auto lane = received.as<protocols::lane_key>();
  if (!lane || !directory_.find(peer))
    return;
  // The lane's endpoint address may have come on a socket that the peer has since given up.
  for (connection& other : connections_)
    if (other.peer() == peer && &other != &conn)
      serve(other);
  links_.note_lane_end(peer, *lane);
  const std::string complaint = received.text().substr(sizeof *lane);
  queue_news(peer,
             lane_ended{*lane, complaint.empty() ? loss{loss::kind::left, "has closed its node"}
                                                 : loss{loss::kind::vanished,
                                                        "has refused the link: " + complaint}});
}

void socket_control_plane::hear(connection& conn, frame& received) {
  const peer_id peer = *conn.peer();
  const auto lane = received.as<protocols::lane_key>();
  const auto order = received.as<abort_request>();
  const auto count = received.as<socket_watch::byte_count>();
  if (received.kind == frame_kind::probe) {
    if (const connection* const back = conn.is_usable() ? &conn : connections_.connection_to(peer))
      back->channel().send(frame_kind::alive);
  } else if (received.kind == frame_kind::alive) {
    if (auto* const path = watch_.sockets().watch_of(peer, conn.channel().socket()))
      path->note_answer();
  } else if (conn.has_client_key() && is_for_other_lane(received)) {
    return;
  } else if (received.kind == frame_kind::sent && count) {
    watch_.sockets().hear(peer, *count);
  } else if (received.kind == frame_kind::attach && received.descriptors.size() == 1) {
    links_.attach(received, std::make_shared<const descriptor>(std::move(received.descriptors[0])));
  } else if (received.kind == frame_kind::ready && lane) {
    queue_news(peer, confirmed{*lane});
  } else if (received.kind == frame_kind::knock && lane) {
    queue_news(peer, knocked{*lane});
  } else if (received.kind == frame_kind::lane_end) {
    hear_lane_end(conn, received);
  } else if (received.kind == frame_kind::inquiry && session_.service) {
    conn.channel().send(frame_kind::identity,
                        body_of(service_identity{
                            *session_.service, static_cast<std::uint64_t>(session_.is_serving())}));
  } else if (received.kind == frame_kind::abort && order &&
             session_.pass.universe().contains(peer)) {
    spread(*order);
  } else {
    watch_.hear(conn, received);
  }
}

void socket_control_plane::lose(peer_id peer, loss why) {
  // The peer's endpoint address, goodbye or refusal may still wait on another socket.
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
  if (!directory_.find(peer))
    return;
  // No launcher will say how it has ended, and its partners in a collective may never come.
  if (why.how == loss::kind::vanished && directory_.is_of_other_job(peer))
    why.how = loss::kind::crashed;
  connections_.finish(peer, "it has been taken for lost");
  links_.note_loss(peer);
  watch_.note_loss(peer);
  report_departure(peer);
  queue_news(peer, std::move(why));
}

void socket_control_plane::queue_news(peer_id peer, news what) {
  news_.emplace_back(peer, std::move(what));
}

} // namespace troupe::drivers
