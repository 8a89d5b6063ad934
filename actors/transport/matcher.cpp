#include "actors/transport/matcher.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "actors/runtime/operation_pool.hpp"
#include "actors/transport/completion.hpp"
#include "actors/transport/errors.hpp"
#include "actors/transport/node_actor.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/rendezvous_receiver.hpp"
#include "actors/transport/small_track.hpp"
#include "protocols/copy.hpp"
#include "protocols/cost_model.hpp"
#include "protocols/sorted_keys.hpp"

namespace troupe::actors {
namespace {

using protocols::item_kind;
using protocols::read_body;
using protocols::rts;

fault fault_in(const protocols::failure_notice& notice) {
  const errc code = protocols::errc_from(notice.code);
  return {code, "it has failed on its way: " + make_error_code(code).message(), std::nullopt,
          peer{notice.peer}};
}

/// The size and number of a message whose payload has yet to come.
rts offer_in(item_kind kind, std::span<const std::byte> body) {
  if (kind == item_kind::rts)
    return read_body<rts>(body);
  const auto offered = read_body<protocols::offer>(body);
  return {offered.id, offered.bytes, 0, 0, {}};
}

void note_sender(operation& receive, const route& from) noexcept {
  receive.link = from.link;
  if (receive.group != nullptr) [[likely]]
    receive.rank = receive.group->members.rank_of(from.id);
}

/// Whether a copy is all that it takes to finish `op`.
bool is_bare_receive(const operation& op) noexcept {
  return op.kind == operation::type::receive && op.follow_ups == 0 && !op.has_extras;
}

/// Finishes a bare receive whose payload has been copied. The operation may be gone once this
/// returns.
void finish_bare_receive(operation& op, const protocols::short_eager::message& with) noexcept {
  op.tag = with.tag;
  op.mask = protocols::whole_tag;
  op.bytes = with.payload.size();
  op.stage = operation::phase::finished;
  op.mark_done();
}

void fill_bare_receive(operation& op, const protocols::short_eager::message& with) noexcept {
  protocols::copy_bytes(op.where.base, with.payload.data(), with.payload.size());
  finish_bare_receive(op, with);
}

/// Gives tiny messages to the oldest receives, for as long as those name their sender. It is apart
/// from the loop for all others, since one that makes no call keeps its values in registers.
[[gnu::noinline, gnu::flatten]] void match_tiny(protocols::eager_run& run,
                                                protocols::posted_table& receives,
                                                std::uint64_t context, link_id link) noexcept {
  protocols::queued* oldest = receives.oldest_in_order();
  run.offer_tiny([&](protocols::eager_run::message next) {
    if (oldest == nullptr || oldest->link != link ||
        !protocols::accepts(*oldest, {context, next.tag, link})) [[unlikely]]
      return false;
    operation& op = operation_of(*oldest);
    if (!is_bare_receive(op) || next.payload.size() > op.where.size) [[unlikely]]
      return false;
    protocols::copy_tiny(op.where.base, next.payload.data(), next.payload.size());
    oldest = protocols::queue::after(op);
    finish_bare_receive(op, next);
    return true;
  });
  receives.take_in_order_until(oldest);
}

} // namespace

bool matcher::on(const receive_now& receive) noexcept {
  if (special_.may_have(receive.context) || !common_.unexpected.empty()) [[unlikely]]
    return false;
  receive.op->stage = operation::phase::waiting;
  common_.receives.add(*receive.op);
  return true;
}

/// Any receive that needs more than a copy ends the run, and gets its message as an `arrival`.
[[gnu::flatten]] bool matcher::on(const arrivals& messages) noexcept {
  const route& from = *messages.from;
  const link_id link = from.link;
  protocols::posted_table& receives = queues_of(messages.context).receives;
  protocols::eager_run& run = *messages.run;
  const std::uint64_t credit = run.credit();
  const std::uint64_t context = messages.context;
  const auto take = [&](protocols::eager_run::message next, auto is_indexed) {
    const protocols::match_key key{context, next.tag, link};
    protocols::queued* const oldest =
        is_indexed ? receives.find_indexed(key) : receives.oldest_in_order();
    if (oldest == nullptr || !protocols::accepts(*oldest, key))
      return false;
    operation& op = operation_of(*oldest);
    if (!is_bare_receive(op) || next.payload.size() > op.where.size) [[unlikely]]
      return false;
    is_indexed ? receives.remove(op) : receives.take_oldest_in_order();
    if (op.link != link) [[unlikely]]
      note_sender(op, from);
    fill_bare_receive(op, next);
    return true;
  };
  if (receives.indexed() == 0) [[likely]] {
    if (constexpr std::size_t least_worth_a_loop = 3; run.rest().size() >= least_worth_a_loop)
      match_tiny(run, receives, context, link);
    run.offer([&](auto next) { return take(next, std::false_type{}); });
  } else {
    run.offer([&](auto next) { return take(next, std::true_type{}); });
  }
  if (run.messages() == 0)
    return false;
  home().note_finished();
  refund_cost(source_of(link), credit - run.credit());
  return true;
}

/// Declines if several receives wait: a poll that takes their messages together costs less for
/// each.
bool matcher::on(const await_match& request) noexcept {
  operation& op = *request.op;
  protocols::posted_table& receives = queues_of(op.context).receives;
  if (!receives.has_only(op) || op.link == protocols::any_link || !is_bare_receive(op) ||
      op.where.size > protocols::least_eager)
    return false;
  source& from = source_of(op.link);
  protocols::short_eager::message next{};
  if (!lane::ask(*from.to->small, await_eager{&op, request.looks, &next}))
    return false;
  receives.take_oldest_in_order();
  fill_bare_receive(op, next);
  home().note_finished();
  refund(from, next.payload.size());
  return true;
}

void matcher::on(post_receive receive) {
  operation& op = *receive.op;
  queues& its = queues_of(op.context);
  if (!its.unexpected.empty() && take_stored(op))
    return;
  if (may_refuse_) [[unlikely]]
    if (auto why = why_unmatchable(op))
      return fail(known_, op, std::move(*why));
  if (op.kind == operation::type::probe && op.extras().ends_unmatched) [[unlikely]] {
    op.rank = any_source;
    return finish(known_, op);
  }
  op.stage = operation::phase::waiting;
  its.table_for(op).add(op);
  if (op.where.size > protocols::least_eager) [[unlikely]]
    expect(op);
}

/// The peer's drivers may want to prepare a large buffer before its message comes.
void matcher::expect(const operation& op) {
  if (op.link != protocols::any_link && op.where.form == nullptr)
    tell(source_of(op.link).to->receiver, expect_payload{{op.where.base, op.where.size}});
}

/// Returns whether a stored message has matched `op`.
bool matcher::take_stored(operation& op) {
  protocols::unexpected* const message = queues_of(op.context).unexpected.find(op);
  if (message != nullptr)
    offer_stored(op, *message);
  return message != nullptr;
}

/// Returns whether `message` is still there for others.
bool matcher::offer_stored(operation& op, protocols::unexpected& message) {
  const std::uint64_t claim = op.extras().moves_to;
  if (match(op, message.key, message.kind, message.body())) {
    forget(message);
    return false;
  }
  if (claim == 0)
    return true;
  relocate(message, queues_of(message.key.context), claim).is_claimed = true;
  return false;
}

protocols::unexpected& matcher::relocate(protocols::unexpected& message, queues& from,
                                         std::uint64_t context) {
  protocols::unexpected& moved = queues_of(context).unexpected.add(
      {context, message.key.tag, message.key.link}, message.kind, message.body());
  if (moved.kind == item_kind::rts)
    source_of(moved.key.link).stored_rts[read_body<rts>(moved.body()).id] = &moved;
  from.unexpected.remove(message);
  return moved;
}

void matcher::on(arrival message) {
  const protocols::match_key key{message.context, message.tag, message.link};
  while (protocols::queued* const receive = queues_of(key.context).receives.take(key))
    if (match(operation_of(*receive), key, message.kind, message.body)) [[likely]]
      return;
  store(key, message.kind, message.body);
}

/// Finishes `op`, or passes it on. Returns false if it leaves the message for another receive.
bool matcher::match(operation& op, const protocols::match_key& key, item_kind kind,
                    std::span<const std::byte> body) {
  source& from = source_of(key.link);
  note_sender(op, *from.to);
  op.tag = key.tag;
  op.mask = protocols::whole_tag;
  op.bytes = body.size();
  if (kind != item_kind::eager || op.kind != operation::type::receive ||
      body.size() > op.where.size) [[unlikely]]
    return match_rare(op, kind, body);
  protocols::unpack(body, op.where);
  finish(known_, op);
  refund(from, body.size());
  return true;
}

bool matcher::match_rare(operation& op, item_kind kind, std::span<const std::byte> body) {
  source& from = source_of(op.link);
  op.stage = operation::phase::matched;
  if (kind == item_kind::failure) {
    fail(known_, op, fault_in(read_body<protocols::failure_notice>(body)));
    return true;
  }
  const auto offer = kind != item_kind::eager ? offer_in(kind, body) : rts{};
  op.bytes = kind != item_kind::eager ? offer.bytes : body.size();
  if (op.kind == operation::type::probe ||
      (op.kind == operation::type::receive_new && !make_room(op))) {
    finish(known_, op);
    return false;
  }
  if (op.bytes > op.where.size)
    note_fault(op,
               {errc::truncated, fmt::format("the message has {} bytes, but the buffer holds {}",
                                             op.bytes, op.where.size)});
  if (kind != item_kind::eager) {
    op.edit_extras().announced = offer;
    // A service's payload lands in the buffer, unseen by the tracks.
    op.edit_extras().is_exposed = kind == item_kind::offer;
    if (kind == item_kind::rts)
      tell(from.to->receiver, fetch_payload{&op});
    else
      (*from.to->services)[static_cast<service_id>(read_body<protocols::offer>(body).service)]
          .actor.send(claim_offer{&op});
  } else {
    protocols::unpack(body.first(std::min(op.bytes, op.where.size)), op.where);
    finish(known_, op);
    refund(from, body.size());
  }
  return true;
}

/// Fits the container of a `recv_new` to its message, or notes why not.
bool matcher::make_room(operation& op) {
  detail::holder& container = *op.extras().container;
  const auto refuse = [&](errc code, const std::string& why) {
    note_fault(op, {code, fmt::format("the message has {} bytes, {}; it can still be received",
                                      op.bytes, why)});
    return false;
  };
  if (op.bytes > op.extras().max_bytes)
    return refuse(errc::limit_exceeded, fmt::format("and max_bytes is {}", op.extras().max_bytes));
  if (op.bytes % container.element_size() != 0)
    return refuse(errc::invalid_argument,
                  fmt::format("which do not make whole elements of {}", container.element_size()));
  try {
    op.where = {container.resize(op.bytes), op.bytes};
  } catch (const std::exception&) {
    return refuse(errc::out_of_memory, "for which there is no memory");
  }
  return true;
}

void matcher::refund_cost(source& from, std::uint64_t cost) {
  if (from.refund.count(cost, known_.settings.credit)) [[unlikely]]
    tell(from.to->small, send_control{{item_kind::credit, 0, from.refund.take()}});
}

void matcher::store(const protocols::match_key& key, item_kind kind,
                    std::span<const std::byte> body) {
  source& from = source_of(key.link);
  if (kind != item_kind::eager &&
      from.stored_rts.size() + from.stored_notices >= protocols::max_pending_sends)
    return tell(from.to->peer, link_broken{"too many messages were announced"});
  queues& its = queues_of(key.context);
  protocols::unexpected& message = its.unexpected.add(key, kind, body);
  if (kind == item_kind::failure || kind == item_kind::offer)
    ++from.stored_notices;
  if (const auto group = revoked_.empty() ? revoked_.end() : revoked_.find(key.context);
      group != revoked_.end() && group->second.drops)
    return drop(message, group->second.terms.code());
  if (kind == item_kind::rts) {
    const std::uint64_t id = read_body<rts>(message.body()).id;
    if (closed_)
      decline(from, id, errc::closed);
    if (closed_ || !from.stored_rts.emplace(id, &message).second)
      return its.unexpected.remove(message);
  }
  while (protocols::queued* const probe = its.probes.empty() ? nullptr : its.probes.take(key))
    if (!offer_stored(operation_of(*probe), message))
      return;
}

void matcher::forget(protocols::unexpected& message) {
  source& from = source_of(message.key.link);
  if (message.kind == item_kind::rts)
    from.stored_rts.erase(read_body<rts>(message.body()).id);
  else if (message.kind != item_kind::eager)
    --from.stored_notices;
  queues_of(message.key.context).unexpected.remove(message);
}

std::uint64_t matcher::size_of(const protocols::unexpected& message) {
  if (message.kind == item_kind::eager || message.kind == item_kind::failure)
    return message.kind == item_kind::eager ? message.body_bytes : 0;
  return offer_in(message.kind, message.body()).bytes;
}

/// Tells the sender of the RTS `id` that no receive will take its message.
void matcher::decline(const source& from, std::uint64_t id, errc why) {
  tell(from.to->small, send_control{{item_kind::declined, id, static_cast<std::uint64_t>(why)}});
}

/// Frees all that the message holds, here and at its sender.
void matcher::drop(protocols::unexpected& message, errc why) {
  source& from = source_of(message.key.link);
  if (message.kind == item_kind::eager) {
    refund(from, message.body_bytes);
  } else if (message.kind == item_kind::rts) {
    decline(from, read_body<rts>(message.body()).id, why);
  } else if (message.kind == item_kind::offer) {
    // Its service keeps the payload until somebody has received it.
    transfer& nowhere =
        make_transfer(operation::type::receive, from.to->id, message.key.context, 0);
    nowhere.link = message.key.link;
    match_rare(nowhere, message.kind, message.body());
  }
  forget(message);
}

/// Until this rank calls shrink too, it can still receive what was sent before another rank's call.
void matcher::on(const group_revoked& group) {
  group_revoked& known = revoked_.try_emplace(group.group, group).first->second;
  known.terms.tighten(group.terms);
  known.drops = known.drops || group.drops;
  if (known.drops)
    for (protocols::unexpected* const message :
         queues_of(group.group).unexpected.all_of(group.group))
      drop(*message, known.terms.code());
  fail_unmatchable();
}

void matcher::on(loss_seen loss) {
  seen_losses_[loss.id].insert(loss.group);
}

void matcher::on(peer_finished peer) {
  source_of(peer.link).lost = std::make_shared<const protocols::loss>(
      protocols::loss{protocols::loss::kind::left, "has closed its node"});
  fail_unmatchable();
}

/// The senders of discarded messages finish as if those had been received.
void matcher::on(discard request) {
  for (protocols::unexpected* const message : common_.unexpected.all_of(request.context)) {
    source& from = source_of(message->key.link);
    if (message->kind == item_kind::eager)
      refund(from, message->body_bytes);
    else if (message->kind == item_kind::rts)
      tell(from.to->small, send_control{{item_kind::done, read_body<rts>(message->body()).id, 1}});
    forget(*message);
  }
}

void matcher::on(withdrawal request) {
  source& from = source_of(request.link);
  const auto found = from.stored_rts.find(request.id);
  if (found == from.stored_rts.end() || found->second->is_claimed)
    return;
  forget(*found->second);
  tell(from.to->small, send_control{{item_kind::withdrawn, request.id}});
}

void matcher::on(cancel request) {
  operation& op = *request.op;
  if (op.stage == operation::phase::waiting) {
    queues_of(op.context).table_for(op).remove(op);
    fail(known_, op, cancellation(request.why));
  }
  release(op);
}

void matcher::on(link_up link) {
  (protocols::entry_for(sources_, link.to->link) = std::make_shared<source>())->to = link.to;
}

void matcher::on(peer_down link) {
  if (link.why->how != protocols::loss::kind::left && source_of(link.link).to != nullptr)
    vanished_.push_back(link.link);
  source_of(link.link).lost = std::move(link.why);
  fail_unmatchable();
}

void matcher::on(offer_link link) {
  const auto has_any = [&](const queues* each) { return each->unexpected.has_any_from(link.link); };
  if (const route* const to = source_of(link.link).to;
      to != nullptr && std::ranges::none_of(all_queues(), has_any))
    tell(node_, link_unneeded{to->id});
}

void matcher::on(forget_link link) {
  std::erase(vanished_, link.link);
  if (const route* const to = source_of(link.link).to)
    seen_losses_.erase(to->id);
  forgotten_->lost = source_of(link.link).lost;
  sources_[protocols::index_of(link.link)] = forgotten_;
}

matcher::queues& matcher::find_queues(std::uint64_t context) noexcept {
  const auto found = separate_.find(context);
  return found != separate_.end() ? *found->second : common_;
}

std::vector<matcher::queues*> matcher::all_queues() {
  std::vector<queues*> all{&common_};
  for (const std::uint64_t context : protocols::sorted_keys(separate_))
    all.push_back(separate_.at(context).get());
  return all;
}

/// A peer may already have sent in this context, so its messages move to the new queues.
void matcher::on(add_queues request) {
  if (separate_.contains(request.context))
    return;
  special_.add(request.context);
  separate_[request.context] = std::make_unique<queues>(request.linear);
  for (protocols::unexpected* const early : common_.unexpected.all_of(request.context))
    relocate(*early, common_, request.context);
}

void matcher::on(close_matcher /*request*/) {
  closed_ = true;
  fail_unmatchable();
  for (const std::shared_ptr<source>& from : sources_) {
    const auto stored = std::exchange(from->stored_rts, {});
    for (const auto& [id, message] : std::map(stored.begin(), stored.end())) {
      queues_of(message->key.context).unexpected.remove(*message);
      decline(*from, id, errc::closed);
    }
  }
  tell(node_, drained{});
}

/// Why no message will come for `op`, if none will.
std::optional<fault> matcher::why_unmatchable(const operation& op) {
  if (closed_)
    return node_closed();
  // A loss comes first, since it is the cause of most revocations.
  if (op.link != protocols::any_link) {
    if (const shared_loss& lost = source_of(op.link).lost)
      return fault_of(known_, op, *lost);
  } else if (op.strict) {
    for (const link_id link : vanished_) {
      const source& from = source_of(link);
      const auto seen = seen_losses_.find(from.to->id);
      if (op.group->members.contains(from.to->id) &&
          (seen == seen_losses_.end() || !seen->second.contains(op.context)))
        return fault_of(*from.lost, op.group->members.rank_of(from.to->id));
    }
  }
  const auto group = revoked_.empty() ? revoked_.end() : revoked_.find(op.context);
  return group != revoked_.end() ? std::optional{fault_of(group->second.terms, *op.group)}
                                 : std::nullopt;
}

void matcher::fail_unmatchable() {
  may_refuse_ = true;
  special_ = protocols::context_filter::of_all();
  const auto doomed = [&](protocols::queued& each) { return why_unmatchable(operation_of(each)); };
  for (queues* const its : all_queues())
    for (protocols::posted_table* table : {&its->receives, &its->probes})
      for (protocols::queued* const each : table->take_if(doomed))
        fail(known_, operation_of(*each), *doomed(*each));
}

/// A message has only a hash of its group, so the report names a group only if a receive uses it.
void matcher::on(const report_waits& request) {
  std::map<std::uint64_t, const detail::group_state*> groups;
  for (const queues* const its : all_queues()) {
    for (const protocols::posted_table* table : {&its->receives, &its->probes}) {
      for (protocols::queued* const each : table->all()) {
        operation& op = operation_of(*each);
        if (op.is_callers())
          groups.emplace(op.context, op.group.get());
        request.report->add(op);
      }
    }
  }
  const detail::group_state world{nullptr, &known_, known_.partitions.of(known_.self).members, 0,
                                  0};
  groups.emplace(0, &world);
  if (!request.report->is_trial())
    report_unreceived(*request.report, groups);
}

void matcher::report_unreceived(stall_report& report,
                                const std::map<std::uint64_t, const detail::group_state*>& groups) {
  for (const queues* const its : all_queues()) {
    for (const protocols::unexpected* const message : its->unexpected.all()) {
      const route* const from = source_of(message->key.link).to;
      if (from == nullptr || !protocols::is_of_a_group(message->key.context))
        continue;
      const auto group = groups.find(message->key.context);
      const bool is_known = group != groups.end() && group->second->members.contains(from->id);
      const std::string line =
          fmt::format("unreceived: a message of {} bytes from {} (tag {})", size_of(*message),
                      is_known ? fmt::format("rank {}", group->second->members.rank_of(from->id))
                               : known_.partitions.name_of(from->id),
                      message->key.tag);
      report.add_unmatched(line + (is_known ? legend_for(*group->second, line)
                                            : " (in a group on which no receive waits)"));
    }
  }
}

} // namespace troupe::actors
