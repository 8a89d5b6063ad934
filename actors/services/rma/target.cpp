#include "actors/services/rma/target.hpp"

#include "actors/runtime/packets.hpp"
#include "actors/services/rma/operation.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/staging.hpp"

namespace troupe::actors {

using protocols::rma_kind;

void rma_target::on(add_handler handler) {
  numbers_.emplace(handler.entry->key, handlers_.size());
  handlers_.push_back(std::move(handler.entry));
}

void rma_target::on(brief_arrived message) {
  rma_source& from = source_of(message.link);
  const std::size_t bytes = message.payload.size();
  if (!from.queue.is_idle() ||
      !hand_over(from, message.handler, {nullptr, {0, message.tag, bytes}, message.payload}))
      [[unlikely]]
    store(from, {rma_kind::active, message.handler, message.tag}, message.payload);
}

void rma_target::on(rma_arrived message) {
  rma_source& from = source_of(message.link);
  const protocols::rma_header what =
      *protocols::take_rma_header(message.words.first, message.words.second, message.body);
  // A `give_back` passes the one-sided operations that wait, so that a full queue does not hold up
  // a release.
  if (what.kind == rma_kind::give_back) {
    count(from, 0);
    regions_.give_back(from.link, what.region);
    regions_.take_back_unneeded(from);
  } else if (!from.queue.is_idle() || !run(from, what, message.body, {})) {
    store(from, what, message.body);
  }
}

void rma_target::store(rma_source& from, const protocols::rma_header& what,
                       std::span<const std::byte> held) const {
  // The last message may overdraw the window, and so may a signal for each access that has started.
  constexpr std::uint64_t overdraft =
      max_active_bytes + 2 * protocols::max_unanswered * protocols::max_packet_bytes;
  if (from.queue.cost() > 4 * refund_at_ + overdraft)
    return from.break_link("one-sided operations came past the window");
  from.queue.add(what, detail::copy_of(held));
}

void rma_target::advance(link_id link) {
  rma_source& from = source_of(link);
  from.queue.run_each([&](const protocols::rma_header& what, const buffer& held) {
    return run(from, what, held, held);
  });
  regions_.take_back_unneeded(from);
  if (from.rail != nullptr || !from.queue.is_idle())
    return;
  regions_.forget(link);
  sources_[protocols::index_of(link)].reset();
}

bool rma_target::run(rma_source& from, const protocols::rma_header& what,
                     std::span<const std::byte> held, const buffer& kept) {
  switch (what.kind) {
  case rma_kind::active:
    return hand_over(from, what.handler, {nullptr, {0, what.tag, held.size()}, held, 0, kept});
  case rma_kind::signal:
    return from.payload_failure ||
           hand_over(from, what.handler, {nullptr, {0, what.tag, what.bytes}, {}});
  case rma_kind::rpc:
    return hand_over(from, what.handler, {nullptr, {0, what.tag, what.bytes}, held, what.id, kept});
  case rma_kind::long_active:
    fetch_message(from, what);
    return true;
  case rma_kind::resolve:
    resolve(from, what.id);
    break;
  case rma_kind::open:
    regions_.open(from, what.region);
    break;
  case rma_kind::flush:
    from.answer({.kind = rma_kind::result,
                 .id = what.id,
                 .operand = static_cast<std::uint64_t>(from.payload_failure.value_or(errc{}))});
    break;
  default:
    if (auto into = regions_.access(from, what, held))
      receive(from, what, std::move(*into));
  }
  count(from, held.size());
  return true;
}

bool rma_target::hand_over(rma_source& from, std::uint32_t number, detail::arrived_call call) {
  if (number >= handlers_.size() || (call.body != 0) != bool{handlers_[number]->on_call})
      [[unlikely]] {
    from.break_link("a message came for a handler that it had not asked for");
    return true;
  }
  call.to = handlers_[number].get();
  call.about.source = call.to->group->members.rank_of(from.id);
  const std::size_t bytes = call.data.size();
  if (call.to->admit && !call.to->admit(bytes) && !closed_) [[unlikely]]
    return false;
  if (call.to->target == nullptr && known_.progress.lends()) [[likely]]
    calls_.add(std::move(call));
  else if (!hand_over_copy(std::move(call)))
    return false;
  count(from, bytes);
  return true;
}

bool rma_target::hand_over_copy(detail::arrived_call call) {
  if (call.kept.empty())
    call.data = call.kept = detail::copy_of(call.data, call.to->free_list);
  if (call.to->target == nullptr) {
    calls_.add(std::move(call));
    return true;
  }
  event happened;
  happened.result = call.about;
  happened.data = std::move(call.kept);
  return call.to->target->offer_message(happened, closed_ ? nullptr : &known_);
}

/// The refund waits for the handlers, so that a slow handler holds up its senders.
void rma_target::count(rma_source& from, std::uint64_t bytes) noexcept {
  from.owed += protocols::credit_cost(bytes);
  if (from.owed >= refund_at_) [[unlikely]]
    calls_.report_back();
}

void rma_target::on(calls_made /*calls*/) {
  for (const std::unique_ptr<rma_source>& from : sources_)
    if (from != nullptr && from->owed >= refund_at_)
      from->answer({.kind = rma_kind::refund, .bytes = std::exchange(from->owed, 0)});
}

void rma_target::resolve(const rma_source& from, std::uint64_t key) {
  const auto found = numbers_.find(key);
  const bool known =
      found != numbers_.end() && handlers_[found->second]->group->members.contains(from.id);
  from.answer({.kind = rma_kind::resolved,
               .handler = known ? found->second : 0,
               .id = key,
               .operand = known ? 1U : 0U});
}

void rma_target::fetch_message(rma_source& from, const protocols::rma_header& what) {
  if (what.bytes > max_active_bytes)
    return from.break_link("an active message is past the limit");
  if (what.bytes > known_.settings.max_message_memory)
    return from.break_link("an active message is longer than its receiver's max_message_memory");
  try {
    buffer memory{what.bytes};
    const detail::placement into{memory.data(), memory.size()};
    receive(from, what, into, std::move(memory));
  } catch (const std::bad_alloc&) {
    from.break_link("there is no memory for an active message");
  }
}

/// No later one-sided operation of the peer's starts until the payload has landed.
void rma_target::receive(rma_source& from, const protocols::rma_header& what,
                         detail::placement into, buffer memory) {
  transfer& op = make_transfer(operation::type::receive, from.id, protocols::payload_context,
                               what.id, std::move(into))
                     .report_to(this);
  op.link = from.link;
  op.edit_extras().held = std::move(memory);
  from.queue.await_payload(what);
  tell(transport_.matcher, post_receive{&op});
}

void rma_target::on(transfer_done transfer) {
  operation& op = *transfer.op;
  rma_source& from = source_of(op.link);
  from.queue.resume();
  if (note_device_failure(op)) {
    from.payload_failure = errc::gpu_failed;
  } else if (op.failure() != nullptr || op.bytes != op.where.size) {
    // A sender whose GPU has failed knows that, and sends no signal.
    if (op.failure() == nullptr || op.failure()->code != errc::gpu_failed)
      from.payload_failure = errc::peer_lost;
  } else {
    from.queue.payload_landed(op.edit_extras().held);
  }
  release(op);
  advance(from.link);
}

void rma_target::on(memory_opened memory) {
  rma_source& from = source_of(memory.link);
  from.queue.resume();
  regions_.finish_opening(from, memory);
  advance(from.link);
}

void rma_target::on(cancel request) {
  regions_.withdraw(rma_of(*request.op).region);
  release(*request.op);
}

void rma_target::on(room_made /*queue*/) {
  for (const std::unique_ptr<rma_source>& from : sources_)
    if (from != nullptr)
      advance(from->link);
}

void rma_target::on(peer_up link) {
  const rail_route& rail = link.link->rails.front();
  protocols::entry_for(sources_, rail.to->link) =
      std::make_unique<rma_source>(rma_source{rail.to->link, rail.to->id, &rail, transport_});
}

/// What the peer sent before it went is still done.
void rma_target::on(const peer_down& link) {
  if (protocols::entry_for(sources_, link.link) == nullptr)
    return;
  rma_source& from = source_of(link.link);
  from.rail = nullptr;
  regions_.lose(link.link);
  advance(link.link);
}

void rma_target::on(drain_link link) {
  if (protocols::entry_for(sources_, link.to->link) == nullptr)
    return tell(link.to->peer, flushed{});
  regions_.leave(link.to->link);
}

void rma_target::on(drain /*request*/) {
  closed_ = true;
  on(room_made{});
  regions_.withdraw_all();
  transport_.report_drained();
}

} // namespace troupe::actors
