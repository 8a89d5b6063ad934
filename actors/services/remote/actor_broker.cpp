#include "actors/services/remote/actor_broker.hpp"

#include <fmt/format.h>

#include "actors/runtime/blocking.hpp"
#include "actors/transport/node_actor.hpp"
#include "protocols/sorted_keys.hpp"

namespace troupe::actors {

using protocols::peer_id;

void actor_broker::on(post_message post) {
  const users_code inside;
  const std::unique_ptr<fault> pack_failure{post.pack_failure};
  outbox_.post(message_ptr{post.mail}, pack_failure.get());
}

void actor_broker::on(send_name_message send) {
  const users_code inside;
  const std::uint64_t call = send.content.number;
  try {
    if (send.to == known_.self)
      defer_opening({send.to, std::move(send.content)});
    else if (!is_closed_)
      outbox_.send(send.to, std::move(send.content));
  } catch (const error& failure) {
    defer_opening({send.to, name_message{name_message_kind::answer, call, failure.what(),
                                         static_cast<errc>(failure.code().value())}});
  }
}

void actor_broker::on(messages_sent sent) {
  const users_code inside;
  peers_.note_sent(sent.first);
  finish_closing_if_possible();
}

void actor_broker::on(message_moved moved) {
  const users_code inside;
  peers_.note_moved(*moved.mail);
  finish_closing_if_possible();
}

void actor_broker::on(actor_ended ended) {
  const users_code inside;
  outbox_.report(std::move(ended));
}

void actor_broker::on(timeout /*sweep*/) {
  const users_code inside;
  proxies_.sweep();
}

void actor_broker::on(link_made link) {
  peers_.add_link(*link.to, &home().spawn<reassembler>(transport_, link.to, this, blocks_));
}

void actor_broker::on(control_arrived arrived) {
  const peer_id from = arrived.from->id;
  const auto [attachments, label] = arrived.words;
  if (attachments != 0 || (!reassembling_.empty() && reassembling_.contains(from))) [[unlikely]] {
    ++reassembling_[from];
    tell(peers_.reassembler_of(from), arrived);
  } else if (waiting_.empty() && home().is_served() && !is_closed_) [[likely]] {
    inbox_.open(from, label, arrived.body, {});
  } else {
    defer_opening({from, whole_message{label, {arrived.body.begin(), arrived.body.end()}}});
  }
}

void actor_broker::on(message_assembled arrived) {
  const std::unique_ptr<whole_message> whole{arrived.whole};
  if (--reassembling_.at(arrived.from) == 0)
    reassembling_.erase(arrived.from);
  defer_opening({arrived.from, std::move(*whole)});
}

void actor_broker::defer_opening(waiting what) {
  if (is_closed_)
    return;
  waiting_.push_back(std::move(what));
  known_.tasks.schedule(*this);
  if (!home().is_served())
    known_.progress.request_poll();
}

void actor_broker::on(open_waiting /*request*/) {
  const users_code inside;
  while (!waiting_.empty()) {
    auto [from, what] = std::move(waiting_.front());
    waiting_.pop_front();
    if (auto* const whole = std::get_if<whole_message>(&what)) {
      inbox_.open(from, whole->label, whole->bytes, whole->attachments);
    } else if (auto* const content = std::get_if<name_message>(&what)) {
      inbox_.name_service.send(name_message_arrived{from, std::move(*content), peers_.traffic});
    } else {
      const shared_loss& why = std::get<shared_loss>(what);
      if (peer_state* const peer = peers_.find_peer(from))
        lose(*peer, {why->code, fmt::format("{} {}", peers_.name_of(from), why->cause)});
      finish_closing_if_possible();
      inbox_.name_service.send(messages_ended{from, why});
    }
  }
}

void actor_broker::on(mail_read read) {
  if (peer_state* const peer = peers_.find_peer(read.id); peer != nullptr && outbox_.is_open())
    peers_.send_notice(*peer, protocols::message_kind::read, read.number, read.cost);
}

void actor_broker::on(start_operation request) {
  auto& op = static_cast<broker_operation&>(*request.op);
  op.stage = operation::phase::waiting;
  if (!op.through)
    return requests_.start_draining(op);
  peer_state* const peer = peers_.find_peer(*op.through);
  if (peer == nullptr) {
    // A local actor has no queue, and an actor that has ended drops messages, so both have room.
    const auto& handle = op.receiver;
    const fault* const cut_off = handle != nullptr ? proxy::of(handle).cut_off.get() : nullptr;
    return cut_off != nullptr ? fail(known_, op, {cut_off->code, cut_off->cause})
                              : finish(known_, op);
  }
  peer->awaiting_room.push_back(&op);
  peers_.unqueue(*peer, 0);
}

void actor_broker::on(cancel request) {
  auto& op = static_cast<broker_operation&>(*request.op);
  if (op.stage == operation::phase::waiting) {
    if (op.through)
      std::erase(peers_.find_peer(*op.through)->awaiting_room, &op);
    else
      requests_.stop_waiting(op);
    fail(known_, op, cancellation(request.why));
  }
  release(op);
}

void actor_broker::on(const peer_down& peer) {
  if (reassembler* const its = peers_.reassembler_of(peer.id))
    tell(its, peer);
  else
    on(messages_ended{peer.id, peer.why});
}

void actor_broker::on(link_freed link) {
  home().dismiss(*peers_.reassembler_of(link.id));
  peers_.remove_link(link.id);
}

/// The route may be freed at once, but the peer's last actor messages have yet to be opened.
void actor_broker::on(const messages_ended& peer) {
  reassembling_.erase(peer.id);
  peer_state* const its = peers_.find_peer(peer.id);
  if (its != nullptr) {
    its->to = nullptr;
    its->lost = true;
  }
  if (!waiting_.empty() || its != nullptr || known_.is_member)
    defer_opening({peer.id, peer.why});
}

void actor_broker::lose(peer_state& peer, const fault& why) {
  peer.to = nullptr;
  for (operation* const op : std::exchange(peer.awaiting_room, {}))
    fail(known_, *op, {why.code, why.cause});
  requests_.lose(peer.id, why);
  const auto cut_off = std::make_shared<const fault>(why);
  for (const std::uint64_t number : protocols::sorted_keys(peer.imports))
    proxies_.end_proxy(peer, number, caf::make_error(caf::exit_reason::remote_link_unreachable),
                       cut_off);
  for (const std::uint64_t number : protocols::sorted_keys(peer.exports))
    if (const peer_state::export_entry* const exported = peer.exports.find(number))
      handles_.unpin(peer, number, exported->pins, true);
  for (const auto& [lender, number] : peer.adoptions)
    proxies_.return_pin(lender, number);
  peers_.erase(peer);
}

void actor_broker::on(end_visit request) {
  if (peer_state* const peer = peers_.find_peer(request.id))
    outbox_.send_all_held(*peer);
  tell(transport_.node, leave_link{request.id});
}

void actor_broker::on(drain /*request*/) {
  outbox_.close();
  finish_closing_if_possible();
}

void actor_broker::finish_closing_if_possible() {
  if (outbox_.is_open() || is_closed_ || peers_.is_moving()) [[likely]]
    return;
  const users_code inside;
  is_closed_ = true;
  waiting_.clear();
  for (auto& [id, peer] : peers_)
    peer.to = nullptr;
  while (peers_.begin() != peers_.end())
    for (const peer id : protocols::sorted_keys(peers_))
      if (peer_state* const each = peers_.find_peer(id))
        lose(*each, node_closed());
  transport_.report_drained();
}

void actor_broker::on(const report_waits& request) {
  for (const auto& [key, each] : requests_.open())
    request.report->add("answer to an actor's request to " + peers_.name_of(each.to));
}

} // namespace troupe::actors
