#include "actors/services/collective/relay.hpp"

#include <fmt/format.h>

#include "collectives/task.hpp"
#include "protocols/credit.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {
namespace {

using protocols::relay_order;

/// What a payload counts against `relay_memory`, with its record.
std::uint64_t weight_of(const relay_order& order) {
  return order.children == 0 ? 0 : std::max<std::uint64_t>(order.bytes, 4096);
}

/// The first word of a control message. The second is the multicast's id.
enum class relay_word : std::uint8_t {
  query,  ///< A parent or a child has long been waiting for the other. The body is the root.
  denial, ///< That other has lost the root, and has no part in the multicast now.
};

transfer& make_failure(const partner& to, std::uint64_t tag, errc code, peer culprit) {
  const protocols::failure_notice notice{static_cast<std::uint64_t>(code),
                                         static_cast<std::uint64_t>(culprit)};
  return make_notice(to, protocols::item_kind::failure, protocols::relay_context, tag,
                     bytes_of(notice));
}

std::string failure_at_relay(errc code, int rank) {
  if (code == errc::peer_lost)
    return fmt::format("rank {}, which was to pass it on, has gone", rank);
  if (code == errc::limit_exceeded)
    return fmt::format(
        "it is longer than the max_message_memory of rank {}, which was to pass it on", rank);
  return fmt::format("it failed on its way, at rank {}: {}", rank, make_error_code(code).message());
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
  const std::size_t parts = multicast.op->more().parts.size();
  if (parts == 0)
    return finish(known_, *multicast.op);
  unsent_.emplace(multicast.op, parts);
}

/// The parts of this node's own multicasts have their group, and the segments that pass have none.
void relay::on(transfer_done transfer) {
  transfer.op->group != nullptr ? note_part(*transfer.op) : note_segment(*transfer.op);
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
  whole.elaborate().parts.clear();
  finish(known_, whole);
}
/// The orders must all leave, or a recipient would wait for a parent that knows nothing.
void relay::on(cancel request) {
  if (unsent_.contains(request.op))
    for (const auto& part : request.op->more().parts)
      if (part->is_tagged_send())
        transport_.cancel(*part, request.why);
  release(*request.op);
}

void relay::on(const group_revoked& group) {
  // Their addresses, by which they are kept, differ from run to run.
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
  if (state_ == state::closed || passages_.contains(given.id))
    return;
  if (passages_.size() >= protocols::max_pending_sends)
    return transport_.break_link(order.from->id, "too many multicasts were announced");
  std::vector<peer> peers;
  for (const std::uint64_t each : std::span{given.peers}.first(1 + given.children))
    peers.push_back(peer{each});
  passages_.emplace(given.id, passage{given, order.from->id, std::move(peers)});
  if (given.children == 0)
    return;
  waiting_.push_back(given.id);
  start_waiting();
}

void relay::start_waiting() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const auto next = passages_.find(waiting_.front());
    if (next == passages_.end() || next->second.has_started)
      continue;
    if (held_ != 0 && held_ + weight_of(next->second.order) > known_.settings.relay_memory)
      return;
    start(next->second);
  }
}

void relay::on(claim_offer claim) {
  const auto found = passages_.find(claim.op->more().announced.id);
  if (found == passages_.end() || std::exchange(found->second.is_claimed, true))
    return fail(known_, *claim.op, node_closed());
  found->second.receive = claim.op;
  found->second.has_started ? settle(found->second) : start(found->second);
}

/// A leaf receives straight into the application's buffer.
void relay::start(passage& through) {
  const relay_order& order = through.order;
  through.has_started = true;
  keep_watch();
  held_ += weight_of(order);
  try {
    if (order.children != 0 && order.bytes > known_.settings.max_message_memory)
      through.failure = {errc::limit_exceeded, {}, {}, known_.self};
    else if (order.children != 0)
      through.payload = buffer{order.bytes};
  } catch (const std::exception&) {
    through.failure = {errc::out_of_memory, {}, {}, known_.self};
  }
  const detail::placement into =
      order.children != 0 ? detail::placement_of(layout{through.payload}) : through.receive->where;
  for (std::uint32_t index = 0; index < order.segments; ++index) {
    transfer& segment =
        make_transfer(operation::type::receive, through.hops.front(), protocols::relay_context,
                      order.id + index, segment_of(into, order, index));
    through.landing.insert(&segment);
    transport_.start(segment.report_to(this, order.id));
    if (through.failure && through.failure->code == errc::peer_lost)
      transport_.cancel(segment);
  }
}

/// A child that cannot be reached finds that out by itself.
void relay::note_segment(transfer& segment) {
  passage& through = passages_.at(segment.cookie);
  if (through.landing.erase(&segment) == 0) {
    through.leaving.erase(&segment);
  } else {
    if (const fault* const why = segment.failure();
        why != nullptr && why->code != errc::truncated && !through.failure)
      through.failure = {why->code == errc::closed ? errc::peer_lost : why->code,
                         {},
                         {},
                         why->culprit.value_or(through.hops.front())};
    else if (segment.bytes < segment.where.size && !through.failure)
      through.failure = {errc::truncated, {}, {}, through.hops.front()};
    pass_on(through, static_cast<std::uint32_t>(segment.tag - through.order.id));
  }
  release(segment);
  settle(through);
}

void relay::pass_on(passage& through, std::uint32_t index) {
  const std::uint64_t tag = through.order.id + index;
  const detail::placement segment =
      segment_of(detail::placement_of(layout{through.payload}), through.order, index);
  for (const peer child : std::span{through.hops}.subspan(1)) {
    transfer& send =
        through.failure
            ? make_failure(child, tag, through.failure->code, *through.failure->culprit)
            : make_transfer(operation::type::send, child, protocols::relay_context, tag, segment);
    through.leaving.insert(&send);
    transport_.start(send.report_to(this, through.order.id));
  }
}
void relay::settle(passage& through) {
  if (!through.landing.empty())
    return;
  if (through.receive != nullptr)
    deliver(through);
  if (!through.leaving.empty() || (!through.is_claimed && state_ == state::open))
    return;
  held_ -= weight_of(through.order);
  passages_.erase(std::uint64_t{through.order.id});
  start_waiting();
  report_if_closed();
}

void relay::deliver(passage& through) {
  operation& op = *std::exchange(through.receive, nullptr);
  if (const auto& why = through.failure; why && op.group != nullptr) {
    const protocols::membership& members = op.group->members;
    const int rank = members.contains(*why->culprit) ? members.rank_of(*why->culprit) : op.rank;
    return fail(known_, op, {why->code, failure_at_relay(why->code, rank), rank});
  }
  if (!through.payload.empty() && !through.failure)
    protocols::unpack({through.payload.data(), std::min(through.order.bytes, op.where.size)},
                      op.where);
  finish(known_, op);
}

/// A root that has died may not have told the parent.
void relay::on(const peer_down& peer) {
  lost_.insert(peer.id);
  if (peer.why->how == protocols::loss::kind::left)
    return;
  for (auto& [id, through] : passages_)
    if (through.root == peer.id && (!through.has_started || !through.landing.empty()))
      give_up(through);
}

void relay::give_up(passage& through) {
  through.failure = {errc::peer_lost, {}, {}, through.root};
  for (transfer* const segment : through.landing)
    transport_.cancel(*segment);
}

void relay::keep_watch() {
  if (!std::exchange(is_patrolling_, true))
    known_.pace.clocks().set(timers::clock::now() + std::chrono::milliseconds{50}, this);
}

/// A root whose link to just one recipient has broken may not have told the parent either.
void relay::on(timeout /*patrol*/) {
  constexpr std::uint32_t patrols_per_query = 20;
  is_patrolling_ = false;
  for (auto& [id, through] : passages_) {
    if (through.landing.empty() && through.leaving.empty())
      continue;
    keep_watch();
    if (++through.age % patrols_per_query == 0)
      query_neighbours(through);
  }
}

void relay::query_neighbours(const passage& through) {
  std::set<peer> awaited;
  if (!through.landing.empty() && through.hops.front() != through.root)
    awaited.insert(through.hops.front());
  for (const transfer* const send : through.leaving)
    awaited.insert(send->with);
  for (const peer each : awaited)
    transport_.send_control(each, {static_cast<std::uint64_t>(relay_word::query), through.order.id},
                            bytes_of(through.root));
}

void relay::on(control_arrived message) {
  if (message.words.first == static_cast<std::uint64_t>(relay_word::query))
    answer_query(message.from->id, message.words.second, protocols::read_body<peer>(message.body));
  else
    hear_denial(message.from->id, message.words.second);
}

/// While the root's link lasts, its order may yet come. The query will be repeated.
void relay::answer_query(peer from, std::uint64_t id, peer root) {
  if (!lost_.contains(root))
    transport_.watch(root);
  else if (!passages_.contains(id))
    transport_.send_control(from, {static_cast<std::uint64_t>(relay_word::denial), id});
}

/// One that has done its part has no passage either, but then every segment has matched.
void relay::hear_denial(peer from, std::uint64_t id) {
  const auto found = passages_.find(id);
  if (found == passages_.end())
    return;
  passage& through = found->second;
  const auto is_unmatched = [](const transfer* each) {
    return each->stage == operation::phase::waiting;
  };
  if (through.hops.front() == from && std::ranges::any_of(through.landing, is_unmatched))
    give_up(through);
  for (transfer* const send : through.leaving)
    if (send->is_tagged_send() && send->with == from)
      transport_.cancel(*send);
}
/// It goes on until its children have all that they were promised.
void relay::on(drain /*request*/) {
  state_ = state::closing;
  std::erase_if(passages_, [&](const auto& each) {
    const passage& through = each.second;
    const bool is_over = through.has_started && through.landing.empty() && through.leaving.empty();
    held_ -= is_over ? weight_of(through.order) : 0;
    return is_over;
  });
  start_waiting();
  report_if_closed();
}

void relay::report_if_closed() {
  const auto is_busy = [](const auto& each) { return each.second.has_started; };
  if (state_ != state::closing || std::ranges::any_of(passages_, is_busy))
    return;
  state_ = state::closed;
  passages_.clear();
  transport_.report_drained();
}

} // namespace troupe::actors
