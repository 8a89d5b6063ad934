#include "actors/collective/relay.hpp"

#include <fmt/format.h>

#include "actors/completion.hpp"
#include "actors/node_actor.hpp"
#include "actors/notice.hpp"
#include "actors/one_sided/errands.hpp"
#include "actors/progress.hpp"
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

operation& make_failure(const std::shared_ptr<const detail::group_state>& group, int rank,
                        std::uint64_t tag, errc code, protocols::peer_id culprit) {
  const protocols::failure_notice notice{static_cast<std::uint64_t>(code),
                                         static_cast<std::uint64_t>(culprit)};
  return make_notice(group, rank,
                     {protocols::item_kind::failure, sizeof notice, protocols::relay_context, tag},
                     &notice);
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

void relay::on(post_multicast multicast) {
  const std::size_t parts = multicast.op->more.collective->parts.size();
  if (parts == 0)
    return finish(known_, *multicast.op);
  unsent_.emplace(multicast.op, parts);
}

void relay::on(part_sent part) {
  operation& whole = *part.whole;
  if (const fault* const why = part.part->failure()) {
    if (whole.failure() == nullptr)
      note_fault(whole, {why->code, why->cause, why->rank.value_or(part.part->rank)});
    if (part.part->context == protocols::relay_context) {
      operation& instead =
          make_failure(whole.group, part.part->rank, part.part->tag, why->code, known_.self);
      instead.add(follow_up::release);
      instead.more.serves = true;
      tell(known_.node, post_send{&instead});
    }
  }
  if (--unsent_.at(&whole) != 0)
    return;
  unsent_.erase(&whole);
  whole.more.collective->parts.clear();
  finish(known_, whole);
}

/// The orders must all leave, or a recipient would wait for a parent that knows nothing.
void relay::on(cancel request) {
  if (unsent_.contains(request.op))
    for (const auto& part : request.op->more.collective->parts)
      if (part->kind == operation::type::send)
        tell(known_.node, cancel{retain(*part), request.why});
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

void relay::on(order_arrived order) {
  const auto given = protocols::read_body<relay_order>(order.body);
  if (!given.is_possible() || state_ == state::closed || passages_.contains(given.id))
    return;
  if (passages_.size() >= protocols::max_pending_sends)
    return tell(known_.node, peer_broken{order.from->id, "too many multicasts were announced"});
  std::vector<peer> peers;
  for (const std::uint64_t each : std::span{given.peers}.first(1 + given.children))
    peers.push_back(peer{each});
  const protocols::membership members{{},
                                      static_cast<int>(peers.size()),
                                      std::make_shared<const protocols::roll>(std::move(peers))};
  passages_.emplace(given.id, passage{given, order.from->id,
                                      std::make_shared<const detail::group_state>(
                                          detail::group_state{nullptr, members, 0, 0})});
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

void relay::on(claim_relayed claim) {
  const auto found = passages_.find(claim.op->more.announced.id);
  if (found == passages_.end() || std::exchange(found->second.is_claimed, true))
    return fail(known_, *claim.op, node_closed());
  found->second.receive = claim.op;
  found->second.has_started ? settle(found->second) : start(found->second);
}

/// A leaf receives straight into the application's buffer.
void relay::start(passage& through) {
  const relay_order& order = through.order;
  through.has_started = true;
  known_.pace.patrol_soon();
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
    operation& segment =
        make_operation(through.hops, {operation::type::receive, 0, order.id + index});
    segment.elaborate();
    segment.where = segment_of(into, order, index);
    through.landing.insert(&segment);
    post(through, segment);
    if (through.failure && through.failure->code == errc::peer_lost)
      tell(known_.node, cancel{retain(segment), errc::cancelled});
  }
}

void relay::post(passage& through, operation& transfer) {
  transfer.context = protocols::relay_context;
  transfer.priority = 0;
  transfer.add(follow_up::notify);
  transfer.elaborate().serves = true;
  transfer.more.notify = [this, id = through.order.id, &transfer] {
    tell(this, segment_moved{id, &transfer});
  };
  if (transfer.kind == operation::type::receive)
    tell(known_.node, post_receive{&transfer});
  else
    tell(known_.node, post_send{&transfer});
}

/// A child that cannot be reached finds that out by itself.
void relay::on(segment_moved segment) {
  passage& through = passages_.at(segment.id);
  if (through.landing.erase(segment.op) == 0) {
    through.leaving.erase(segment.op);
  } else {
    if (const fault* const why = segment.op->failure();
        why != nullptr && why->code != errc::truncated && !through.failure)
      through.failure = {why->code == errc::closed ? errc::peer_lost : why->code,
                         {},
                         {},
                         why->culprit.value_or(through.hops->members.peer_of(0))};
    else if (segment.op->bytes < segment.op->where.size && !through.failure)
      through.failure = {errc::truncated, {}, {}, through.hops->members.peer_of(0)};
    pass_on(through, static_cast<std::uint32_t>(segment.op->tag - segment.id));
  }
  release(*segment.op);
  settle(through);
}

void relay::pass_on(passage& through, std::uint32_t index) {
  const std::uint64_t tag = through.order.id + index;
  const const_layout segment{
      segment_of(detail::placement_of(layout{through.payload}), through.order, index)};
  for (int child = 1; child < through.hops->members.size; ++child) {
    operation& send =
        through.failure
            ? make_failure(through.hops, child, tag, through.failure->code,
                           *through.failure->culprit)
            : make_operation(through.hops, {operation::type::send,
                                            child,
                                            tag,
                                            {detail::placement_of(segment).base, segment.size()}});
    through.leaving.insert(&send);
    post(through, send);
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
  if (const auto& why = through.failure) {
    const protocols::membership& members = op.group->members;
    const int rank = members.contains(*why->culprit) ? members.rank_of(*why->culprit) : op.rank;
    return fail(known_, op, {why->code, failure_at_relay(why->code, rank), rank});
  }
  if (!through.payload.empty())
    protocols::unpack({through.payload.data(), std::min(through.order.bytes, op.where.size)},
                      op.where);
  finish(known_, op);
}

/// A root that has died may not have told the parent.
void relay::on(const peer_closed& peer) {
  if (peer.why->how == protocols::loss::kind::left)
    return;
  for (auto& [id, through] : passages_)
    if (through.root == peer.id && (!through.has_started || !through.landing.empty()))
      give_up(through);
}

void relay::give_up(passage& through) {
  through.failure = {errc::peer_lost, {}, {}, through.root};
  for (operation* const segment : through.landing)
    tell(known_.node, cancel{retain(*segment), errc::cancelled});
}

/// Nor may a root whose link to just one recipient has broken.
void relay::on(patrol /*request*/) {
  constexpr std::uint32_t patrols_per_query = 20;
  for (auto& [id, through] : passages_) {
    if (through.landing.empty() && through.leaving.empty())
      continue;
    known_.pace.patrol_soon();
    if (++through.age % patrols_per_query == 0)
      query_neighbours(through);
  }
}

void relay::query_neighbours(const passage& through) {
  const protocols::membership& hops = through.hops->members;
  std::set<int> awaited;
  if (!through.landing.empty() && hops.peer_of(0) != through.root)
    awaited.insert(0);
  for (const operation* const send : through.leaving)
    awaited.insert(send->rank);
  for (const int rank : awaited)
    say(hops.peer_of(rank), protocols::item_kind::relay_query, through.order.id, through.root);
}

void relay::on(relay_queried query) {
  if (!passages_.contains(query.id))
    say(query.from, protocols::item_kind::relay_denial, query.id, query.root);
}

/// One that has done its part has no passage either, but then every segment has matched.
void relay::on(relay_denied denial) {
  const auto found = passages_.find(denial.id);
  if (found == passages_.end())
    return;
  passage& through = found->second;
  const protocols::membership& hops = through.hops->members;
  const auto is_unmatched = [](const operation* each) {
    return each->stage == operation::phase::waiting;
  };
  if (hops.peer_of(0) == denial.from && std::ranges::any_of(through.landing, is_unmatched))
    give_up(through);
  for (operation* const send : through.leaving)
    if (send->kind == operation::type::send && hops.peer_of(send->rank) == denial.from)
      tell(known_.node, cancel{retain(*send), errc::cancelled});
}

void relay::say(peer to, protocols::item_kind what, std::uint64_t id, peer root) {
  tell(known_.node,
       post_send{&make_word(to, {what, 0, id, static_cast<std::uint64_t>(root)}, &id)});
}

/// It goes on until its children have all that they were promised.
void relay::on(close_relay /*request*/) {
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
  tell(known_.node, relay_closed{});
}

} // namespace troupe::actors
