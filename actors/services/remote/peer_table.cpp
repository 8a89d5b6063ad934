#include "actors/services/remote/peer_table.hpp"

#include <cstring>

#include "actors/services/remote/proxy.hpp"
#include "actors/transport/small_track.hpp"

namespace troupe::actors {

using protocols::message_kind;
using protocols::peer_id;

peer_state* peer_table::find_peer(peer_id id) noexcept {
  if (recent_ != nullptr && recent_->id == id) [[likely]]
    return recent_;
  const auto found = peers_.find(id);
  return found != peers_.end() ? recent_ = &found->second : nullptr;
}

peer_state& peer_table::find_or_add(peer_id id) {
  peer_state* const known = find_peer(id);
  return known != nullptr ? *known : add_peer(id);
}

peer_state& peer_table::add_peer(peer_id id) {
  peer_state& peer = peers_.emplace(id, peer_state{id}).first->second;
  if (const auto link = links_.find(id); link != links_.end()) {
    peer.to = link->second.to;
    peer.reassembler = link->second.reassembler;
  }
  auto hello = make_actor_message(message_kind::hello, id, seam::major_version);
  hello->packed.bytes.insert(hello->packed.bytes.end(), handles_.own_node().begin(),
                             handles_.own_node().end());
  transmit(peer, std::move(hello));
  transport_.watch(id);
  return peer;
}

void peer_table::transmit(peer_state& peer, message_ptr mail) {
  protocols::message_header& header = mail->header;
  std::vector<std::byte>& bytes = mail->packed.bytes;
  const std::size_t content_end = bytes.size();
  if (handles_.is_own(mail->sender)) {
    header.form = protocols::sender_form::own;
    header.sender = handles_.pin(peer, mail->sender);
  } else if (mail->sender != nullptr) {
    header.form = protocols::sender_form::listed;
    handles_.list(peer, *mail, mail->sender);
  }
  for (const auto& handle : mail->packed.handles)
    if (const caf::strong_actor_ptr actor = handles_.find(handle))
      handles_.list(peer, *mail, actor);
  header.table_bytes = static_cast<std::uint32_t>(bytes.size() - content_end);
  std::memcpy(bytes.data(), &header, sizeof header);
  if (header.kind == message_kind::message) {
    ++traffic.messages_sent;
    traffic.bytes_sent += mail->cost - protocols::message_cost(0);
  }
  ++moving_;
  if (peer.to != nullptr) [[likely]]
    hand_to_track(peer, mail.release());
  else
    peer.outbox.push_back(mail.release());
}

void peer_table::hand_to_track(const peer_state& peer, actor_message* mail) {
  mail->service = transport_.id;
  mail->words = {mail->packed.attachments.size(), mail->label};
  mail->bytes = mail->packed.bytes;
  mail->moving = 1 + static_cast<std::uint32_t>(mail->packed.attachments.size());
  const bool attached = mail->moving != 1;
  tell(peer.to->small, send_message{mail});
  if (attached) [[unlikely]]
    tell(peer.reassembler, send_attachments{mail});
}

void peer_table::send_notice(peer_state& peer, message_kind kind, std::uint64_t target,
                             std::uint64_t label) {
  transmit(peer, make_actor_message(kind, peer.id, target, label));
}

void peer_table::report_end(peer_state& peer, std::uint64_t number, const caf::error& reason) {
  auto mail = make_actor_message(message_kind::ended, peer.id, number);
  try {
    mail->element = seam::make_element(caf::make_message(reason));
    pack_into(*mail, known_.system, mail->element->content());
  } catch (const error& failure) {
    return report_end(peer, number, to_caf_error({errc::undecodable, failure.what()}));
  }
  mail->cost = 0;
  transmit(peer, std::move(mail));
}

/// Returns the actor message's cost if that was its last part, and then frees it.
std::uint64_t peer_table::free_if_moved(actor_message& mail) {
  if (--mail.moving != 0)
    return 0;
  --moving_;
  const message_ptr owned{&mail};
  return owned->cost;
}

bool peer_table::has_room(peer_state& peer, const broker_operation& waiter) const {
  const std::uint64_t promised = known_.settings.actor_queue / 8;
  const auto* const recipient = peer.imports.find(proxy::of(waiter.receiver).to.number);
  return peer.queued + promised <= known_.settings.actor_queue &&
         (recipient == nullptr || recipient->window.held_cost() <= promised);
}

void peer_table::unqueue(peer_state& peer, std::uint64_t cost) {
  cost = std::min(cost, peer.queued);
  peer.queued -= cost;
  traffic.bytes_queued -= cost;
  if (peer.awaiting_room.empty()) [[likely]]
    return;
  for (broker_operation* const op : std::exchange(peer.awaiting_room, {}))
    has_room(peer, *op) ? finish(known_, *op) : peer.awaiting_room.push_back(op);
}

void peer_table::note_sent(outgoing_message* first) {
  peer_state* const peer = find_peer(static_cast<actor_message*>(first)->to);
  std::uint64_t cost = 0;
  for (outgoing_message* next = first; next != nullptr;)
    cost += free_if_moved(*static_cast<actor_message*>(std::exchange(next, next->next)));
  if (peer != nullptr)
    unqueue(*peer, cost);
}

void peer_table::note_moved(actor_message& mail) {
  peer_state* const peer = find_peer(mail.to);
  if (const std::uint64_t cost = free_if_moved(mail); peer != nullptr)
    unqueue(*peer, cost);
}

void peer_table::add_link(const route& to, reassembler* its) {
  links_[to.id] = {&to, its};
  peer_state* const peer = find_peer(to.id);
  if (peer == nullptr || peer->lost)
    return;
  peer->to = &to;
  peer->reassembler = its;
  for (actor_message* const mail : std::exchange(peer->outbox, {}))
    hand_to_track(*peer, mail);
}

reassembler* peer_table::reassembler_of(peer_id id) const {
  const auto link = links_.find(id);
  return link != links_.end() ? link->second.reassembler : nullptr;
}

void peer_table::erase(peer_state& peer) {
  traffic.bytes_queued -= peer.queued;
  recent_ = nullptr;
  const auto gone = peers_.extract(peer.id);
  for (actor_message* const mail : gone.mapped().outbox) {
    mail->moving = 1;
    free_if_moved(*mail);
  }
}

} // namespace troupe::actors
