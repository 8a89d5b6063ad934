// What other threads ask of a control plane.

#include "drivers/control/socket_control_plane.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>

#include <sodium.h>

#include "drivers/join/gather.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::drivers {
namespace {

using protocols::peer_id;

/// How long a goodbye, or the launcher's word, may trail the failure of a rail.
constexpr std::chrono::milliseconds last_word_time{200};

} // namespace

/// Where a launcher tells of every death, a short job need never call its neighbours.
socket_control_plane::socket_control_plane(job_session place, const protocols::settings& settings,
                                           reporter report)
    : session_{std::move(place)}, limits_{settings.connect_timeout, settings.failure_timeout,
                                          static_cast<std::size_t>(settings.max_handshakes),
                                          static_cast<std::size_t>(settings.max_peers)},
      log_{settings}, report_{std::move(report)}, hears_launcher_{session_.launcher},
      rail_sockets_{limits_.patience}, detector_{session_.pass.self()},
      socket_watch_{limits_.silence},
      next_tick_{clock::now() + limits_.silence / protocols::failure_detector::ticks_per_timeout},
      ring_is_broken_{!session_.has_one_launcher()} {
  checked(::sodium_init(), "cannot start libsodium");
  if (!session_.keys)
    session_.keys = only_key(session_.pass.key);
  if (session_.service || session_.spans_hosts())
    interfaces_ = std::make_shared<const std::vector<interface_address>>(rail_addresses());
}

void socket_control_plane::start() {
  std::unique_lock lock{mutex_};
  if (session_.listeners.empty())
    return;
  start_mark_ = mark_started(session_.pass.self());
  send_frame(session_.launcher, frame_kind::alive);
  start_thread();
  await_watcher(lock);
}

void socket_control_plane::start_thread() {
  if (!stopping_ && !thread_.joinable())
    thread_ = start_service_thread("troupe.control", [this] { run(); });
}

void socket_control_plane::meet(const member_record& member) {
  const std::lock_guard lock{mutex_};
  peer_entry way{session_.pass, member.id, member.at.host == session_.service->at.host, member.at};
  if (session_.sponsor && session_.sponsor->member.id == member.id)
    way.reached_at = session_.sponsor->reached_at;
  outsiders_.try_emplace(member.id, std::move(way));
}

/// A client uses only the address that it was given, which may be all that it can reach. One with
/// a key for clients gets no shared memory, and gives no more rights than it has: any other client
/// could be posing as the server.
peer_id socket_control_plane::visit(const server_record& server, keyring keys) {
  const bool local = server.member.at.host == host_identity() && !server.took_client_key;
  peer_entry way{client_ticket(), server.member.id,      local, {}, server.reached_at,
                 std::move(keys), server.took_client_key};
  const peer_id id = way.pass.universe().peer_of(1);
  const std::lock_guard lock{mutex_};
  if (!local && interfaces_ == nullptr)
    interfaces_ = std::make_shared<const std::vector<interface_address>>(rail_addresses());
  start_thread();
  outsiders_.emplace(id, std::move(way));
  return id;
}

void socket_control_plane::forget(peer_id peer) {
  const std::lock_guard lock{mutex_};
  if (shared_)
    finished_.emplace(peer, std::nullopt);
  drop_finished();
  ended_lanes_.erase(peer);
  std::erase(to_call_, peer);
  calls_.erase(peer);
  routes_.erase(peer);
  introduced_.erase(peer);
  rail_sockets_.forget(peer);
  suspects_.erase(peer);
  finished_.erase(peer);
  outsiders_.erase(peer);
  detector_.forget(peer);
  watch_calls_.erase(peer);
  unwatched_.erase(peer);
  gossip_.erase(peer);
  bell_.ring();
}

std::optional<socket_control_plane::peer_entry> socket_control_plane::find(peer_id peer) const {
  const protocols::membership universe = session_.pass.universe();
  if (!universe.contains(peer)) {
    const auto found = outsiders_.find(peer);
    return found != outsiders_.end() ? std::optional{found->second} : std::nullopt;
  }
  if (session_.contacts.empty())
    return peer_entry{session_.pass, peer, true};
  const auto contact_of = [&](int rank) {
    return session_.contacts[static_cast<std::size_t>(rank)];
  };
  const contact theirs = contact_of(universe.rank_of(peer));
  return peer_entry{session_.pass, peer, theirs.host == contact_of(session_.pass.rank).host,
                    theirs};
}

credentials socket_control_plane::credentials_for(const peer_entry& way) const {
  return {way.pass, way.keys ? way.keys : session_.keys, interfaces_};
}

bool socket_control_plane::is_restricted(peer_id peer) const {
  const std::lock_guard lock{mutex_};
  const auto way = find(peer);
  return !way || way->is_restricted;
}

bool socket_control_plane::shares_host(peer_id peer) const {
  const std::lock_guard lock{mutex_};
  const auto way = find(peer);
  return way && way->local;
}

bool socket_control_plane::leads(peer_id peer) const {
  const std::lock_guard lock{mutex_};
  const auto way = find(peer);
  return way && way->pass.self() < peer;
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

connection* socket_control_plane::connection_to(peer_id peer) {
  const auto conn = std::ranges::find_if(connections_, [&](const connection& each) {
    return each.peer() == peer && each.is_usable();
  });
  return conn != connections_.end() ? &*conn : nullptr;
}

bool socket_control_plane::is_calling(peer_id peer) const {
  return std::ranges::any_of(connections_, [&](const connection& conn) {
    return conn.peer() == peer && conn.speaks_for_peer();
  });
}

void socket_control_plane::call(peer_id peer) {
  const std::lock_guard lock{mutex_};
  to_call_.push_back(peer);
  start_thread();
  bell_.ring();
}

void socket_control_plane::introduce(peer_id peer, endpoint_address mine) {
  const std::lock_guard lock{mutex_};
  mine.token = rail_sockets_.invite(peer, mine.lane);
  // If the peer's endpoint address is here, sends are about to succeed, and it needs this one to
  // receive them.
  if (connection* const conn = connection_to(peer))
    conn->send(mine);
  else if (const auto way = find(peer); way && way->local && !finished_.contains(peer))
    unsent_.emplace(peer, std::move(mine));
  bell_.ring();
}

/// Between two nodes of one host there is no port to dial, so one makes both ends.
void socket_control_plane::make_socket(peer_id peer, socket_order order) {
  const std::lock_guard lock{mutex_};
  const auto way = find(peer);
  const connection* const conn = connection_to(peer);
  if (!way || conn == nullptr)
    return; // Its loss is being reported.
  bell_.ring();
  if (!order.route.is_outgoing)
    return rail_sockets_.await(peer, order.lane, order.rail);
  const rail_sockets::label says{way->pass.self(), order.lane, order.rail, order.token};
  rail_sockets::outcome made{peer, order.lane, order.rail, nullptr, "it has no route from here"};
  for (const proven_route& each : routes_[peer])
    if (each.route == order.route)
      return rail_sockets_.dial(peer, says, each.plan.value());
  try {
    if (way->local) {
      auto [mine, theirs] = loopback_pair();
      if (const auto failure =
              conn->channel().send(frame_kind::attach, body_of(says), {&theirs, 1}))
        throw std::system_error{failure, "cannot pass on a socket"};
      made.socket = std::make_shared<const descriptor>(std::move(mine));
    }
  } catch (const std::system_error& failure) {
    made.failure = failure.what();
  }
  rail_sockets_.report(std::move(made));
}

void socket_control_plane::confirm(peer_id peer, protocols::lane_key lane) {
  const std::lock_guard lock{mutex_};
  if (const connection* const conn = connection_to(peer))
    conn->channel().send(frame_kind::ready, body_of(lane));
}

void socket_control_plane::suspect(peer_id peer, std::string complaint,
                                   std::optional<protocols::lane_key> lane) {
  const std::lock_guard lock{mutex_};
  suspects_.emplace(peer, suspicion{clock::now() + last_word_time, std::move(complaint), lane});
  bell_.ring();
}

void socket_control_plane::share() {
  const std::lock_guard lock{mutex_};
  shared_ = true;
}

void socket_control_plane::send_lane_end(peer_id peer, protocols::lane_key lane) {
  const std::string& complaint = ended_lanes_[peer][lane];
  const auto text = std::as_bytes(std::span{complaint});
  std::vector<std::byte> body;
  append(body, lane);
  body.insert(body.end(), text.begin(), text.end());
  body.resize(std::min(body.size(), max_frame_bytes));
  if (const connection* const conn = connection_to(peer)) {
    tell_first_losses(*conn);
    conn->channel().send(frame_kind::lane_end, body);
  }
}

void socket_control_plane::hang_up(peer_id peer, protocols::lane_key lane,
                                   const std::optional<std::string>& complaint) {
  const std::lock_guard lock{mutex_};
  if (shared_) {
    ended_lanes_[peer].emplace(lane, complaint.value_or(""));
    std::erase_if(unsent_,
                  [&](auto& each) { return each.first == peer && each.second.lane == lane; });
    return send_lane_end(peer, lane);
  }
  finished_.emplace(peer, complaint);
  unsent_.erase(peer);
  drop_finished();
  // A socket closes only when the thread stops waiting on it.
  bell_.ring();
}

void socket_control_plane::say_goodbye(const connection& conn) const {
  tell_first_losses(conn);
  conn.channel().send(frame_kind::goodbye);
}

/// A call can turn out to be from a finished peer later, and must hear the same last word.
void socket_control_plane::drop_finished() {
  connections_.remove_if([&](const connection& conn) {
    const auto found = conn.peer() ? finished_.find(*conn.peer()) : finished_.end();
    if (found == finished_.end())
      return false;
    if (const std::optional<std::string>& complaint = found->second)
      conn.refuse(*complaint);
    else
      say_goodbye(conn);
    return true;
  });
}

void socket_control_plane::report_departure(peer_id peer) const noexcept {
  if (session_.launched.contains(peer))
    send_frame(session_.launcher, frame_kind::saw_gone,
               body_of(departure{session_.launched.rank_of(peer)}));
}

void socket_control_plane::begin_leaving() {
  std::unique_lock lock{mutex_};
  report_departure(session_.pass.self());
  if (!std::exchange(is_leaving_, true))
    hand_over_watch(lock);
}

void socket_control_plane::leave() {
  const std::lock_guard lock{mutex_};
  for (const connection& conn : connections_)
    say_goodbye(conn);
  send_frame(session_.launcher, frame_kind::goodbye);
  connections_.clear();
  calls_.clear();
  unsent_.clear();
  // A child that the program has forked may hold them too.
  for (const descriptor& listener : session_.listeners)
    ::shutdown(listener.get(), SHUT_RDWR);
  session_.listeners.clear();
  stopping_ = true;
  bell_.ring();
}

void socket_control_plane::abort(int code) noexcept {
  const std::lock_guard lock{mutex_};
  spread({code, session_.pass.rank});
}

/// The farthest hear first, since the launcher kills this process once anyone has told it.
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

} // namespace troupe::drivers
