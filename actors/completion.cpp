#include "actors/completion.hpp"

#include <fmt/format.h>

#include "actors/collective/schedule_actor.hpp"
#include "actors/node_actor.hpp"
#include "actors/one_sided/dispatcher.hpp"
#include "actors/one_sided/envoy.hpp"
#include "actors/operation_pool.hpp"
#include "actors/remote/courier.hpp"

namespace troupe::actors {

void finish_with_follow_up(const directory& known, operation& op) noexcept {
  if (op.has_extras && std::exchange(op.more.is_lent, false)) [[unlikely]]
    return;
  if (op.has_extras && op.more.is_abandoned && !op.has(follow_up::errand)) [[unlikely]]
    release(op);
  else if (op.has(follow_up::schedule))
    known.home.deliver(*op.more.schedule, transfer_done{&op});
  else if (op.has(follow_up::courier))
    known.home.deliver(*op.more.carrier, transfer_done{&op});
  else if (op.has(follow_up::errand) && op.more.sender != nullptr)
    known.home.deliver(*op.more.sender, transfer_done{&op});
  else if (op.has(follow_up::errand))
    known.home.deliver(*known.dispatching, transfer_done{&op});
  else
    known.home.deliver(*known.node, finished{&op});
}

void start_loan(operation& send) noexcept {
  send.elaborate().is_lent = true;
  send.add(follow_up::wake);
}

void end_loan(const directory& known, operation& send) noexcept {
  if (!std::exchange(send.more.is_lent, false))
    finish(known, send);
}

void abandon(const directory& known, operation& op, fault why) noexcept {
  note_fault(op, std::move(why));
  op.more.is_abandoned = true;
  retain(op);
  op.has(follow_up::schedule) ? known.home.deliver(*op.more.schedule, transfer_done{&op})
                              : known.home.deliver(*known.node, finished{&op});
}

bool may_expose(const directory& known, operation& op) noexcept {
  using clock = std::chrono::steady_clock;
  const clock::time_point due = op.elaborate().due;
  op.more.is_exposed = due == clock::time_point::max() || op.more.is_exposed ||
                       op.where.memory() != address_space::host ||
                       due - clock::now() > 2 * known.settings.failure_timeout;
  return op.more.is_exposed;
}

void note_fault(operation& op, fault why) noexcept {
  if (op.has_extras && op.more.is_abandoned)
    return;
  op.elaborate().failure = std::make_unique<fault>(std::move(why));
}

void fail(const directory& known, operation& op, fault why) noexcept {
  note_fault(op, std::move(why));
  finish(known, op);
}

void reject(operation& op, fault why) noexcept {
  note_fault(op, std::move(why));
  op.stage = operation::phase::finished;
  op.mark_done();
}

fault fault_of(const protocols::revocation& terms, const detail::group_state& group) {
  const int rank = group.members.contains(terms.by) ? group.members.rank_of(terms.by) : group.rank;
  fault why{terms.code(),
            fmt::format("rank {} has {} this group", rank,
                        terms.is_shrink != 0 ? "called shrink on" : "revoked"),
            rank};
  why.blames_nobody = terms.is_shrink != 0;
  return why;
}

fault cancellation(errc why) {
  if (why == errc::would_deadlock)
    return {errc::cancelled, "an exception has unwound past its request"};
  if (why == errc::revoked)
    return {why, "a rank has revoked this group"};
  if (why == errc::peer_lost)
    return {.code = why, .cause = "a rank has called shrink on this group", .blames_nobody = true};
  return {why, why == errc::timed_out ? "its deadline passed" : "it was cancelled"};
}

fault fault_of(const protocols::loss& why, int rank) {
  return {why.code, fmt::format("rank {} {}", rank, why.cause), rank};
}

std::optional<loss_seen> loss_in(const operation& op) noexcept {
  const fault* const why = op.failure();
  if (why == nullptr || why->code != errc::peer_lost || why->blames_nobody)
    return std::nullopt;
  const int rank = why->rank.value_or(op.rank);
  if (!op.group->members.has_rank(rank))
    return std::nullopt;
  return loss_seen{op.group->members.peer_of(rank), op.group->context};
}

fault refused_access(errc why, std::uint64_t offset, std::uint64_t size) {
  if (why == errc::out_of_bounds)
    return {why,
            fmt::format("from offset {} it reaches outside the region's {} bytes", offset, size)};
  if (why == errc::misaligned)
    return {why, fmt::format("the word at offset {} is not aligned to 8 bytes", offset)};
  if (why == errc::not_permitted)
    return {why, "the region's rights do not allow it; an atomic needs both, and one block of "
                 "host memory, and only a copy reaches a file or objects"};
  return {why, "the key names no region on this lane; it is wrong, or has been released"};
}

fault staging_failure(const char* why) {
  return {errc::gpu_failed, fmt::format("a copy of its device memory has failed: {}", why)};
}

fault node_closed() {
  return {errc::closed, "this node has been closed"};
}

} // namespace troupe::actors
