#include "actors/completion.hpp"

#include <fmt/format.h>

#include "actors/node_actor.hpp"
#include "actors/remote/courier.hpp"
#include "actors/schedule_actor.hpp"

namespace troupe::actors {

void finish_with_follow_up(const directory& known, operation& op) noexcept {
  if (op.has(follow_up::schedule))
    known.home.deliver(*op.more.schedule, transfer_done{&op});
  else if (op.has(follow_up::courier))
    known.home.deliver(*op.more.carrier, transfer_done{&op});
  else
    known.home.deliver(*known.node, finished{&op});
}

void note_fault(operation& op, fault why) noexcept {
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

fault cancellation(errc why) {
  return {why, why == errc::timed_out ? "its deadline passed" : "it was cancelled"};
}

fault fault_of(const protocols::loss& why, int rank) {
  return {why.code, fmt::format("rank {} {}", rank, why.cause), rank};
}

fault node_closed() {
  return {errc::closed, "this node has been closed"};
}

} // namespace troupe::actors
