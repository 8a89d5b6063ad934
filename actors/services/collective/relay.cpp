#include "actors/services/collective/relay.hpp"

#include <fmt/format.h>

#include "collectives/task.hpp"
#include "protocols/copy.hpp"
#include "protocols/credit.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {
namespace {

using protocols::relay_order;

/// The relays' control message. A node that has long waited for its parent or a child sends a
/// query. The neighbour answers only if it has lost the root and has no part in the multicast.
struct relay_message {
  std::uint64_t id;
  std::optional<peer> root = {}; ///< In a question, and not in its answer.
};

auto fields(relay_message& it) {
  return std::tie(it.id, it.root);
}

transfer& make_failure(const partner& to, std::uint64_t tag, errc code, peer culprit) {
  const protocols::failure_notice notice{static_cast<std::uint64_t>(code),
                                         static_cast<std::uint64_t>(culprit)};
  return make_notice(to, protocols::item_kind::failure, protocols::relay_context, tag,
                     bytes_of(notice));
}

} // namespace

detail::placement segment_of(const detail::placement& whole, const relay_order& order,
                             std::uint32_t index) {
  const auto [in, offset, bytes] =
      collectives::partition{order.bytes, 1, static_cast<int>(order.segments)}.of(
          {}, static_cast<int>(index));
  return offset < whole.size ? detail::part_of(whole, offset, std::min(bytes, whole.size - offset))
                             : detail::placement{};
}

std::string multicast_operation::describe() const {
  return fmt::format("multicast of {} bytes ({})", where.size, describe_tag(*this));
}

void relay::on(start_operation multicast) {
  const std::size_t parts = multicast.op->extras().parts.size();
  if (parts == 0)
    return finish(known_, *multicast.op);
  unsent_.emplace(multicast.op, parts);
}

/// The parts of this node's own multicasts have their group, and the segments that pass have none.
void relay::on(transfer_done transfer) {
  if (transfer.op->group != nullptr)
    return note_part(*transfer.op);
  const transfer_ptr done{transfer.op};
  const std::uint64_t id = done->cookie;
  const auto index = static_cast<std::uint32_t>(done->tag - id);
  const fault* const why = done->failure();
  transits_.at(id).segments.erase({done->with, index});
  if (!done->is_receive())
    protocol_.sent(id, index, done->with);
  else if (why != nullptr && why->code != errc::truncated) // Then the caller's buffer is short.
    protocol_.land(id, index, why->code, why->culprit);
  else
    protocol_.land(id, index,
                   done->bytes < done->where.size ? std::optional{errc::truncated} : std::nullopt);
  perform_actions();
}

void relay::note_part(const transfer& part) {
  operation& whole = *std::bit_cast<operation*>(part.cookie);
  if (const fault* const why = part.failure()) {
    if (whole.failure() == nullptr)
      note_fault(whole, {why->code, why->cause, why->rank.value_or(part.rank)});
    if (part.context == protocols::relay_context)
      transport_.start(make_failure(peer_of(part), part.tag, why->code, known_.self));
  }
  if (--unsent_.at(&whole) != 0)
    return;
  unsent_.erase(&whole);
  whole.edit_extras().parts.clear();
  finish(known_, whole);
}

void relay::on(const report_waits& request) {
  for (const auto& [multicast, parts] : unsent_)
    request.report->add(*multicast);
  for (const auto& [id, through] : transits_)
    if (through.receive != nullptr)
      request.report->add(*through.receive);
}

/// The orders must all leave, or a recipient would wait for a parent that knows nothing.
void relay::on(cancel request) {
  if (unsent_.contains(request.op))
    for (const auto& part : request.op->extras().parts)
      if (part->is_tagged_send())
        transport_.cancel(*part, request.why);
  release(*request.op);
}

void relay::on(const group_revoked& group) {
  // `unsent_` is ordered by address, which differs from run to run.
  std::multimap<std::uint64_t, operation_ref> by_tag;
  for (const auto& [op, parts] : unsent_)
    if (op->context == group.group)
      by_tag.emplace(op->tag, retain(*op));
  for (const auto& each : by_tag)
    on(cancel{each.second, group.terms.code()});
}

void relay::on(offer_arrived order) {
  const auto given = protocols::read_body<relay_order>(order.body);
  if (!protocols::is_whole<relay_order>(order.body) || !given.is_possible())
    return transport_.break_link(order.from->id, "a multicast's order is malformed");
  if (protocol_.size() >= protocols::max_pending_sends)
    return transport_.break_link(order.from->id, "too many multicasts were announced");
  if (std::ranges::count(std::span{given.peers}.subspan(1, given.children), given.peers[0]) != 0)
    return transport_.break_link(order.from->id, "a multicast's order has a cycle");
  protocol_.order(order.from->id, given);
  perform_actions();
}

void relay::on(claim_offer claim) {
  const std::uint64_t id = claim.op->extras().announced.id;
  if (!protocol_.claim(id))
    return fail(known_, *claim.op, node_closed());
  transits_[id].receive = claim.op;
  claim.op->edit_extras().is_relayed = true;
  // Stricter than `may_expose`, which counts on a silent peer being lost before a distant deadline.
  // A parent whose relay is full stays alive, so any deadline may have to end this receive.
  claim.op->edit_extras().is_exposed =
      claim.op->extras().due == operation::time_point::max() || detail::is_on_gpu(claim.op->where);
  perform_actions();
}

void relay::on(const peer_down& peer) {
  protocol_.lose(peer.id, peer.why->how == protocols::loss::kind::left);
  perform_actions();
}

void relay::on(timeout /*watchdog*/) {
  has_watchdog_ = false;
  if (protocol_.tick())
    keep_watch();
  perform_actions();
}

void relay::on(control_arrived message) {
  const auto heard = transport_.read<relay_message>(message, "a multicast");
  if (heard && heard->root)
    protocol_.hear_query(message.from->id, heard->id, *heard->root);
  else if (heard)
    protocol_.hear_denial(message.from->id, heard->id);
  perform_actions();
}

void relay::on(drain /*request*/) {
  protocol_.close();
  perform_actions();
}

void relay::perform_actions() {
  for (auto actions = protocol_.take_actions(); !actions.empty();
       actions = protocol_.take_actions())
    for (const action& each : actions)
      perform(each);
}

void relay::perform(const action& next) {
  switch (next.what) {
  case action::kind::prepare:
    return prepare(next.id);
  case action::kind::receive:
  case action::kind::send:
    return move_segment(next);
  case action::kind::cancel_receive:
  case action::kind::cancel_send:
    // A failure notice waits for no match, and must arrive, so only data is cancelled.
    if (transfer* const segment = transits_.at(next.id).segments.at({next.with, next.segment});
        segment->framed == operation::framing::message)
      transport_.cancel(*segment);
    return;
  case action::kind::deliver:
    return deliver(next);
  case action::kind::forget:
    return void(transits_.erase(next.id));
  case action::kind::query:
    return transport_.send(next.with, relay_message{next.id, protocol_.root_of(next.id)});
  case action::kind::deny:
    return transport_.send(next.with, relay_message{next.id});
  case action::kind::watch:
    return transport_.watch(next.with);
  case action::kind::closed:
    return transport_.report_drained();
  }
}

/// A leaf receives straight into the application's buffer, unless a deadline may take that back.
void relay::prepare(std::uint64_t id) {
  const relay_order& order = protocol_.order_of(id);
  transit& through = transits_[id];
  keep_watch();
  if (order.children != 0 && order.bytes > known_.settings.max_message_memory)
    return protocol_.begin(id, {{errc::limit_exceeded, known_.self}});
  try {
    if (order.children != 0)
      through.payload = buffer{order.bytes};
    else if (const operation* const op = through.receive; op != nullptr && !op->extras().is_exposed)
      through.payload = buffer{std::min(order.bytes, op->where.size)};
  } catch (const std::exception&) {
    return protocol_.begin(id, {{errc::out_of_memory, known_.self}});
  }
  protocol_.begin(id, std::nullopt);
}

void relay::move_segment(const action& next) {
  const relay_order& order = protocol_.order_of(next.id);
  transit& through = transits_.at(next.id);
  const detail::placement whole = order.children != 0 || !through.payload.empty()
                                      ? detail::placement_of(layout{through.payload})
                                      : through.receive->where;
  const std::uint64_t tag = next.id + next.segment;
  transfer& segment =
      next.why
          ? make_failure(next.with, tag, next.why->code, next.why->culprit)
          : make_transfer(
                next.what == action::kind::send ? operation::type::send : operation::type::receive,
                next.with, protocols::relay_context, tag, segment_of(whole, order, next.segment));
  through.segments[{next.with, next.segment}] = &segment;
  transport_.start(segment.report_to(this, next.id));
}

/// A receive without a group only discards the payload, so a failure is not reported to it.
void relay::deliver(const action& next) {
  transit& through = transits_.at(next.id);
  operation& op = *std::exchange(through.receive, nullptr);
  if (next.why && op.group != nullptr) {
    const protocols::membership& members = op.group->members;
    const int rank =
        members.contains(next.why->culprit) ? members.rank_of(next.why->culprit) : op.rank;
    return fail(known_, op,
                {next.why->code, protocols::failure_at_relay(next.why->code, rank), rank});
  }
  if (!through.payload.empty() && !next.why)
    protocols::unpack({through.payload.data(), std::min(through.payload.size(), op.where.size)},
                      op.where);
  finish(known_, op);
}

void relay::keep_watch() {
  if (!std::exchange(has_watchdog_, true))
    known_.progress.clocks().set(timers::clock::now() + std::chrono::milliseconds{50}, this);
}
} // namespace troupe::actors
