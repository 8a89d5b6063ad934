#include "actors/schedule_actor.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/completion.hpp"
#include "actors/node_actor.hpp"
#include "actors/operation_pool.hpp"
#include "protocols/copy.hpp"

namespace troupe::actors {
namespace {

using collectives::transfer;

/// The most scratch memory that an idle schedule keeps.
constexpr std::size_t kept_scratch_bytes = 4 << 20;

/// What a finished transfer means for its collective.
std::optional<fault> verdict_on(const operation& transfer) {
  const fault* const failure = transfer.failure();
  if (failure != nullptr && failure->code != errc::truncated)
    return fault{failure->code, failure->cause, failure->rank.value_or(transfer.rank)};
  if (transfer.bytes == transfer.where.size)
    return std::nullopt;
  return fault{errc::mismatch,
               fmt::format("rank {} gave {} bytes, where this rank gave {}", transfer.rank,
                           transfer.bytes, transfer.where.size),
               transfer.rank};
}

} // namespace

void schedule_actor::on(start_schedule start) {
  op_ = start.op;
  sequence_ = start.sequence;
  round_ = 0;
  const plan wanted{op_->kind, op_->group->rank, op_->group->members.size};
  if (planned_ != wanted) {
    planned_ = wanted;
    rounds_ = wanted.kind == operation::type::barrier
                  ? collectives::barrier_schedule(wanted.rank, wanted.size)
                  : collectives::allreduce_schedule(wanted.rank, wanted.size);
  }
  try {
    if (wanted.size > 1 && op_->failure() == nullptr && scratch_.size() < op_->where.size)
      scratch_.resize(op_->where.size);
  } catch (const std::bad_alloc&) {
    give_up({errc::out_of_memory, "there is no memory for a second buffer of that size"});
  }
  advance();
}

/// Starts rounds until one has transfers to wait for.
void schedule_actor::advance() {
  for (; round_ < rounds_.size(); ++round_) {
    const collectives::round& next = rounds_[round_];
    if (op_->failure() != nullptr) {
      for (const transfer& each : next.transfers)
        post_substitute(each);
    } else if (next.transfers.empty()) {
      compute(next.then);
    } else {
      running_.clear();
      unfinished_ = next.transfers.size();
      for (const transfer& each : next.transfers) {
        operation& made = *running_.emplace_back(&make_transfer(each));
        made.where.base = memory_of(each.buffer);
        made.bytes = made.where.size = op_->where.size;
        made.more.schedule = this;
        made.add(follow_up::schedule);
        post(made);
      }
      return;
    }
  }
  complete();
}

void schedule_actor::on(transfer_done transfer) {
  operation& done = *transfer.op;
  const auto place = std::ranges::find(running_, &done);
  *place = nullptr;
  if (auto why = verdict_on(done))
    give_up(std::move(*why));
  if (done.failure() != nullptr && done.failure()->code == errc::cancelled)
    post_substitute(rounds_[round_].transfers[static_cast<std::size_t>(place - running_.begin())]);
  release(done);
  if (--unfinished_ != 0)
    return;
  if (op_->failure() == nullptr)
    compute(rounds_[round_].then);
  ++round_;
  advance();
}

void schedule_actor::on(abort_schedule abort) {
  if (op_ != nullptr)
    give_up(std::move(abort.why));
}

void schedule_actor::give_up(fault why) {
  if (op_->failure() != nullptr)
    return;
  note_fault(*op_, std::move(why));
  for (operation* const each : running_)
    if (each != nullptr)
      tell(known_.node, cancel{retain(*each), errc::cancelled});
}

void schedule_actor::compute(const collectives::computation& step) {
  using action = collectives::computation::action;
  const std::span<std::byte> result{op_->where.base, op_->where.size};
  if (step.what == action::reduce)
    op_->more.kernel(result, memory_of(step.left), memory_of(step.right));
  else if (step.what == action::copy && memory_of(step.left) != result.data())
    protocols::copy_bytes(result.data(), memory_of(step.left), result.size());
}

std::byte* schedule_actor::memory_of(collectives::slot buffer) {
  if (buffer == collectives::slot::scratch)
    return scratch_.data();
  return buffer == collectives::slot::input ? const_cast<std::byte*>(op_->more.input)
                                            : op_->where.base;
}

operation& schedule_actor::make_transfer(const transfer& transfer) {
  const bool sends = transfer.way == transfer::direction::send;
  const auto kind = sends ? operation::type::send : operation::type::receive;
  operation& made = make_operation(
      op_->group, {kind, transfer.rank, std::uint64_t{sequence_} << 32 | transfer.label});
  made.priority = 0;
  made.context = op_->context;
  return made;
}

void schedule_actor::post(operation& transfer) {
  if (transfer.kind == operation::type::receive)
    tell(known_.node, post_receive{&transfer});
  else
    tell(known_.node, post_send{&transfer});
}

/// Sends word of the failure in place of data, or receives a message only to discard it.
void schedule_actor::post_substitute(const transfer& transfer) {
  operation& made = make_transfer(transfer);
  if (made.kind == operation::type::send) {
    const fault& why = *op_->failure();
    const bool ours = why.code == errc::mismatch || !why.rank;
    auto notice = std::make_unique<detail::holder_of<protocols::failure_notice>>(
        protocols::failure_notice{static_cast<std::uint64_t>(why.code),
                                  static_cast<std::uint64_t>(ours ? op_->group->rank : *why.rank)});
    made.kind = operation::type::notice;
    made.strict = true;
    made.where = value(notice->container).placement();
    made.elaborate().owner = std::move(notice);
  }
  made.add(follow_up::release);
  post(made);
}

void schedule_actor::complete() {
  if (scratch_.size() > kept_scratch_bytes)
    scratch_ = std::vector<std::byte>{};
  finish(known_, *std::exchange(op_, nullptr));
  tell(known_.node, schedule_idle{this});
}

} // namespace troupe::actors
