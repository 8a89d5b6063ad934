#include "actors/services/remote/reassembler.hpp"

#include "actors/services/remote/actor_broker.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/small_track.hpp"

namespace troupe::actors {

using protocols::attachment_kind;

/// Receives an attachment into a buffer. A vector or a string would touch all its pages as soon as
/// an RTS claimed that size, before any data had come.
class reassembler::incoming_holder final : public detail::holder {
public:
  incoming_holder(incoming& of, seam::attachment& slot, drivers::block_cache& blocks) noexcept
      : message{of}, slot_{slot}, blocks_{blocks} {}

  std::byte* resize(std::uint64_t bytes) override {
    return slot_.emplace<buffer>(blocks_.make(bytes)).data();
  }

  /// Makes the container that the message's tag asks for, once the bytes have come.
  void convert(std::uint64_t tag) {
    const buffer landed = std::get<buffer>(slot_);
    const auto* const first = reinterpret_cast<const detail::caf_byte*>(landed.data());
    if (static_cast<attachment_kind>(tag) == attachment_kind::bytes)
      slot_.emplace<seam::byte_vector>(first, first + landed.size());
    else if (static_cast<attachment_kind>(tag) == attachment_kind::text)
      slot_.emplace<std::string>(reinterpret_cast<const char*>(first), landed.size());
  }

  incoming& message;

private:
  seam::attachment& slot_;
  drivers::block_cache& blocks_;
};

transfer& reassembler::make_attachment(operation::type kind, tag_pattern tag,
                                       detail::placement memory) const {
  transfer& op = make_transfer(kind, to_.id, protocols::attachment_context, tag, std::move(memory));
  op.link = to_.link;
  return op;
}

void reassembler::on(send_attachments send) {
  for (const auto& each : send.mail->packed.attachments) {
    transfer& op = make_attachment(operation::type::send, static_cast<std::uint64_t>(each.kind),
                                   {const_cast<std::byte*>(each.bytes.data()), each.bytes.size()});
    tell(to_.small, post_send{&op.report_to(this, std::bit_cast<std::uint64_t>(send.mail))});
  }
}

void reassembler::on(control_arrived message) {
  const auto [attachments, label] = message.words;
  if (has_gap_)
    return;
  if (attachments > protocols::max_attachments) {
    has_gap_ = true;
    return tell(to_.peer, link_broken{"an actor's message has too many parts"});
  }
  incoming& next = inbox_.emplace_back(incoming{{label,
                                                 {message.body.begin(), message.body.end()},
                                                 std::vector<seam::attachment>(attachments)},
                                                attachments});
  for (seam::attachment& slot : next.whole.attachments) {
    transfer& op = make_attachment(operation::type::receive_new, any_tag).report_to(this);
    op.edit_extras().container = std::make_unique<incoming_holder>(next, slot, *blocks_);
    op.edit_extras().max_bytes = known_.settings.max_message_memory;
    tell(to_.matcher, post_receive{&op});
  }
  pass_on();
}

void reassembler::on(transfer_done transfer) {
  operation& op = *transfer.op;
  if (op.kind == operation::type::send) {
    tell(broker_, message_moved{std::bit_cast<actor_message*>(transfer.op->cookie)});
    return release(op);
  }
  auto& holder = static_cast<incoming_holder&>(*op.extras().container);
  incoming& message = holder.message;
  --message.missing;
  try {
    if (op.failure() == nullptr)
      holder.convert(op.tag);
  } catch (const std::bad_alloc&) {
    note_fault(op, {errc::out_of_memory, "there is no memory for it"});
  }
  if (const fault* const why = op.failure()) {
    message.is_lost = true;
    if (why->code == errc::out_of_memory)
      tell(to_.peer, link_broken{"an actor's message cannot be taken: " + why->cause});
    else if (why->code == errc::limit_exceeded)
      tell(to_.peer,
           link_broken{"an actor's message is longer than its receiver's max_message_memory"});
  }
  release(op);
  pass_on();
}

void reassembler::pass_on() {
  for (; !inbox_.empty() && inbox_.front().missing == 0; inbox_.pop_front()) {
    has_gap_ = has_gap_ || inbox_.front().is_lost;
    if (!has_gap_)
      tell(broker_, message_assembled{to_.id, new whole_message{std::move(inbox_.front().whole)}});
  }
  if (inbox_.empty() && lost_ != nullptr)
    tell(broker_, messages_ended{to_.id, lost_});
}

void reassembler::on(peer_down peer) {
  lost_ = std::move(peer.why);
  pass_on();
}

} // namespace troupe::actors
