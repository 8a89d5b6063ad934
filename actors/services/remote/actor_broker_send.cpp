// The actor broker's way out: admission, windows, and handing actor messages to their tracks.

#include <cstring>

#include <fmt/format.h>

#include "actors/runtime/blocking.hpp"
#include "actors/services/remote/actor_broker.hpp"
#include "actors/services/remote/reassembler.hpp"
#include "actors/transport/small_track.hpp"
#include "protocols/quantities.hpp"

namespace troupe::actors {

using protocols::message_kind;
using protocols::peer_id;

actor_broker::actor_broker(caf::actor_config& config, const service_context& transport)
    : service_actor{config, transport}, unpacker_{known_.system}, own_node_{seam::save_node(
                                                                      known_.own_node)} {}

std::string actor_broker::name_of(peer_id id) const {
  return known_.partitions.name_of(id);
}

peer_state* actor_broker::find_peer(peer_id id) noexcept {
  if (recent_ != nullptr && recent_->id == id) [[likely]]
    return recent_;
  const auto found = peers_.find(id);
  return found != peers_.end() ? recent_ = &found->second : nullptr;
}

peer_state& actor_broker::with(peer_id id) {
  peer_state* const known = find_peer(id);
  return known != nullptr ? *known : meet(id);
}

peer_state& actor_broker::meet(peer_id id) {
  peer_state& peer = peers_.emplace(id, peer_state{id}).first->second;
  if (const auto link = links_.find(id); link != links_.end())
    std::tie(peer.to, peer.reassembler) = std::pair{link->second.to, link->second.reassembler};
  auto hello = make_actor_message(message_kind::hello, id, seam::major_version);
  hello->packed.bytes.insert(hello->packed.bytes.end(), own_node_.begin(), own_node_.end());
  transmit(peer, std::move(hello));
  transport_.watch(id);
  return peer;
}

void actor_broker::on(link_made link) {
  auto* const made = &home().spawn<reassembler>(transport_, link.to, this, blocks_);
  links_[link.to->id] = {link.to, made};
  peer_state* const peer = find_peer(link.to->id);
  if (peer == nullptr || peer->lost)
    return;
  peer->to = link.to;
  peer->reassembler = made;
  for (actor_message* const mail : std::exchange(peer->outbox, {}))
    hand_to_track(*peer, mail);
}

void actor_broker::on(post_message post) {
  const users_code inside;
  message_ptr mail{post.mail};
  const std::unique_ptr<fault> unfit{post.unfit};
  const caf::message_id id{mail->label};
  if (requests_.owes() && mail->header.kind == message_kind::message && id.is_response())
    settle_debt(mail->recipient, id);
  peer_state* const peer = find_peer(mail->to);
  if (peer == nullptr || stage_ != stage::open) [[unlikely]]
    return drop(*mail);
  peer_state::seen* const recipient = peer->imports.find(mail->header.target);
  if (recipient == nullptr || recipient->proxy != mail->recipient) [[unlikely]]
    return drop(*mail);
  if (unfit != nullptr) [[unlikely]]
    return refuse(*mail, *unfit);
  const std::uint64_t limit = known_.settings.actor_queue;
  const bool all_full = peer->queued != 0 && peer->queued + mail->cost > limit;
  const bool its_full = !caf::message_id{mail->label}.is_response() &&
                        recipient->window.held_cost() != 0 &&
                        recipient->window.held_cost() + mail->cost > limit / 4;
  if ((all_full || its_full) && !mail->exempt) [[unlikely]] {
    ++traffic_.messages_refused;
    return refuse(*mail, {errc::limit_exceeded,
                          fmt::format("{} bytes wait for {}, and {} is {}, a quarter of it for one "
                                      "actor; wait for node.room_for",
                                      all_full ? peer->queued : recipient->window.held_cost(),
                                      all_full ? "it" : "that actor",
                                      known_.settings.origin_of("actor_queue"),
                                      protocols::format_size(limit))});
  }
  admit(*peer, *recipient, std::move(mail));
}

/// The sender is told; or, in place of a response, the requester.
void actor_broker::refuse(actor_message& mail, const fault& why) {
  const caf::message_id id{mail.label};
  const fault whole{why.code, fmt::format("{}: cannot send a message to {}: {}",
                                          name_of(known_.self), name_of(mail.to), why.cause)};
  if (id.is_response()) {
    auto instead = make_actor_message(mail.header.kind, mail.to, mail.header.target, mail.label);
    pack_into(*instead, known_.system, caf::make_message(to_caf_error(whole)));
    instead->recipient = mail.recipient;
    instead->sender = mail.sender;
    instead->exempt = true;
    on(post_message{instead.release(), nullptr});
  } else if (mail.sender == nullptr || mail.sender->get()->getf(is_terminated_flag)) {
    complain(whole);
  } else {
    // By default the error ends its sender, and CAF says nothing.
    if (why.code == errc::undecodable && !id.is_request() && complained_.insert(why.code).second)
      known_.log.warning("{}", whole.cause);
    send_error(mail.sender, id, to_caf_error(whole), known_.users.scheduling());
  }
  for (const auto& handle : mail.packed.handles)
    if (handle.actor != nullptr)
      tidy_registry(handle.id);
}

/// As for a local actor that has ended, only a request is answered.
void actor_broker::drop(actor_message& mail) {
  for (const auto& handle : mail.packed.handles)
    if (handle.actor != nullptr)
      tidy_registry(handle.id);
  const caf::message_id id{mail.label};
  if (mail.header.kind != message_kind::message || !id.is_request())
    return;
  requests_.forget(mail.sender, id);
  const auto& cut_off = proxy::of(mail.recipient).cut_off;
  caf::error why = caf::make_error(caf::sec::request_receiver_down);
  if (cut_off != nullptr)
    why = to_caf_error(*cut_off);
  else if (stage_ != stage::open)
    why = to_caf_error({errc::closed, node_closed().cause});
  send_error(mail.sender, id, std::move(why), known_.users.scheduling());
}

/// Nobody can be told of these, so the first of each kind is printed.
void actor_broker::complain(const fault& why) {
  if (complained_.insert(why.code).second)
    known_.log.warning("{} (it has no sender to tell)", why.cause);
}

void actor_broker::admit(peer_state& peer, peer_state::seen& recipient, message_ptr mail) {
  const caf::message_id id{mail->label};
  const bool is_message = mail->header.kind == message_kind::message;
  recipient.used = true;
  peer.queued += mail->cost;
  traffic_.bytes_queued += mail->cost;
  if (is_message && id.is_request())
    track_request(peer, *mail);
  if (is_message && id.is_response()) {
    if (!peer.held_by_sender.empty() && peer.held_by_sender.contains(mail->sender.get()))
        [[unlikely]]
      for (message_ptr& earlier : recipient.window.take_all_of(mail->sender.get()))
        transmit(peer, note_unheld(peer, std::move(earlier)));
    return transmit(peer, std::move(mail));
  }
  const std::uint64_t cost = mail->cost;
  if (recipient.window.admit(cost, is_message, known_.settings.actor_window)) [[likely]]
    return transmit(peer, std::move(mail));
  const caf::actor_control_block* const sender = mail->sender.get();
  ++peer.held_by_sender[sender];
  recipient.window.hold({std::move(mail), sender, cost, is_message});
}

message_ptr actor_broker::note_unheld(peer_state& peer, message_ptr mail) {
  const auto count = peer.held_by_sender.find(mail->sender.get());
  if (--count->second != 0)
    return mail;
  peer.held_by_sender.erase(count);
  // Its end has waited for this actor message, and comes round again behind it.
  const std::uint64_t number = number_of(mail->sender);
  if (const auto* const shown = peer.exports.find(number); shown != nullptr && shown->ended)
    tell(this, actor_ended{peer.id, number, *shown->ended});
  return mail;
}

void actor_broker::send_held(peer_state& peer, peer_state::seen& recipient, std::uint64_t window) {
  while (auto next = recipient.window.next(window))
    transmit(peer, note_unheld(peer, std::move(*next)));
}

void actor_broker::transmit(peer_state& peer, message_ptr mail) {
  protocols::message_header& header = mail->header;
  std::vector<std::byte>& bytes = mail->packed.bytes;
  const std::size_t content_end = bytes.size();
  if (is_own(mail->sender)) {
    header.form = protocols::sender_form::own;
    header.sender = show(peer, mail->sender);
  } else if (mail->sender != nullptr) {
    header.form = protocols::sender_form::listed;
    list(peer, *mail, mail->sender);
  }
  for (const auto& handle : mail->packed.handles)
    if (const caf::strong_actor_ptr actor = find(handle))
      list(peer, *mail, actor);
  header.table_bytes = static_cast<std::uint32_t>(bytes.size() - content_end);
  std::memcpy(bytes.data(), &header, sizeof header);
  if (header.kind == message_kind::message) {
    ++traffic_.messages_sent;
    traffic_.bytes_sent += mail->cost - protocols::message_cost(0);
  }
  ++moving_;
  if (peer.to != nullptr) [[likely]]
    hand_to_track(peer, mail.release());
  else
    peer.outbox.push_back(mail.release());
}

void actor_broker::hand_to_track(const peer_state& peer, actor_message* mail) {
  mail->service = transport_.id;
  mail->words = {mail->packed.attachments.size(), mail->label};
  mail->bytes = mail->packed.bytes;
  mail->moving = 1 + static_cast<std::uint32_t>(mail->packed.attachments.size());
  const bool attached = mail->moving != 1;
  tell(peer.to->small, send_message{mail});
  if (attached) [[unlikely]]
    tell(peer.reassembler, send_attachments{mail});
}

void actor_broker::say(peer_state& peer, message_kind kind, std::uint64_t target,
                       std::uint64_t label) {
  transmit(peer, make_actor_message(kind, peer.id, target, label));
}

void actor_broker::on(send_name_message send) {
  const users_code inside;
  name_message& content = send.content;
  if (stage_ == stage::closed)
    return;
  if (send.to == known_.self)
    return put_aside({send.to, std::move(content)});
  auto mail = make_actor_message(message_kind::name_message, send.to,
                                 static_cast<std::uint64_t>(content.kind), content.number);
  mail->element = seam::make_element(caf::make_message(
      std::move(content.text), static_cast<std::uint8_t>(content.failure.value_or(errc{})),
      std::move(content.actor), std::move(content.interface)));
  mail->arguments = std::move(content.arguments);
  try {
    // CAF 0.17 would hide a failure to read a message inside a message, so there are two parts.
    pack_into(*mail, known_.system, mail->element->content());
    mail->header.sender = mail->packed.bytes.size() - sizeof mail->header;
    pack_into(*mail, known_.system, mail->arguments);
  } catch (const error& failure) {
    return put_aside(
        {send.to, name_message{name_message_kind::answer, content.number, failure.what(),
                               static_cast<errc>(failure.code().value())}});
  }
  mail->cost = 0;
  peer_state& peer = with(send.to);
  peer.in_cluster = peer.in_cluster || content.kind == name_message_kind::join;
  transmit(peer, std::move(mail));
}

void actor_broker::on(messages_sent sent) {
  const users_code inside;
  const peer_id to = static_cast<actor_message*>(sent.first)->to;
  std::uint64_t cost = 0;
  for (outgoing_message* next = sent.first; next != nullptr;)
    cost += note_moved(*static_cast<actor_message*>(std::exchange(next, next->next)));
  note_left(to, cost);
}

void actor_broker::on(message_moved moved) {
  const users_code inside;
  const peer_id to = moved.mail->to;
  note_left(to, note_moved(*moved.mail));
}

/// Returns the actor message's cost if that was its last part, and then frees it.
std::uint64_t actor_broker::note_moved(actor_message& mail) {
  if (--mail.moving != 0)
    return 0;
  --moving_;
  const message_ptr owned{&mail};
  return owned->cost;
}

void actor_broker::note_left(peer_id to, std::uint64_t cost) {
  if (peer_state* const peer = find_peer(to))
    unqueue(*peer, cost);
  if (moving_ == 0 && stage_ == stage::closing) [[unlikely]]
    finish_closing_if_possible();
}

bool actor_broker::has_room(peer_state& peer, const broker_operation& waiter) const {
  const std::uint64_t promised = known_.settings.actor_queue / 8;
  const auto* const recipient = peer.imports.find(proxy::of(waiter.receiver).to.number);
  return peer.queued + promised <= known_.settings.actor_queue &&
         (recipient == nullptr || recipient->window.held_cost() <= promised);
}

void actor_broker::unqueue(peer_state& peer, std::uint64_t cost) {
  cost = std::min(cost, peer.queued);
  peer.queued -= cost;
  traffic_.bytes_queued -= cost;
  if (peer.awaiting_room.empty()) [[likely]]
    return;
  for (broker_operation* const op : std::exchange(peer.awaiting_room, {}))
    has_room(peer, *op) ? finish(known_, *op) : peer.awaiting_room.push_back(op);
}

void actor_broker::on(mail_read read) {
  if (const auto peer = peers_.find(read.id); peer != peers_.end() && stage_ == stage::open)
    say(peer->second, message_kind::read, read.number, read.cost);
}

void actor_broker::on(start_operation request) {
  auto& op = static_cast<broker_operation&>(*request.op);
  op.stage = operation::phase::waiting;
  if (!op.through) {
    refuses_requests_ = true;
    draining_ = &op;
    return finish_draining_if_possible();
  }
  const auto peer = peers_.find(*op.through);
  if (peer == peers_.end()) {
    // A local actor has no queue, and one that has ended takes everything.
    const auto& handle = op.receiver;
    const fault* const cut_off = handle != nullptr ? proxy::of(handle).cut_off.get() : nullptr;
    return cut_off != nullptr ? fail(known_, op, {cut_off->code, cut_off->cause})
                              : finish(known_, op);
  }
  peer->second.awaiting_room.push_back(&op);
  unqueue(peer->second, 0);
}

void actor_broker::on(cancel request) {
  auto& op = static_cast<broker_operation&>(*request.op);
  if (op.stage == operation::phase::waiting) {
    if (&op == draining_)
      draining_ = nullptr;
    else
      std::erase(peers_.at(*op.through).awaiting_room, &op);
    fail(known_, op, cancellation(request.why));
  }
  release(op);
}

} // namespace troupe::actors
