// The node actor's part in links: starting their actors, and ending them all to close.

#include <algorithm>

#include <fmt/format.h>

#include "actors/runtime/operation_pool.hpp"
#include "actors/transport/completion.hpp"
#include "actors/transport/dependency_queue.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/node_actor.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/rendezvous_receiver.hpp"
#include "actors/transport/small_track.hpp"
#include "drivers/control/control_plane.hpp"

namespace troupe::actors {

const route& node_actor::route_to(protocols::peer_id id, bool open) {
  const auto [entry, is_new] = routes_.try_emplace(id, route{link_id{links_}, id});
  route& to = entry->second;
  if (!is_new)
    return to;
  ++links_;
  to.is_restricted = known_.control.is_restricted(id);
  to.matcher = matcher_;
  to.node = this;
  to.services = &services_;
  to.peer = &home().spawn<peer_actor>(known_, &to);
  to.small = &home().spawn<small_track>(known_, &to);
  to.receiver = &home().spawn<rendezvous_receiver>(known_, &to);
  open_.insert(id);
  tell(matcher_, link_up{&to});
  services_.broadcast(link_made{&to});
  if (open)
    tell(to.peer, open_link{});
  return to;
}

/// Drops the message if there is no such link.
template <class Message>
void node_actor::tell_peer(protocols::peer_id id, Message message) {
  if (const auto found = routes_.find(id); found != routes_.end())
    tell(found->second.peer, std::move(message));
}

void node_actor::on(address_received endpoint) {
  if (!serves_ && !routes_.contains(endpoint.id))
    return known_.control.hang_up(endpoint.id, known_.key, std::nullopt);
  peer_actor* const peer = route_to(endpoint.id, false).peer;
  tell(peer, std::move(endpoint));
}

void node_actor::on(peer_reached peer) {
  const protocols::peer_id id = peer.id;
  tell_peer(id, std::move(peer));
}

void node_actor::on(socket_made made) {
  const protocols::peer_id id = made.id;
  tell_peer(id, std::move(made));
}

void node_actor::on(peer_ready peer) {
  tell_peer(peer.id, peer);
}

void node_actor::on(inspect_link request) {
  if (is_closing())
    return request.answer.set_exception(
        std::make_exception_ptr(error{errc::closed, node_closed().cause}));
  peer_actor* const peer = route_to(request.id, true).peer;
  tell(peer, std::move(request));
}

void node_actor::on(peer_gone peer) {
  if (!serves_ && !routes_.contains(peer.id))
    return;
  peer_actor* const actor = route_to(peer.id, false).peer;
  tell(actor, std::move(peer));
}

void node_actor::on(peer_broken peer) {
  tell_peer(peer.id, link_broken{std::move(peer.why)});
}

void node_actor::on(const break_all_links& request) {
  for (const protocols::peer_id id : open_)
    tell_peer(id, link_broken{request.why, errc::internal});
}

void node_actor::on(leave_link request) {
  tell_peer(request.id, leave_peer{});
}

void node_actor::on(watch_peer request) {
  const service_address watcher = services_[request.watcher].actor;
  if (!serves_ && !routes_.contains(request.id))
    return watcher.send(peer_down{request.id, protocols::any_link,
                                  std::make_shared<const protocols::loss>(unlinked_by_close())});
  const link_id link = route_to(request.id, true).link;
  if (const auto lost = lost_.find(request.id); lost != lost_.end())
    watcher.send(peer_down{request.id, link, lost->second});
}

void node_actor::on(borrow_memory request) {
  if (const auto found = routes_.find(request.asker); found != routes_.end())
    tell(found->second.small, request);
  else
    request.borrower.send(memory_lent{request.loan});
}

void node_actor::on(payload_staged payload) {
  if (const auto found = routes_.find(payload.from); found != routes_.end())
    tell(found->second.receiver, std::move(payload));
  else if (!payload.failure)
    finish(known_, *payload.op);
  else
    fail_by_loss(known_, *payload.op, {protocols::loss::kind::vanished, "has gone"});
}

void node_actor::on(collect_counters request) {
  for (const auto& [id, to] : routes_) {
    tell(to.small, request);
    tell(to.receiver, request);
  }
  services_.broadcast(request);
}

void node_actor::on(group_made group) {
  std::erase_if(groups_, [](const auto& each) { return each.expired(); });
  groups_.push_back(std::move(group.peers));
}

bool node_actor::is_in_a_group(protocols::peer_id id) const {
  return std::ranges::any_of(groups_, [&](const auto& each) {
    const auto group = each.lock();
    return group != nullptr && group->ranks.contains(id);
  });
}

/// Members and clients come and go without end, so all that served one is freed. A route stays
/// while it can still explain a failure to a group, or has messages to be received.
void node_actor::on(link_unneeded link) {
  if (is_in_a_group(link.id) || departed_.erase(link.id) == 0)
    return;
  auto entry = routes_.extract(link.id);
  recent_ = nullptr;
  lost_.erase(link.id);
  if (known_.key == protocols::lane_key::main)
    known_.control.forget(link.id);
  tell(matcher_, forget_link{entry.mapped().link});
  services_.broadcast(link_freed{link.id, entry.mapped().link});
  tell(entry.mapped().peer, retire{});
  home().discard(std::make_shared<decltype(entry)>(std::move(entry)));
}

void node_actor::on(const peer_down& peer) {
  if (!routes_.contains(peer.id))
    return;
  lost_[peer.id] = peer.why;
  services_.broadcast(peer);
  if (!known_.universe.contains(peer.id)) {
    departed_.insert(peer.id);
    for (const protocols::peer_id id : departed_)
      if (!is_in_a_group(id))
        tell(matcher_, offer_link{routes_.at(id).link});
  }
  open_.erase(peer.id);
  if (peer.why->code == errc::timed_out && !abandoned_)
    abandoned_ = {peer.id, peer.why};
  finish_closing_if_possible();
}

void node_actor::on(post_close close) {
  closers_.push_back(close.op);
  start_deadline(*close.op);
  if (is_closing())
    return finish_closing_if_possible();
  stage_ = stage::draining_queue;
  update_wariness();
  services_.broadcast(node_closing{});
  tell(dependencies_, close_dependencies{false});
}

/// Each step may need those after it: a stream's blocks need copies, and attachments the matcher.
void node_actor::on(drained answer) {
  // The supervisor answers for a service that has thrown, whether or not it is that one's turn.
  if (answer.service &&
      (stage_ != stage::draining_services ||
       services_.closing_order()[drained_services_ - 1] != &services_[*answer.service]))
    return;
  if (stage_ == stage::draining_matcher) {
    stage_ = stage::leaving_peers;
    for (const protocols::peer_id id : open_)
      tell(routes_.at(id).peer, leave_peer{});
    return finish_closing_if_possible();
  }
  stage_ = stage::draining_services;
  while (drained_services_ < services_.closing_order().size())
    if (const service_table::entry& next = *services_.closing_order()[drained_services_++];
        next.drains)
      return next.actor.send(drain{});
  stage_ = stage::draining_matcher;
  serves_ = false;
  tell(matcher_, close_matcher{});
}

void node_actor::on(lane_closing /*lane*/) {
  ++closing_lanes_;
}

void node_actor::on(lane_closed lane) {
  --closing_lanes_;
  if (!lane_fault_)
    lane_fault_ = std::move(lane.why);
  finish_closing_if_possible();
}

void node_actor::abandon_peers() {
  serves_ = false;
  tell(dependencies_, close_dependencies{true});
  for (const protocols::peer_id id : open_)
    tell(routes_.at(id).peer, abandon_peer{});
}

void node_actor::finish_closing_if_possible() {
  if (closers_.empty() || stage_ != stage::leaving_peers || !open_.empty() || closing_lanes_ != 0)
    return;
  if (known_.key == protocols::lane_key::main)
    known_.control.leave();
  for (const overdue& each : std::exchange(overdue_, {}))
    release(*each.op);
  const auto lane_fault = std::exchange(lane_fault_, std::nullopt);
  const auto abandoned = std::exchange(abandoned_, std::nullopt);
  for (operation* const close : std::exchange(closers_, {})) {
    if (lane_fault)
      note_fault(*close, *lane_fault);
    if (abandoned)
      note_fault(*close, {abandoned->second->code,
                          fmt::format("{} {}", known_.partitions.name_of(abandoned->first),
                                      abandoned->second->cause),
                          known_.universe.contains(abandoned->first)
                              ? std::optional{known_.universe.rank_of(abandoned->first)}
                              : std::nullopt});
    finish(known_, *close);
  }
}

} // namespace troupe::actors
