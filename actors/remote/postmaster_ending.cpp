// What the postmaster does when a peer goes, or its own node closes.

#include "actors/blocking.hpp"
#include "actors/completion.hpp"
#include "actors/guests.hpp"
#include "actors/node_actor.hpp"
#include "actors/remote/postmaster.hpp"

namespace troupe::actors {

/// The route may be freed at once, but the peer's last letters have yet to be opened.
void postmaster::on(const peer_closed& peer) {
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
    send_held(peer, seen, true);
}

void postmaster::on(end_visit request) {
  if (const auto found = peers_.find(request.id); found != peers_.end())
    send_all_held(found->second);
  tell(known_.node, visit_flushed{request.id});
}

void postmaster::on(close_post /*request*/) {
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
  tell(known_.node, post_closed{});
}

} // namespace troupe::actors
