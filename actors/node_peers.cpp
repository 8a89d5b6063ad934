// The node actor's part in links: starting their actors, and ending them all to close.

#include <algorithm>

#include <fmt/format.h>

#include "actors/collective/conductor.hpp"
#include "actors/collective/relay.hpp"
#include "actors/completion.hpp"
#include "actors/copies/herald.hpp"
#include "actors/copies/orderer.hpp"
#include "actors/copies/porter.hpp"
#include "actors/fetcher.hpp"
#include "actors/gate.hpp"
#include "actors/matcher.hpp"
#include "actors/node_actor.hpp"
#include "actors/one_sided/dispatcher.hpp"
#include "actors/one_sided/envoy.hpp"
#include "actors/operation_pool.hpp"
#include "actors/peer_actor.hpp"
#include "actors/recovery/arbiter.hpp"
#include "actors/recovery/revoker.hpp"
#include "actors/remote/courier.hpp"
#include "actors/remote/registrar.hpp"
#include "actors/small_track.hpp"
#include "drivers/control/control_plane.hpp"

namespace troupe::actors {

const route& node_actor::route_to(protocols::peer_id id, bool open) {
  const auto [entry, is_new] = routes_.try_emplace(id, route{link_id{links_}, id});
  route& to = entry->second;
  if (!is_new)
    return to;
  ++links_;
  to.is_restricted = known_.control.is_restricted(id);
  to.peer = &home().spawn<peer_actor>(known_, &to);
  to.small = &home().spawn<small_track>(known_, &to);
  to.fetching = &home().spawn<fetcher>(known_, &to);
  to.carrying = &home().spawn<courier>(known_, &to, blocks_);
  to.asking = &home().spawn<envoy>(known_, &to);
  open_.insert(id);
  tell(known_.matching, link_up{&to});
  if (open)
    tell(to.peer, open_link{});
  return to;
}

void node_actor::on(card_received card) {
  if (closing_ && !serves_ && !routes_.contains(card.id))
    return known_.control.hang_up(card.id, known_.key, std::nullopt);
  peer_actor* const peer = route_to(card.id, false).peer;
  tell(peer, std::move(card));
}

void node_actor::on(peer_reached peer) {
  if (const auto found = routes_.find(peer.id); found != routes_.end())
    tell(found->second.peer, std::move(peer));
}

void node_actor::on(socket_made made) {
  if (const auto found = routes_.find(made.id); found != routes_.end())
    tell(found->second.peer, std::move(made));
}

void node_actor::on(peer_ready peer) {
  if (const auto found = routes_.find(peer.id); found != routes_.end())
    tell(found->second.peer, peer);
}

void node_actor::on(inspect_link request) {
  if (closing_)
    return request.answer.set_exception(
        std::make_exception_ptr(error{errc::closed, node_closed().cause}));
  peer_actor* const peer = route_to(request.id, true).peer;
  tell(peer, std::move(request));
}

void node_actor::on(peer_gone peer) {
  if (post_closed_ && !routes_.contains(peer.id))
    return;
  peer_actor* const actor = route_to(peer.id, false).peer;
  tell(actor, std::move(peer));
}

void node_actor::on(peer_broken peer) {
  if (const auto found = routes_.find(peer.id); found != routes_.end())
    tell(found->second.peer, link_broken{std::move(peer.why)});
}

void node_actor::on(find_route request) {
  if (!post_closed_)
    tell(route_to(request.id, true).carrying, request);
}

void node_actor::on(reach request) {
  if (serves_)
    route_to(request.id, true);
  if (!serves_ || !open_.contains(request.id))
    tell(known_.heralding, request);
}

void node_actor::on(watch_peer request) {
  if (!serves_)
    return;
  if (peer_actor* const peer = route_to(request.id, true).peer; !open_.contains(request.id))
    tell(peer, request);
}

/// While the root's link lasts, its order may yet come.
void node_actor::on(relay_queried query) {
  if (serves_ && !open_.contains(route_to(query.root, true).id))
    tell(known_.relaying, query);
}

void node_actor::on(borrow_memory request) {
  if (const auto found = routes_.find(request.asker); found != routes_.end())
    tell(found->second.small, request);
  else
    tell(known_.porting, memory_lent{request.loan});
}

void node_actor::on(copy_fetched fetched) {
  if (const auto found = routes_.find(fetched.from); found != routes_.end())
    tell(found->second.fetching, std::move(fetched));
  else if (!fetched.failure)
    finish(known_, *fetched.op);
  else
    fail(known_, *fetched.op,
         fault_of({protocols::loss::kind::vanished, "has gone"}, fetched.op->rank));
}

void node_actor::on(visit_flushed visit) {
  if (const auto found = routes_.find(visit.id); found != routes_.end())
    tell(found->second.peer, leave_peer{});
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
  if (known_.key == protocols::lane_key::main)
    known_.control.forget(link.id);
  tell(known_.matching, forget_link{entry.mapped().link});
  tell(entry.mapped().peer, retire{});
  home().discard(std::make_shared<decltype(entry)>(std::move(entry)));
}

void node_actor::on(const peer_closed& peer) {
  if (!known_.universe.contains(peer.id) && routes_.contains(peer.id)) {
    departed_.insert(peer.id);
    for (const protocols::peer_id id : departed_)
      if (!is_in_a_group(id))
        tell(known_.matching, offer_link{routes_.at(id).link});
  }
  open_.erase(peer.id);
  if (peer.why->code == errc::timed_out && !abandoned_)
    abandoned_ = {peer.id, peer.why};
  tell(known_.conducting, peer);
  tell(known_.relaying, peer);
  tell(known_.heralding, peer);
  tell(known_.ushering, peer);
  tell(known_.judging, peer);
  tell(known_.revoker, peer);
  finish_closing_if_possible();
}

void node_actor::on(post_close close) {
  closers_.push_back(close.op);
  start_deadline(*close.op);
  if (std::exchange(closing_, true))
    return finish_closing_if_possible();
  update_wariness();
  tell(known_.revoker, close_revoker{});
  tell(known_.conducting, close_conductor{});
  tell(known_.judging, close_arbiter{});
  tell(known_.gating, close_gate{false});
}

void node_actor::on(gate_closed /*answer*/) {
  tell(known_.ushering, close_streams{});
}

void node_actor::on(streams_closed /*answer*/) {
  tell(known_.relaying, close_relay{});
}

void node_actor::on(conductor_closed /*answer*/) {
  conductor_closed_ = true;
  finish_closing_if_possible();
}

void node_actor::on(relay_closed /*answer*/) {
  tell(known_.ordering, close_copies{});
}

void node_actor::on(copies_closed /*answer*/) {
  serves_ = false;
  tell(known_.names, close_post{});
}

/// The letters have left, and their attachments no longer need the matcher.
void node_actor::on(post_closed /*answer*/) {
  post_closed_ = true;
  tell(known_.dispatching, close_dispatcher{});
  tell(known_.matching, close_matcher{});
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

/// From here on the tracks get no new work.
void node_actor::on(matcher_closed /*answer*/) {
  matcher_closed_ = true;
  for (const protocols::peer_id id : open_)
    tell(routes_.at(id).peer, leave_peer{});
  finish_closing_if_possible();
}

void node_actor::abandon_peers() {
  serves_ = false;
  tell(known_.gating, close_gate{true});
  for (const protocols::peer_id id : open_)
    tell(routes_.at(id).peer, abandon_peer{});
}

void node_actor::finish_closing_if_possible() {
  if (closers_.empty() || !matcher_closed_ || !open_.empty() || !conductor_closed_ ||
      closing_lanes_ != 0)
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
