#include "actors/remote/courier.hpp"

#include "actors/completion.hpp"
#include "actors/matcher.hpp"
#include "actors/operation_pool.hpp"
#include "actors/peer_actor.hpp"
#include "actors/remote/postmaster.hpp"
#include "actors/small_track.hpp"

namespace troupe::actors {

using protocols::attachment_kind;

class courier::outgoing_holder final : public detail::holder {
public:
  explicit outgoing_holder(letter* of) noexcept : mail{of} {}

  letter* mail;
};

/// A vector or a string would be filled with zeros on the word of an announcement alone.
class courier::incoming_holder final : public detail::holder {
public:
  incoming_holder(incoming& of, seam::attachment& slot, block_cache& blocks) noexcept
      : letter{of}, slot_{slot}, blocks_{blocks} {}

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

  incoming& letter;

private:
  seam::attachment& slot_;
  block_cache& blocks_;
};

courier::courier(caf::actor_config& config, const directory& known, const route* to,
                 std::shared_ptr<block_cache> blocks)
    : lane_actor{config, known}, to_{*to}, blocks_{std::move(blocks)},
      peer_{std::make_shared<const detail::group_state>(
          detail::group_state{nullptr, {to->id, 1}, 0, protocols::attachment_context})} {}

operation& courier::start(operation::type kind, std::unique_ptr<detail::holder> owner) {
  operation& op = make_operation(peer_, {kind, 0, any_tag});
  op.link = to_.link;
  op.priority = 0;
  op.add(follow_up::courier);
  op.elaborate().owner = std::move(owner);
  op.more.carrier = this;
  return op;
}

void courier::on(send_attachments send) {
  for (const auto& each : send.mail->packed.attachments) {
    operation& op = start(operation::type::send, std::make_unique<outgoing_holder>(send.mail));
    op.tag = static_cast<std::uint64_t>(each.kind);
    op.mask = protocols::whole_tag;
    op.where = {const_cast<std::byte*>(each.bytes.data()), each.bytes.size()};
    op.bytes = each.bytes.size();
    tell(to_.small, post_send{&op});
  }
}

void courier::on(letter_part part) {
  if (part.last && part.attachments == 0 && partial_.empty() && inbox_.empty() && !spoilt_)
      [[likely]]
    return tell(known_.post, letter_arrived{&to_, part.label, part.bytes});
  assemble(part);
}

void courier::assemble(const letter_part& part) {
  if (spoilt_)
    return;
  // The table of handles comes on top of the limit.
  if (partial_.size() > 2 * known_.settings.max_message_memory ||
      part.attachments > protocols::max_attachments) {
    spoilt_ = true;
    return tell(
        to_.peer,
        link_broken{
            "an actor's message is past its receiver's max_message_memory, or has too many parts"});
  }
  partial_.insert(partial_.end(), part.bytes.begin(), part.bytes.end());
  if (!part.last)
    return;
  incoming& next = inbox_.emplace_back(incoming{
      {part.label, std::exchange(partial_, {}), std::vector<seam::attachment>(part.attachments)},
      part.attachments});
  for (seam::attachment& slot : next.whole.attachments) {
    operation& op = start(operation::type::receive_new,
                          std::make_unique<incoming_holder>(next, slot, *blocks_));
    op.more.max_bytes = known_.settings.max_message_memory;
    tell(known_.matching, post_receive{&op});
  }
  pass_on();
}

void courier::on(transfer_done transfer) {
  operation& op = *transfer.op;
  if (op.kind == operation::type::send) {
    tell(known_.post, letter_moved{static_cast<outgoing_holder&>(*op.more.owner).mail});
    return release(op);
  }
  auto& holder = static_cast<incoming_holder&>(*op.more.owner);
  incoming& letter = holder.letter;
  --letter.missing;
  try {
    if (op.failure() == nullptr)
      holder.convert(op.tag);
  } catch (const std::bad_alloc&) {
    note_fault(op, {errc::out_of_memory, "there is no memory for it"});
  }
  if (const fault* const why = op.failure()) {
    letter.spoilt = true;
    if (why->code == errc::out_of_memory)
      tell(to_.peer, link_broken{"an actor's message cannot be taken: " + why->cause});
    else if (why->code == errc::limit_exceeded)
      tell(to_.peer,
           link_broken{"an actor's message is longer than its receiver's max_message_memory"});
  }
  release(op);
  pass_on();
}

void courier::pass_on() {
  for (; !inbox_.empty() && inbox_.front().missing == 0; inbox_.pop_front()) {
    spoilt_ = spoilt_ || inbox_.front().spoilt;
    if (!spoilt_)
      tell(known_.post, parcel_arrived{&to_, new parcel{std::move(inbox_.front().whole)}});
  }
  if (inbox_.empty() && lost_ != nullptr)
    tell(known_.post, peer_closed{to_.id, lost_});
}

void courier::on(find_route /*request*/) {
  tell(known_.post, route_found{&to_});
  pass_on();
}

void courier::on(link_down link) {
  lost_ = std::move(link.why);
  pass_on();
}

} // namespace troupe::actors
