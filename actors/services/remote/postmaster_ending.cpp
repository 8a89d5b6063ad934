// What the postmaster does when a peer goes, or its own node closes.

#include "actors/runtime/blocking.hpp"
#include "actors/services/remote/postmaster.hpp"
#include "actors/transport/node_actor.hpp"

namespace troupe::actors {

void postmaster::on(const peer_down& peer) {
  if (const auto link = links_.find(peer.id); link != links_.end())
    tell(link->second.carrying, peer);
  else
    on(letters_ended{peer.id, peer.why});
}

void postmaster::on(link_freed link) {
  home().dismiss(*links_.extract(link.id).mapped().carrying);
}

/// The route may be freed at once, but the peer's last letters have yet to be opened.
void postmaster::on(const letters_ended& peer) {
  with_couriers_.erase(peer.id);
  if (const auto found = peers_.find(peer.id); found != peers_.end()) {
    found->second.to = nullptr;
    found->second.lost = true;
  }
  if (!waiting_.empty() || peers_.contains(peer.id) || known_.is_member)
    put_aside({peer.id, peer.why});
}

void postmaster::lose(protocols::peer_id id, const refusal& why) {
  const auto found = peers_.find(id);
  if (found == peers_.end())
    return;
  correspondent& peer = found->second;
  peer.to = nullptr;
  for (operation* const op : std::exchange(peer.awaiting_room, {}))
    fail(known_, *op, {why.code, why.sentence});
  fail_requests(id, why);

  const auto cut_off = std::make_shared<const refusal>(why);
  for (auto next = peer.imports.begin(); next != peer.imports.end();)
    end_proxy(peer, next++->first, caf::make_error(caf::exit_reason::remote_link_unreachable),
              cut_off);
  for (auto next = peer.exports.begin(); next != peer.exports.end();) {
    const auto& [number, shown] = *next++;
    unpin(peer, number, shown.pins, true);
  }
  for (const auto& [lender, number] : peer.adoptions)
    return_pin(lender, number);

  const std::vector<letter*> unsent = std::move(peer.outbox);
  traffic_.bytes_queued -= peer.queued;
  recent_ = nullptr;
  peers_.erase(id);
  for (letter* const mail : unsent) {
    mail->moving = 1;
    on(letter_moved{mail});
  }
}

/// The queue's limit still bounds what this leaves in a mailbox.
void postmaster::send_all_held(correspondent& peer) {
  for (auto& [number, seen] : peer.imports)
    send_held(peer, seen, protocols::open_window);
}

void postmaster::on(end_visit request) {
  if (const auto found = peers_.find(request.id); found != peers_.end())
    send_all_held(found->second);
  tell(transport_.node, leave_link{request.id});
}

void postmaster::on(drain /*request*/) {
  stage_ = stage::closing;
  for (auto& [id, peer] : peers_)
    send_all_held(peer);
  finish_closing_if_possible();
}

void postmaster::finish_closing_if_possible() {
  if (moving_ != 0)
    return;
  const users_code inside;
  stage_ = stage::closed;
  waiting_.clear();
  for (auto& [id, peer] : peers_)
    peer.to = nullptr;
  while (!peers_.empty())
    lose(peers_.begin()->first, {errc::closed, node_closed().cause});
  transport_.report_drained();
}

void postmaster::on(const report_waits& request) {
  for (const auto& [key, each] : asked_)
    request.report->add("answer to an actor's request to " + name_of(each.to));
}

} // namespace troupe::actors
