#include "actors/services/remote/actor_outbox.hpp"

#include <fmt/format.h>

#include "actors/services/remote/actor_broker.hpp"
#include "protocols/quantities.hpp"
#include "protocols/sorted_keys.hpp"

namespace troupe::actors {

using protocols::message_kind;

void actor_outbox::post(message_ptr mail, const fault* pack_failure) {
  const caf::message_id id{mail->label};
  if (requests_.owes() && mail->header.kind == message_kind::message && id.is_response())
    requests_.settle(mail->recipient, id);
  peer_state* const peer = peers_.find_peer(mail->to);
  if (peer == nullptr || !is_open_) [[unlikely]]
    return drop(*mail);
  peer_state::import_entry* const recipient = peer->imports.find(mail->header.target);
  if (recipient == nullptr || recipient->proxy != mail->recipient) [[unlikely]]
    return drop(*mail);
  if (pack_failure != nullptr) [[unlikely]]
    return refuse(*mail, *pack_failure);
  // An answer may have been made from stale state, by an actor that was frozen with its request.
  if (known_.is_member && !mail->exempt &&
      (id.is_response() || (id.is_request() && peer->in_cluster)) && !known_.serves()) [[unlikely]]
    return refuse(*mail, outside_majority(known_.self));
  const std::uint64_t limit = known_.settings.actor_queue;
  const bool peer_is_full = peer->queued != 0 && peer->queued + mail->cost > limit;
  const bool actor_is_full = !id.is_response() && recipient->window.held_cost() != 0 &&
                             recipient->window.held_cost() + mail->cost > limit / 4;
  if ((peer_is_full || actor_is_full) && !mail->exempt) [[unlikely]] {
    ++peers_.traffic.messages_refused;
    return refuse(*mail, {errc::limit_exceeded,
                          fmt::format("{} bytes wait for {}, and {} is {}, a quarter of it for one "
                                      "actor; wait for node.room_for",
                                      peer_is_full ? peer->queued : recipient->window.held_cost(),
                                      peer_is_full ? "it" : "that actor",
                                      known_.settings.origin_of("actor_queue"),
                                      protocols::format_size(limit))});
  }
  admit(*peer, *recipient, std::move(mail));
}

/// The sender gets an error. If the message is a response, the requester gets the error instead.
void actor_outbox::refuse(actor_message& mail, const fault& why) {
  const caf::message_id id{mail.label};
  const fault whole{why.code,
                    fmt::format("{}: cannot send a message to {}: {}", peers_.name_of(known_.self),
                                peers_.name_of(mail.to), why.cause)};
  if (id.is_response()) {
    auto instead = make_actor_message(mail.header.kind, mail.to, mail.header.target, mail.label);
    pack_into(*instead, known_.system, caf::make_message(to_caf_error(whole)));
    instead->recipient = mail.recipient;
    instead->sender = mail.sender;
    instead->exempt = true;
    post(std::move(instead), nullptr);
  } else if (mail.sender == nullptr ||
             mail.sender->get()->getf(caf::abstract_actor::is_terminated_flag)) {
    warn_once(whole);
  } else {
    // By default the error ends its sender, and CAF says nothing.
    if (why.code == errc::undecodable && !id.is_request() && warned_.insert(why.code).second)
      known_.log.warning("{}", whole.cause);
    send_error(mail.sender, id, to_caf_error(whole), known_.users.scheduling());
  }
  handles_.tidy_registry(mail);
}

/// As for a local actor that has ended, only a request is answered.
void actor_outbox::drop(actor_message& mail) {
  handles_.tidy_registry(mail);
  const caf::message_id id{mail.label};
  if (mail.header.kind != message_kind::message || !id.is_request())
    return;
  requests_.forget(mail.sender, id);
  const auto& cut_off = proxy::of(mail.recipient).cut_off;
  caf::error why = caf::make_error(caf::sec::request_receiver_down);
  if (cut_off != nullptr)
    why = to_caf_error(*cut_off);
  else if (!is_open_)
    why = to_caf_error(node_closed());
  send_error(mail.sender, id, std::move(why), known_.users.scheduling());
}

/// For a failure that has no sender to tell. Prints the first with each error code.
void actor_outbox::warn_once(const fault& why) {
  if (warned_.insert(why.code).second)
    known_.log.warning("{} (it has no sender to tell)", why.cause);
}

void actor_outbox::admit(peer_state& peer, peer_state::import_entry& recipient, message_ptr mail) {
  const caf::message_id id{mail->label};
  const bool is_message = mail->header.kind == message_kind::message;
  recipient.used = true;
  peer.queued += mail->cost;
  peers_.traffic.bytes_queued += mail->cost;
  if (is_message && id.is_request())
    requests_.track(peer, *mail);
  if (is_message && id.is_response()) {
    if (!peer.held_by_sender.empty() && peer.held_by_sender.contains(mail->sender.get()))
        [[unlikely]]
      for (message_ptr& earlier : recipient.window.take_all_of(mail->sender.get()))
        peers_.transmit(peer, note_unheld(peer, std::move(earlier)));
    return peers_.transmit(peer, std::move(mail));
  }
  const std::uint64_t cost = mail->cost;
  if (recipient.window.admit(cost, is_message, known_.settings.actor_window)) [[likely]]
    return peers_.transmit(peer, std::move(mail));
  const caf::actor_control_block* const sender = mail->sender.get();
  ++peer.held_by_sender[sender];
  recipient.window.hold({std::move(mail), sender, cost, is_message});
}

message_ptr actor_outbox::note_unheld(peer_state& peer, message_ptr mail) {
  const auto count = peer.held_by_sender.find(mail->sender.get());
  if (--count->second != 0)
    return mail;
  peer.held_by_sender.erase(count);
  // If the news of the sender's end has waited for this message, it is posted again, to follow.
  const std::uint64_t number = handles_.number_of(mail->sender);
  if (const auto* const exported = peer.exports.find(number);
      exported != nullptr && exported->ended)
    tell(owner_, actor_ended{peer.id, number, *exported->ended});
  return mail;
}

void actor_outbox::send_held(peer_state& peer, peer_state::import_entry& recipient,
                             std::uint64_t window) {
  while (auto next = recipient.window.next(window))
    peers_.transmit(peer, note_unheld(peer, std::move(*next)));
}

/// The queue's limit still bounds what this leaves in a mailbox.
void actor_outbox::send_all_held(peer_state& peer) {
  for (const std::uint64_t number : protocols::sorted_keys(peer.imports))
    send_held(peer, *peer.imports.find(number), protocols::open_window);
}

void actor_outbox::send(peer to, name_message content) {
  auto mail = make_actor_message(message_kind::name_message, to,
                                 static_cast<std::uint64_t>(content.kind), content.number);
  mail->element = seam::make_element(caf::make_message(
      std::move(content.text), static_cast<std::uint8_t>(content.failure.value_or(errc{})),
      std::move(content.actor), std::move(content.interface)));
  mail->arguments = std::move(content.arguments);
  // CAF 0.17 would hide a failure to read a message inside a message, so there are two parts.
  pack_into(*mail, known_.system, mail->element->content());
  mail->header.sender = mail->packed.bytes.size() - sizeof mail->header;
  pack_into(*mail, known_.system, mail->arguments);

  mail->cost = 0;
  peer_state& peer = peers_.find_or_add(to);
  peer.in_cluster = peer.in_cluster || content.kind == name_message_kind::join;
  peers_.transmit(peer, std::move(mail));
}

void actor_outbox::report(actor_ended ended) {
  peer_state* const peer = peers_.find_peer(ended.id);
  peer_state::export_entry* const exported =
      peer != nullptr ? peer->exports.find(ended.number) : nullptr;
  if (exported == nullptr)
    return;
  if (const auto actor = exported->watch.actor();
      actor != nullptr && peer->held_by_sender.contains(actor.get())) {
    exported->ended = std::move(ended.reason);
    return;
  }
  peers_.report_end(*peer, ended.number, ended.reason);
  handles_.unpin(*peer, ended.number, exported->pins, true);
}

void actor_outbox::drop_held(peer_state& peer, peer_state::import_entry& recipient) {
  while (auto held = recipient.window.next(protocols::open_window)) {
    const message_ptr mail = note_unheld(peer, std::move(*held));
    peers_.unqueue(peer, mail->cost);
    drop(*mail);
  }
}

void actor_outbox::close() {
  is_open_ = false;
  for (const peer id : protocols::sorted_keys(peers_))
    send_all_held(*peers_.find_peer(id));
}

} // namespace troupe::actors
