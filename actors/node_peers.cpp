// The node actor's part in links: starting their actors, and ending them all to close.

#include <algorithm>

#include "actors/completion.hpp"
#include "actors/fetcher.hpp"
#include "actors/matcher.hpp"
#include "actors/node_actor.hpp"
#include "actors/peer_actor.hpp"
#include "actors/schedule_actor.hpp"
#include "actors/small_track.hpp"
#include "drivers/control/switchboard.hpp"

namespace troupe::actors {

const route& node_actor::route_to(protocols::peer_id id, bool open) {
  const link_id next{static_cast<std::uint32_t>(routes_.size())};
  const auto [entry, is_new] = routes_.try_emplace(id, route{next, id});
  route& to = entry->second;
  if (!is_new)
    return to;
  to.peer = &home().spawn<peer_actor>(known_, &to);
  to.small = &home().spawn<small_track>(known_, &to);
  to.fetching = &home().spawn<fetcher>(known_, &to);
  open_.insert(id);
  tell(known_.matching, link_up{&to});
  if (open)
    tell(to.peer, open_link{});
  return to;
}

void node_actor::on(card_received card) {
  if (closing_ && !routes_.contains(card.id))
    return known_.control.hang_up(card.id, std::nullopt);
  peer_actor* const peer = route_to(card.id, false).peer;
  tell(peer, std::move(card));
}

void node_actor::on(peer_reached peer) {
  peer_actor* const actor = routes_.at(peer.id).peer;
  tell(actor, std::move(peer));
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
  if (closing_ && !routes_.contains(peer.id))
    return;
  peer_actor* const actor = route_to(peer.id, false).peer;
  tell(actor, std::move(peer));
}

void node_actor::on(const peer_closed& peer) {
  open_.erase(peer.id);
  if (peer.why->code == errc::timed_out && !abandoned_)
    abandoned_ = {peer.id, peer.why};
  if (peer.why->how == protocols::loss::kind::crashed) {
    crashed_.emplace_back(peer.id, peer.why);
    for (const auto& [actor, members] : running_)
      if (members.contains(peer.id))
        tell(actor, abort_schedule{fault_of(*peer.why, members.rank_of(peer.id))});
  }
  finish_closing_if_possible();
}

void node_actor::on(post_close close) {
  closers_.push_back(close.op);
  start_deadline(*close.op);
  if (std::exchange(closing_, true))
    return finish_closing_if_possible();
  for (const running_collective& each : running_)
    tell(each.actor, abort_schedule{node_closed()});
  tell(known_.matching, close_matcher{});
}

/// From here on the tracks get no new work.
void node_actor::on(matcher_closed /*answer*/) {
  matcher_closed_ = true;
  for (const protocols::peer_id id : open_)
    tell(routes_.at(id).peer, leave_peer{});
  finish_closing_if_possible();
}

void node_actor::abandon_peers() {
  for (const protocols::peer_id id : open_)
    tell(routes_.at(id).peer, abandon_peer{});
}

void node_actor::finish_closing_if_possible() {
  if (closers_.empty() || !matcher_closed_ || !open_.empty() || !running_.empty())
    return;
  known_.control.leave();
  const auto abandoned = std::exchange(abandoned_, std::nullopt);
  for (operation* const close : std::exchange(closers_, {})) {
    if (abandoned)
      note_fault(*close,
                 fault_of(*abandoned->second, close->group->members.rank_of(abandoned->first)));
    finish(known_, *close);
  }
}

} // namespace troupe::actors
