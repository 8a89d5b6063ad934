#include "actors/services/stream/writer.hpp"

#include <algorithm>

#include "actors/runtime/access.hpp"
#include "actors/services/stream/registry.hpp"
#include "protocols/copy.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {

stream_writer::stream_writer(caf::actor_config& config, const service_context& transport,
                             stream_registry* registry, std::shared_ptr<const stream_plan> plan)
    : service_actor{config, transport}, registry_{registry}, plan_{std::move(plan)},
      outputs_{
          *this,
          {plan_->name_key, plan_->id, plan_->options.block_size, plan_->output_buffers,
           plan_->options.writing,
           plan_->options.seed + static_cast<std::uint64_t>(known_.universe.rank_of(known_.self))},
          plan_->options.to.partners()} {}

void stream_writer::on(start_operation call) {
  stream_operation& op = stream_call_of(*call.op);
  if (op.what == stream_operation::action::list_lost) {
    result_of<std::vector<lost_reader>>(op) = outputs_.lost_readers();
    return finish(known_, op);
  }
  if (op.what == stream_operation::action::close) {
    closes_.push_back(&op);
    outputs_.mark_clean();
    start_closing();
  } else if (op.what == stream_operation::action::flush) {
    // A flush follows the last waiting write, and passes the waits for a buffer behind that write.
    const auto is_write = [](operation* each) {
      return stream_call_of(*each).what == stream_operation::action::write;
    };
    waiting_.insert(std::find_if(std::reverse_iterator{waiting_.end()},
                                 std::reverse_iterator{waiting_.begin()}, is_write)
                        .base(),
                    &op);
  } else if (is_closed_) {
    return fail(known_, op, stream_closed());
  } else if (!waiting_.empty() || !serve(op)) {
    op.waits ? waiting_.push_back(&op) : fail(known_, op, cancellation(errc::cancelled));
  }
  advance();
}

void stream_writer::on(cancel request) {
  operation& op = *request.op;
  if (waiting_.take(&op) || closes_.take(&op) || flushes_.take(&op))
    fail(known_, op, cancellation(request.why));
  release(op);
  advance();
}

void stream_writer::advance() {
  while (!waiting_.empty() && serve(*waiting_.front()))
    waiting_.pop_front();
  outputs_.send_granted();
  while (!flushes_.empty() && outputs_.has_sent(flushes_.front().blocks_before))
    finish_with_losses(*flushes_.pop_front().op);
  if (is_closed_ && waiting_.empty() && outputs_.try_end() &&
      (outputs_.is_settled() || is_draining_))
    finish_closing();
}

/// Returns false if `op` has to wait.
bool stream_writer::serve(operation& op) {
  const stream_operation::action what = stream_call_of(op).what;
  if (what == stream_operation::action::flush) {
    flushes_.push_back({&op, outputs_.written()});
  } else if (auto why = outputs_.obstacle_to(op.tag, /*has_key=*/op.mask != 0)) {
    fail(known_, op, std::move(*why));
  } else if (!outputs_.has_free_slot()) {
    return false;
  } else if (what == stream_operation::action::write) {
    write(op);
  } else {
    if (what == stream_operation::action::reserve) {
      const std::size_t slot = outputs_.take_slot();
      result_of<draft>(op) = detail::access::make_draft({known_.owner.lock(),
                                                         {plan_->pool, memory_of(slot)},
                                                         plan_->options.block_size,
                                                         plan_->id,
                                                         slot});
    }
    finish(known_, op);
  }
  return true;
}

void stream_writer::write(operation& op) {
  protocols::pack(op.where, memory_of(outputs_.next_slot()));
  if (const detail::backing* const behind = detail::backing_of(op.where))
    if (const char* const why = behind->failure)
      return fail(known_, op, staging_failure(why));
  outputs_.enqueue({outputs_.take_slot(), op.where.size, op.tag});
  finish(known_, op);
}

void stream_writer::on(commit_draft filled) {
  outputs_.commit({filled.slot, filled.bytes, filled.key});
  advance();
}

void stream_writer::on(return_draft unused) {
  outputs_.return_slot(unused.slot);
  advance();
}

void stream_writer::send_block(peer to, const streams::outflow::tagged_block& leaving) {
  transport_.start(make_transfer(operation::type::send, to, plan_->id, leaving.key,
                                 {memory_of(leaving.slot), leaving.bytes})
                       .report_to(this, leaving.slot));
}

void stream_writer::on(transfer_done block) {
  const transfer_ptr op{block.op};
  outputs_.finish_send(op->with, op->cookie, op->failure());
  advance();
}

void stream_writer::on(control_heard heard) {
  if (outputs_.hear(heard.from, heard.said))
    advance();
}

void stream_writer::on(const peer_down& peer) {
  if (outputs_.lose(peer.id, peer.why->cause, peer.why->how == protocols::loss::kind::left))
    advance();
}

void stream_writer::on(drop_stream /*handle*/) {
  is_dropped_ = true;
  start_closing();
  advance();
}

void stream_writer::on(drain /*request*/) {
  is_draining_ = owes_flush_ = true;
  start_closing();
  // Reserved blocks may hold every buffer, and nobody can commit such a block now.
  if (outputs_.has_sent_all())
    for (operation* const op : std::exchange(waiting_, {}))
      fail(known_, *op, node_closed());
  advance();
}

/// The writes that wait still get their turn.
void stream_writer::start_closing() {
  is_closed_ = true;
  waiting_.erase_if([&](operation* op) {
    const stream_operation::action what = stream_call_of(*op).what;
    const bool is_futile =
        what == stream_operation::action::reserve || what == stream_operation::action::room;
    if (is_futile)
      fail(known_, *op, stream_closed());
    return is_futile;
  });
}

void stream_writer::finish_closing() {
  for (operation* const op : std::exchange(closes_, {}))
    outputs_.is_settled() || outputs_.has_unreported_loss() ? finish_with_losses(*op)
                                                            : fail(known_, *op, node_closed());
  if (std::exchange(owes_flush_, false))
    tell(registry_, stream_flushed{});
  if (std::exchange(is_dropped_, false))
    tell(registry_, writer_ended{plan_->id});
}

/// Finishes a flush or a close, which fails if a reader has been lost.
void stream_writer::finish_with_losses(operation& op) {
  std::optional<fault> losses = outputs_.take_losses();
  losses ? fail(known_, op, std::move(*losses)) : finish(known_, op);
}

void stream_writer::on(const report_waits& request) {
  const std::string detail = outputs_.describe_waits();
  for (operation* const op : waiting_)
    request.report->add(*op, detail);
  for (const auto& [op, before] : flushes_)
    request.report->add(*op, detail);
  for (operation* const op : closes_)
    request.report->add(*op, detail);
}

std::byte* stream_writer::memory_of(std::size_t slot) const noexcept {
  return static_cast<std::byte*>(plan_->pool.get()) + slot * plan_->stride();
}

} // namespace troupe::actors
