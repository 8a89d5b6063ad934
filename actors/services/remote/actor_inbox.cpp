#include "actors/services/remote/actor_inbox.hpp"

#include <fmt/format.h>

#include "actors/runtime/blocking.hpp"
#include "actors/services/remote/actor_broker.hpp"
#include "drivers/control/control_plane.hpp"
#include "protocols/byte_stream.hpp"

namespace troupe::actors {
namespace {

/// Adds up what one actor has read of one peer's messages. Any thread may call it.
class read_counter final : public seam::receipt::counter {
public:
  read_counter(thread_safe_address<actor_broker> owner, mail_read about) noexcept
      : owner_{std::move(owner)}, about_{about} {}

  void add(std::uint64_t cost) noexcept override {
    if (unreported_.fetch_add(cost, std::memory_order_relaxed) + cost < protocols::read_step)
      return;
    owner_.post(mail_read{about_.id, about_.number, unreported_.exchange(0)});
  }

private:
  thread_safe_address<actor_broker> owner_;
  mail_read about_;
  std::atomic<std::uint64_t> unreported_ = 0;
};

} // namespace

using protocols::message_kind;
using protocols::message_view;
using protocols::peer_id;

void actor_inbox::open(peer_id from, std::uint64_t label, std::span<const std::byte> bytes,
                       std::span<seam::attachment> attachments) {
  const users_code inside;
  peer_state& peer = peers_.find_or_add(from);
  message_view mail;
  if (!protocols::read_actor_message(bytes, mail) ||
      (!peer.node && mail.header.kind != message_kind::hello)) [[unlikely]]
    return transport_.break_link(peer.id, "an actor's message is malformed");
  for (const protocols::listed_handle& handle : mail.handles)
    mentioned_.push_back(proxies_.receive_handle(peer, handle));
  if (mail.header.kind == message_kind::message) [[likely]]
    open_message(peer, caf::message_id{label}, mail, attachments);
  else if (mail.header.kind == message_kind::name_message)
    open_name_message(peer, label, mail, attachments);
  else
    open_control(peer, label, mail);
  for (const caf::strong_actor_ptr& actor : mentioned_)
    if (handles_.is_own(actor))
      handles_.tidy_registry(actor->id());
  mentioned_.clear();
}

caf::strong_actor_ptr actor_inbox::sender_of(peer_state& peer, const message_view& mail) {
  if (mail.header.form != protocols::sender_form::own)
    return mail.header.form == protocols::sender_form::listed ? mentioned_.front() : nullptr;
  const std::uint64_t id = mail.header.sender;
  peer_state::import_entry& sender =
      proxies_.import_actor(peer, peer.node, id, {peer.id, id, peer.id});
  ++sender.pins;
  return sender.proxy;
}

caf::mailbox_element_ptr actor_inbox::unpack(std::span<const std::byte> content,
                                             std::span<seam::attachment>& attachments,
                                             seam::receipt on_read) {
  std::size_t next = 0;
  const auto find = [&](const caf::node_id& node, caf::actor_id id) {
    // The table is in the order of the content, so the search goes on from the last find.
    for (std::size_t tried = 0; tried < mentioned_.size(); ++tried)
      if (const auto& each = mentioned_[next++ % mentioned_.size()];
          each != nullptr && each->id() == id && each->node() == node)
        return each;
    caf::strong_actor_ptr ended = proxies_.make_proxy(node, id, {});
    proxy::of(ended).end(caf::make_error(caf::exit_reason::unknown), nullptr);
    return ended;
  };
  return unpacker_.unpack(content, attachments, find, std::move(on_read));
}

void actor_inbox::open_message(peer_state& peer, caf::message_id id, const message_view& mail,
                               std::span<seam::attachment> attachments) {
  seam::context* const host = known_.users.scheduling();
  std::uint64_t bytes = mail.content.size();
  for (const seam::attachment& each : attachments)
    bytes += std::visit([](const auto& run) { return run.size(); }, each);
  ++peers_.traffic.messages_received;
  peers_.traffic.bytes_received += bytes;

  caf::strong_actor_ptr sender = sender_of(peer, mail);
  peer_state::export_entry* const exported = peer.exports.find(mail.header.target);
  const caf::strong_actor_ptr unpinned =
      exported != nullptr && exported->kept == nullptr ? exported->watch.actor() : nullptr;
  const caf::strong_actor_ptr& recipient =
      exported != nullptr && exported->kept != nullptr ? exported->kept : unpinned;
  if (recipient == nullptr) [[unlikely]] {
    if (id.is_request())
      send_error(sender, id, caf::make_error(caf::sec::request_receiver_down), host);
    return;
  }
  if (id.is_response())
    requests_.forget(recipient, id);
  else if (id.is_request() && !requests_.open().empty())
    requests_.forget(sender, id); // The request was delegated back, and is answered here.
  if (exported->counter == nullptr) [[unlikely]]
    exported->counter = std::make_shared<read_counter>(known_.share(owner_),
                                                       mail_read{peer.id, mail.header.target, 0});
  seam::receipt on_read{id.is_response() ? nullptr : exported->counter,
                        protocols::message_cost(bytes)};

  const auto refuse = [&](errc code, const std::string& why) {
    const fault whole{code, fmt::format("{} cannot take a message from {}: {}",
                                        peers_.name_of(known_.self), peers_.name_of(peer.id), why)};
    if (id.is_response())
      seam::enqueue(*recipient->get(), id, caf::make_message(to_caf_error(whole)), host);
    else if (sender != nullptr)
      send_error(sender, id, to_caf_error(whole), host);
    else
      outbox_.warn_once(whole);
  };
  if (requests_.is_draining() && id.is_request()) [[unlikely]]
    return refuse(errc::closed, "it is shutting down");
  if (id.is_request() && !known_.serves()) [[unlikely]]
    return send_error(sender, id, to_caf_error(outside_majority(known_.self)), host);
  caf::mailbox_element_ptr element;
  try {
    element = unpack(mail.content, attachments, std::move(on_read));
  } catch (const std::exception& failure) {
    return refuse(errc::undecodable, failure.what());
  }
  if (id.is_request() && known_.is_member && sender != nullptr && !handles_.is_own(sender))
    requests_.owe(sender, id, proxy::of(sender).to.through);
  element->mid = id;
  element->sender = std::move(sender);
  recipient->get()->enqueue(std::move(element), host);
  if (id.is_response())
    known_.users.note_response();
}

void actor_inbox::open_name_message(peer_state& peer, std::uint64_t label, const message_view& mail,
                                    std::span<seam::attachment> attachments) {
  name_message content{static_cast<name_message_kind>(mail.header.target), label};
  const bool needs_full_key =
      content.kind == name_message_kind::join || content.kind == name_message_kind::claim ||
      content.kind == name_message_kind::spawn || content.kind == name_message_kind::declare_dead;
  if (needs_full_key && known_.control.is_restricted(peer.id)) {
    content.failure = errc::not_permitted;
    content.text = "a key for clients only lets its holder look up and message actors";
    return name_service.send(name_message_arrived{peer.id, std::move(content), peers_.traffic});
  }
  peer.in_cluster = peer.in_cluster || content.kind == name_message_kind::join;
  try {
    std::span<const std::byte> rest = mail.content;
    const auto element = unpack(protocols::take_bytes(rest, mail.header.sender), attachments);
    const seam::content& parts = element->content();
    if (!parts.match_elements<std::string, std::uint8_t, caf::strong_actor_ptr,
                              std::set<std::string>>())
      return transport_.break_link(peer.id, "a message of the name service is malformed");
    content.text = parts.get_as<std::string>(0);
    if (const auto code = parts.get_as<std::uint8_t>(1))
      content.failure = errc{code};
    content.actor = parts.get_as<caf::strong_actor_ptr>(2);
    content.interface = parts.get_as<std::set<std::string>>(3);
    content.arguments = seam::content_of(*unpack(rest, attachments));
  } catch (const std::exception& failure) {
    content.failure = errc::undecodable;
    content.text =
        fmt::format("{} cannot take it: {}", peers_.name_of(known_.self), failure.what());
  }
  name_service.send(name_message_arrived{peer.id, std::move(content), peers_.traffic});
}

void actor_inbox::open_control(peer_state& peer, std::uint64_t label, const message_view& mail) {
  const std::uint64_t target = mail.header.target;
  switch (mail.header.kind) {
  case message_kind::hello:
    if (target != seam::major_version)
      return transport_.break_link(peer.id, fmt::format("one end has CAF {}, and the other CAF {}",
                                                        target, seam::major_version));
    peer.node = seam::load_node(mail.content);
    return;
  case message_kind::link:
  case message_kind::unlink: {
    const peer_state::export_entry* const exported = peer.exports.find(target);
    const auto local = exported != nullptr ? exported->watch.actor() : nullptr;
    const caf::strong_actor_ptr sender = sender_of(peer, mail);
    if (proxy* const remote = local != nullptr ? proxy::of(sender, known_) : nullptr)
      mail.header.kind == message_kind::link ? remote->accept_link(local)
                                             : remote->unlink_from(local);
    return;
  }
  case message_kind::ended: {
    caf::error reason = caf::make_error(caf::exit_reason::unknown);
    try {
      std::span<seam::attachment> none;
      if (const auto element = unpack(mail.content, none);
          element->content().match_elements<caf::error>())
        reason = element->content().get_as<caf::error>(0);
    } catch (const std::exception& failure) {
      reason = to_caf_error(
          {errc::undecodable, fmt::format("its exit reason cannot be read: {}", failure.what())});
    }
    return proxies_.end_proxy(peer, target, reason, nullptr);
  }
  case message_kind::release:
  case message_kind::forget:
    return handles_.unpin(peer, target, label, mail.header.kind == message_kind::forget);
  case message_kind::read:
    if (peer_state::import_entry* const imported = peer.imports.find(target)) {
      imported->window.note_read(label);
      outbox_.send_held(peer, *imported, known_.settings.actor_window);
    }
    return;
  case message_kind::passed:
    return requests_.on_passed(peer, target, caf::message_id{label}, peer_id{mail.header.sender});
  case message_kind::adopt:
    return proxies_.on_adopt(peer, target);
  case message_kind::adopted:
    return proxies_.on_adopted(peer, target, label);
  case message_kind::message:
  case message_kind::name_message:
    return;
  }
}

} // namespace troupe::actors
