// What the actor broker does when a peer goes, or its own node closes.

#include "actors/runtime/blocking.hpp"
#include "actors/services/remote/actor_broker.hpp"
#include "actors/transport/node_actor.hpp"

namespace troupe::actors {

void actor_broker::on(const peer_down& peer) {
  if (const auto link = links_.find(peer.id); link != links_.end())
    tell(link->second.reassembler, peer);
  else
    on(messages_ended{peer.id, peer.why});
}

void actor_broker::on(link_freed link) {
  home().dismiss(*links_.extract(link.id).mapped().reassembler);
}

/// The route may be freed at once, but the peer's last actor messages have yet to be opened.
void actor_broker::on(const messages_ended& peer) {
  reassembling_.erase(peer.id);
  if (const auto found = peers_.find(peer.id); found != peers_.end()) {
    found->second.to = nullptr;
    found->second.lost = true;
  }
  if (!waiting_.empty() || peers_.contains(peer.id) || known_.is_member)
    put_aside({peer.id, peer.why});
}

void actor_broker::lose(protocols::peer_id id, const fault& why) {
  const auto found = peers_.find(id);
  if (found == peers_.end())
    return;
  peer_state& peer = found->second;
  peer.to = nullptr;
  for (operation* const op : std::exchange(peer.awaiting_room, {}))
    fail(known_, *op, {why.code, why.cause});
  fail_requests(id, why);

  const auto cut_off = std::make_shared<const fault>(why);
  for (auto next = peer.imports.begin(); next != peer.imports.end();)
    end_proxy(peer, next++->first, caf::make_error(caf::exit_reason::remote_link_unreachable),
              cut_off);
  for (auto next = peer.exports.begin(); next != peer.exports.end();) {
    const auto& [number, shown] = *next++;
    unpin(peer, number, shown.pins, true);
  }
  for (const auto& [lender, number] : peer.adoptions)
    return_pin(lender, number);

  const std::vector<actor_message*> unsent = std::move(peer.outbox);
  traffic_.bytes_queued -= peer.queued;
  recent_ = nullptr;
  peers_.erase(id);
  for (actor_message* const mail : unsent) {
    mail->moving = 1;
    on(message_moved{mail});
  }
}

/// The queue's limit still bounds what this leaves in a mailbox.
void actor_broker::send_all_held(peer_state& peer) {
  for (auto& [number, seen] : peer.imports)
    send_held(peer, seen, protocols::open_window);
}

void actor_broker::on(end_visit request) {
  if (const auto found = peers_.find(request.id); found != peers_.end())
    send_all_held(found->second);
  tell(transport_.node, leave_link{request.id});
}

void actor_broker::on(drain /*request*/) {
  stage_ = stage::closing;
  for (auto& [id, peer] : peers_)
    send_all_held(peer);
  finish_closing_if_possible();
}

void actor_broker::finish_closing_if_possible() {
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

void actor_broker::on(const report_waits& request) {
  for (const auto& [key, each] : requests_.open())
    request.report->add("answer to an actor's request to " + name_of(each.to));
}

} // namespace troupe::actors
