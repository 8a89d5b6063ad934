#include "actors/services/rma/backlog.hpp"

#include <fmt/format.h>

#include "protocols/credit.hpp"

namespace troupe::actors {

void rma_backlog::add(rma_operation& op, const shared_loss& lost) {
  if (lost != nullptr)
    return fail(known_, op, fault_of(*lost, op.rank));
  if (waiting_.size() >= protocols::max_pending_sends)
    return fail(known_, op,
                {errc::limit_exceeded,
                 fmt::format("{} operations wait for that rank, which is the limit; wait for some "
                             "before posting more",
                             protocols::max_pending_sends)});
  waiting_.push_back(&op);
  count_.enter(op);
  // A caller that only sends would otherwise never hear the answers.
  known_.progress.poll_before_leaving();
}

void rma_backlog::note_gone(rma_operation& op) {
  count_.leave(op);
  if (asker_ == &op)
    asker_ = nullptr;
}

bool rma_backlog::reconsider_last(reconsider request) {
  rma_operation& op = rma_of(*request.op);
  if (waiting_.empty() || waiting_.back() != &op)
    return false;
  count_.leave(op);
  *request.refusal = count_.objection(known_.settings);
  op.edit_extras().tried = true;
  count_.enter(op);
  if (*request.refusal != retry_reason::none) {
    note_gone(*waiting_.pop_back());
    finish(known_, op);
  }
  return true;
}

bool rma_backlog::withdraw(rma_operation& op, errc why) {
  if (!waiting_.take(&op))
    return false;
  note_gone(op);
  fail(known_, op, cancellation(why));
  return true;
}

void rma_backlog::fail_all(const shared_loss& lost) {
  while (!waiting_.empty()) {
    rma_operation& op = *waiting_.pop_front();
    note_gone(op);
    fail(known_, op, fault_of(*lost, op.rank));
  }
}

bool rma_backlog::begin_question(const rma_operation& op) noexcept {
  if (std::exchange(is_asking_, true))
    return false;
  asker_ = &op;
  return true;
}

void rma_backlog::end_question(std::optional<errc> refusal) {
  is_asking_ = false;
  if (std::exchange(asker_, nullptr) == nullptr || !refusal)
    return;
  const errc why = *refusal;
  rma_operation& op = *waiting_.pop_front();
  note_gone(op);
  if (why != errc::unknown_name)
    return fail(known_, op, protocols::refused_access(why, 0, 0));
  fail(known_, op,
       {why,
        fmt::format("rank {} has no handler {:?} of {} on this group and lane; register it "
                    "before others send",
                    op.rank, op.name.text(),
                    op.what == rma_operation::action::rpc ? "remote calls" : "active messages")});
}

} // namespace troupe::actors
