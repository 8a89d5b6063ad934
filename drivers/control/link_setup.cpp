#include "drivers/control/link_setup.hpp"

#include <algorithm>
#include <span>
#include <system_error>
#include <utility>

#include <fmt/format.h>

#include "drivers/ip/tcp.hpp"

namespace troupe::drivers {
namespace {

using protocols::loss;
using protocols::peer_id;

/// How long a goodbye, or the launcher's report of a death, may trail the failure of a rail.
constexpr std::chrono::milliseconds grace_period{200};

} // namespace

link_setup::link_setup(std::chrono::nanoseconds connect_timeout, const peer_directory& directory,
                       connection_table& connections, call_table& calls, peer_watch& watch,
                       const doorbell& bell, callbacks owner)
    : directory_{directory}, connections_{connections}, calls_{calls}, watch_{watch}, bell_{bell},
      owner_{std::move(owner)}, rail_sockets_{connect_timeout} {}

void link_setup::introduce(peer_id peer, endpoint_address mine) {
  if (mine.step == 0)
    mine.token = rail_sockets_.invite(peer, mine.lane);
  // If the peer's endpoint address is here, sends are about to succeed, and it needs this one to
  // receive them.
  if (connection* const conn = connections_.connection_to(peer))
    conn->send(mine);
  else if (const auto entry = directory_.find(peer);
           entry && entry->local && !connections_.is_finished(peer))
    unsent_.emplace(peer, std::move(mine));
  bell_.ring();
}

/// Between two nodes of one host there is no port to dial, so the dialling node makes both ends and
/// passes one over the control socket.
void link_setup::make_socket(peer_id peer, const control_plane::socket_order& order) {
  const auto entry = directory_.find(peer);
  const connection* const conn = connections_.connection_to(peer);
  if (!entry || conn == nullptr)
    return; // Its loss is being reported.
  bell_.ring();
  if (!order.route.is_outgoing)
    return rail_sockets_.await(peer, order.lane, order.rail);
  const rail_sockets::label says{entry->pass.self(), order.lane, order.rail, order.token};
  rail_sockets::outcome made{peer, order.lane, order.rail, nullptr, "it has no route from here"};
  for (const call_table::proven_route& each : calls_.routes_to(peer))
    if (each.route == order.route)
      return rail_sockets_.dial(peer, says, each.plan.value());
  try {
    if (entry->local) {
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

void link_setup::confirm(peer_id peer, protocols::lane_key lane) {
  if (const connection* const conn = connections_.connection_to(peer))
    conn->channel().send(frame_kind::ready, body_of(lane));
}

void link_setup::suspect(peer_id peer, std::string complaint,
                         std::optional<protocols::lane_key> lane) {
  suspects_.emplace(peer, suspicion{clock::now() + grace_period, std::move(complaint), lane});
  bell_.ring();
}

void link_setup::hang_up(peer_id peer, protocols::lane_key lane,
                         const std::optional<std::string>& complaint) {
  if (shared_) {
    ended_lanes_[peer].emplace(lane, complaint.value_or(""));
    std::erase_if(unsent_,
                  [&](auto& each) { return each.first == peer && each.second.lane == lane; });
    return send_lane_end(peer, lane);
  }
  connections_.finish(peer, complaint);
  unsent_.erase(peer);
  connections_.drop_finished();
  // A socket closes only when the thread stops waiting on it.
  bell_.ring();
}

bool link_setup::has_ended(peer_id peer, protocols::lane_key lane) const {
  const auto ended = ended_lanes_.find(peer);
  return ended != ended_lanes_.end() && ended->second.contains(lane);
}

void link_setup::note_lane_end(peer_id peer, protocols::lane_key lane) {
  ended_lanes_[peer].emplace(lane, "");
}

void link_setup::send_lane_end(peer_id peer, protocols::lane_key lane) {
  const std::string& complaint = ended_lanes_[peer][lane];
  const auto text = std::as_bytes(std::span{complaint});
  std::vector<std::byte> body;
  append(body, lane);
  body.insert(body.end(), text.begin(), text.end());
  body.resize(std::min(body.size(), max_frame_bytes));
  if (const connection* const conn = connections_.connection_to(peer)) {
    connections_.tell_first_losses(*conn);
    conn->channel().send(frame_kind::lane_end, body);
  }
}

link_setup::clock::time_point link_setup::next_turn() const {
  auto next = rail_sockets_.next_turn();
  for (const auto& [peer, each] : suspects_)
    next = std::min(next, each.until);
  return next;
}

/// Sends each endpoint address that has a trusted connection, and calls each peer that has none on
/// the way.
void link_setup::call_local_peers() {
  std::vector<std::pair<peer_id, loss>> unreachable;
  std::erase_if(unsent_, [&](const auto& each) {
    if (connection* const conn = connections_.connection_to(each.first)) {
      conn->send(each.second);
      return true;
    }
    try {
      if (const auto entry = directory_.find(each.first);
          entry && !connections_.is_calling(each.first))
        connections_.dial_local(each.first, *entry);
    } catch (const std::system_error& failure) {
      unreachable.emplace_back(
          each.first,
          failure.code() == std::errc::connection_refused
              ? loss{loss::kind::left, "has ended"}
              : loss{loss::kind::vanished, fmt::format("cannot be reached: {}", failure.what())});
    }
    return false;
  });
  for (auto& [peer, why] : unreachable)
    owner_.lose(peer, std::move(why));
}

/// A socket with a wrong label is closed, which tells its caller enough.
void link_setup::attach(const frame& received, std::shared_ptr<const descriptor> socket) {
  if (const auto says = received.as<rail_sockets::label>();
      says && !connections_.is_finished(says->caller))
    rail_sockets_.attach(*says, std::move(socket));
}

void link_setup::hand_out_sockets() {
  for (auto& [peer, lane, rail, socket, failure] : rail_sockets_.serve()) {
    if (const auto entry = directory_.find(peer); socket != nullptr && entry && !entry->local)
      watch_.sockets().add(peer, socket, {{lane, rail}});
    owner_.queue_news(
        peer, control_plane::socket_made{
                  lane, rail,
                  socket != nullptr ? std::shared_ptr<const int>{socket, &socket->get()} : nullptr,
                  std::move(failure)});
  }
}

void link_setup::end_suspicions() {
  std::erase_if(suspects_, [&](const auto& each) {
    const auto& [peer, doubt] = each;
    if (clock::now() < doubt.until)
      return false;
    if (doubt.lane && has_ended(peer, *doubt.lane))
      return true;
    if (connections_.finish(peer, doubt.complaint))
      owner_.lose(peer, {loss::kind::vanished, "cannot be reached: " + doubt.complaint});
    return true;
  });
}

void link_setup::note_loss(peer_id peer) {
  unsent_.erase(peer);
  rail_sockets_.forget(peer);
}

void link_setup::forget(peer_id peer) {
  ended_lanes_.erase(peer);
  rail_sockets_.forget(peer);
  suspects_.erase(peer);
}

} // namespace troupe::drivers
