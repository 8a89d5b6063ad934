// How an actor finishes an operation that it owns. It must not touch the operation afterwards.
#pragma once

#include <chrono>
#include <optional>

#include "actors/transport/errors.hpp"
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

/// Whether the pieces of the payload of `op` are followed by an item that says if they are good.
inline bool has_outcome(const operation& op) noexcept {
  return (op.extras().announced.writable & protocols::rts::has_outcome) != 0;
}

/// How long a peer may take to answer, or to go on with a payload, once a deadline has passed.
inline constexpr std::chrono::milliseconds answer_time{200};

/// Makes `op` fail when it finishes. A later fault replaces an earlier one.
void note_fault(operation& op, fault why) noexcept;

[[gnu::noinline]] void fail(const environment& known, operation& op, fault why) noexcept;

/// Fails an operation whose link has ended.
void fail_by_loss(const environment& known, operation& op, const protocols::loss& why) noexcept;

/// Fails an operation that no actor has seen.
[[gnu::cold, gnu::noinline]] void reject(operation& op, fault why) noexcept;

/// What the matcher must know once the application has seen the failure of `op`, if anything.
std::optional<loss_seen> loss_in(const operation& op) noexcept;

} // namespace troupe::actors
