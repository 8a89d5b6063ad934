#include "actors/transport/link_table.hpp"

#include <algorithm>

#include "actors/transport/matcher.hpp"
#include "actors/transport/rendezvous_receiver.hpp"
#include "actors/transport/small_track.hpp"
#include "drivers/control/control_plane.hpp"

namespace troupe::actors {

const route& link_table::route_to(peer id, bool open) {
  const auto [entry, is_new] = routes_.try_emplace(id, route{link_id{links_}, id});
  route& to = entry->second;
  if (!is_new)
    return to;
  ++links_;
  to.is_restricted = known_.control.is_restricted(id);
  to.matcher = matcher_;
  to.node = node_;
  to.services = &services_;
  to.peer = &known_.home.spawn<peer_actor>(known_, &to);
  to.small = &known_.home.spawn<small_track>(known_, &to);
  to.receiver = &known_.home.spawn<rendezvous_receiver>(known_, &to);
  open_.insert(id);
  tell(matcher_, link_up{&to});
  services_.broadcast(link_made{&to});
  if (open)
    tell(to.peer, open_link{});
  return to;
}

void link_table::on(address_received endpoint) {
  if (!can_route_to(endpoint.id))
    return known_.control.hang_up(endpoint.id, known_.key, std::nullopt);
  peer_actor* const actor = route_to(endpoint.id, false).peer;
  tell(actor, std::move(endpoint));
}

void link_table::on(peer_gone peer) {
  if (!can_route_to(peer.id))
    return;
  peer_actor* const actor = route_to(peer.id, false).peer;
  tell(actor, std::move(peer));
}

void link_table::on(const break_all_links& request) const {
  tell_each(&route::peer, link_broken{request.why, errc::internal});
}

void link_table::on(const confirm_arrival& request) const {
  tell_each(&route::small, request);
}

void link_table::on(watch_peer request) {
  const service_address watcher = services_[request.watcher].actor;
  if (!can_route_to(request.id))
    return watcher.send(peer_down{request.id, protocols::any_link,
                                  std::make_shared<const protocols::loss>(unlinked_by_close())});
  const link_id link = route_to(request.id, true).link;
  if (const auto lost = lost_.find(request.id); lost != lost_.end())
    watcher.send(peer_down{request.id, link, lost->second});
}

void link_table::on(borrow_memory request) {
  if (const auto found = routes_.find(request.asker); found != routes_.end())
    tell(found->second.small, request);
  else
    request.borrower.send(memory_lent{request.loan});
}

void link_table::on(payload_staged payload) {
  if (const auto found = routes_.find(payload.from); found != routes_.end())
    tell(found->second.receiver, std::move(payload));
  else if (!payload.failure)
    finish(known_, *payload.op);
  else
    fail_by_loss(known_, *payload.op, {protocols::loss::kind::vanished, "has gone"});
}

void link_table::on(collect_counters request) {
  for (const auto& [id, to] : routes_) {
    tell(to.small, request);
    tell(to.receiver, request);
  }
  services_.broadcast(request);
}

void link_table::on(group_made group) {
  // Only when the vector is full, so that a group costs the same however many there are.
  if (groups_.size() == groups_.capacity()) {
    std::erase_if(groups_, [](const auto& each) { return each.expired(); });
    groups_.reserve(2 * groups_.size());
  }
  groups_.push_back(std::move(group.peers));
}

bool link_table::is_in_a_group(peer id) const {
  return std::ranges::any_of(groups_, [&](const auto& each) {
    const auto group = each.lock();
    return group != nullptr && group->ranks.contains(id);
  });
}

/// Members and clients come and go without end, so all that served one is freed. A route stays
/// while it can still explain a failure to a group, or has messages to be received.
void link_table::on(link_unneeded link) {
  if (is_in_a_group(link.id) || departed_.erase(link.id) == 0)
    return;
  auto entry = routes_.extract(link.id);
  forget(link.id);
  lost_.erase(link.id);
  if (known_.key == protocols::lane_key::main)
    known_.control.forget(link.id);
  tell(matcher_, forget_link{entry.mapped().link});
  services_.broadcast(link_freed{link.id, entry.mapped().link});
  tell(entry.mapped().peer, retire{});
  known_.home.discard(std::make_shared<decltype(entry)>(std::move(entry)));
}

bool link_table::note_down(const peer_down& link) {
  if (!routes_.contains(link.id))
    return false;
  lost_[link.id] = link.why;
  services_.broadcast(link);
  if (!known_.universe.contains(link.id)) {
    departed_.insert(link.id);
    for (const peer id : departed_)
      if (!is_in_a_group(id))
        tell(matcher_, offer_link{routes_.at(id).link});
  }
  open_.erase(link.id);
  return true;
}

} // namespace troupe::actors
