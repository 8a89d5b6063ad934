// How an actor finishes an operation that it owns. It must not touch the operation afterwards.
#pragma once

#include <string>

#include "actors/transport/messages.hpp"

namespace troupe::actors {

/// Passes a finished operation to the actor that does its follow-up.
[[gnu::noinline]] void finish_with_follow_up(const environment& known, operation& op) noexcept;

/// Finishes `op`, as failed if a fault has been noted in it.
inline void finish(const environment& known, operation& op) noexcept {
  op.stage = operation::phase::finished;
  known.home.note_finished();
  if (op.follow_ups == 0) [[likely]]
    op.mark_done();
  else
    finish_with_follow_up(known, op);
}

/// Lends the memory of a send to a copy. A `finish` meanwhile takes effect only at `end_loan`.
void start_loan(operation& send) noexcept;
void end_loan(const environment& known, operation& send) noexcept;

/// Fails `op` for its caller, although its owner still has it. A later `finish` only frees it. By
/// now `op` must no longer use the caller's memory.
void abandon(const environment& known, operation& op, fault why) noexcept;

/// Whether drivers may be given the memory of `op`, which is then theirs until the peer has
/// answered or is lost. If the deadline could come first, the payload moves in packets instead.
bool may_expose(const environment& known, operation& op) noexcept;

/// How long a peer may take to answer, or to go on with a payload, once a deadline has passed.
inline constexpr std::chrono::milliseconds answer_time{200};

/// Makes `op` fail when it finishes. A later fault replaces an earlier one.
void note_fault(operation& op, fault why) noexcept;

[[gnu::noinline]] void fail(const environment& known, operation& op, fault why) noexcept;

/// Fails an operation whose link has ended.
void fail_by_loss(const environment& known, operation& op, const protocols::loss& why) noexcept;

/// Fails an operation that no actor has seen.
[[gnu::cold, gnu::noinline]] void reject(operation& op, fault why) noexcept;

/// The fault of an operation on a group that has been revoked.
fault fault_of(const protocols::revocation& terms, const detail::group_state& group);

/// The fault of an operation that was cancelled, has timed out, or was withdrawn by a revocation.
fault cancellation(errc why);

/// The fault of an operation that involves `rank`, whose link has ended.
fault fault_of(const protocols::loss& why, int rank);

/// The fault of `op`, whose link to its peer has ended.
fault fault_of(const environment& known, const operation& op, const protocols::loss& why);

/// What errors call the peer of `op`: its rank, or without a group its name in the job.
std::string name_of_peer(const environment& known, const operation& op);

/// Why a link ends when this node closes.
protocols::loss unlinked_by_close();

/// What the matcher must know once the application has seen the failure of `op`, if anything.
std::optional<loss_seen> loss_in(const operation& op) noexcept;

[[gnu::noinline]] fault node_closed();

/// The fault of an operation whose `backing` has noted a failure.
fault staging_failure(const char* why);

} // namespace troupe::actors
