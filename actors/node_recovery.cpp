// The node actor's part when peers fail: revoked groups, agreements, and requests that a silent
// peer would hold past their deadlines.

#include <algorithm>

#include <fmt/format.h>

#include "actors/collective/conductor.hpp"
#include "actors/collective/relay.hpp"
#include "actors/completion.hpp"
#include "actors/matcher.hpp"
#include "actors/node_actor.hpp"
#include "actors/operation_pool.hpp"
#include "actors/recovery/arbiter.hpp"
#include "actors/recovery/revoker.hpp"
#include "actors/small_track.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {
namespace {

/// How long a peer may take to answer, or to go on with a payload, once a deadline has passed.
constexpr std::chrono::milliseconds answer_time{200};

/// Has `op` go on with memory of its own, so that its caller's is free. Returns false if it cannot.
bool take_over_memory(operation& op) try {
  buffer own{op.where.size};
  if (!op.is_receive() && op.kind != operation::type::get && !own.empty())
    op.where.gather(0, own);
  op.where.base = own.data();
  op.where.form = nullptr;
  op.more.staged = std::move(own);
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

} // namespace

void node_actor::on(const post_revoke& request) {
  const protocols::revocation terms{known_.self, 0, 0};
  on(group_revoked{request.group->context, terms, true});
  tell(known_.revoker, spread_revocation{request.group->context, request.group->members, terms});
}

void node_actor::on(const group_revoked& group) {
  revoked_.try_emplace(group.group, group.terms).first->second.tighten(group.terms);
  revoked_bits_ |= bit_of(group.group);
  update_wariness();
  for (const protocols::peer_id id : open_)
    tell(routes_.at(id).small, group);
  tell(known_.matching, group);
  tell(known_.conducting, group);
  tell(known_.relaying, group);
}

/// The matcher and the conductor judge their own, since some of those may go on.
bool node_actor::refuse_if_revoked(operation& op) {
  const auto found = revoked_.find(op.context);
  if (found == revoked_.end() || op.group->owner == nullptr ||
      (op.kind != operation::type::send && op.kind != operation::type::multicast))
    return false;
  fail(known_, op, fault_of(found->second, *op.group));
  return true;
}

void node_actor::on(post_agreement agreement) {
  if (!admit(*agreement.op))
    return;
  const std::shared_ptr<const detail::group_state> group = agreement.op->group;
  const bool shrinks = agreement.op->kind == operation::type::shrink;
  begin_agreement request{agreement.op, {}};
  for (const auto& [id, to] : routes_)
    if (!open_.contains(id) && group->members.contains(id))
      request.lost.insert(group->members.rank_of(id));
  tell(known_.judging, std::move(request));
  if (!shrinks)
    return;
  // The conductor knows which collectives to spare, and has the others told.
  on(group_revoked{group->context, {known_.self, protocols::revocation::all_calls, 1}, true});
  tell(known_.conducting, retire_group{group});
}

void node_actor::watch_overdue(operation& op) {
  const auto now = std::chrono::steady_clock::now();
  const bool needs_peer = op.kind == operation::type::send || op.is_receive() ||
                          op.kind == operation::type::signed_send ||
                          (op.goes_through_envoy() && op.rank != any_source);
  if (!needs_peer || op.more.due == std::chrono::steady_clock::time_point::max() ||
      op.stage == operation::phase::finished || op.stage == operation::phase::held ||
      (op.is_receive() && op.stage != operation::phase::matched))
    return;
  overdue_.push_back({now + answer_time, retain(op)});
  update_alarm();
}

void node_actor::on(payload_moving payload) {
  if (!overdue_.empty())
    last_moved_[payload.link] = std::chrono::steady_clock::now();
}

/// A transfer that goes on is left to finish. One that stands still ends for its caller, while the
/// tracks keep it for as long as the peer may still answer.
void node_actor::check_overdue() {
  const auto now = std::chrono::steady_clock::now();
  // A driver that does not lend its packets may have been given the caller's addresses.
  const bool all_lend = std::ranges::all_of(known_.drivers, [](const driver_entry& each) {
    return each.can.self || each.can.supports_buf_send;
  });
  while (!overdue_.empty() && overdue_.front().check_at <= now) {
    operation& op = *overdue_.front().op;
    overdue_.pop_front();
    const bool may_end = op.stage != operation::phase::finished && !op.more.is_abandoned &&
                         !op.more.is_exposed && all_lend && !detail::is_on_gpu(op.where);
    if (may_end && (now < op.more.due || now < last_moved_[op.link] + answer_time)) {
      overdue_.push_back({now + answer_time, retain(op)});
    } else if (may_end && take_over_memory(op)) {
      if (op.is_receive())
        tell(route_for(op).small,
             send_control{{protocols::item_kind::given_up, op.more.announced.id,
                           static_cast<std::uint64_t>(errc::timed_out)}});
      abandon(known_, op,
              {errc::timed_out,
               fmt::format("its deadline passed, and rank {} does not answer{}", op.rank,
                           op.goes_through_envoy() ? "; it may still take effect there" : "")});
    }
    release(op);
  }
  if (overdue_.empty())
    last_moved_.clear();
}

} // namespace troupe::actors
