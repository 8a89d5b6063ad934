// How a stream's blocks get a buffer, and leave.

#include "actors/services/stream/writer.hpp"

#include <algorithm>

#include "actors/runtime/access.hpp"
#include "protocols/copy.hpp"
#include "protocols/shape.hpp"

namespace troupe::actors {

stream_writer::stream_writer(caf::actor_config& config, const service_context& transport,
                             stream_registry* registry, std::shared_ptr<const stream_plan> plan)
    : service_actor{config, transport}, registry_{registry}, plan_{std::move(plan)},
      flow_{plan_->options.to.partners().size(), plan_->options.writing, plan_->output_buffers,
            plan_->options.seed + static_cast<std::uint64_t>(known_.universe.rank_of(known_.self))},
      serials_(plan_->output_buffers) {
  for (const peer each : plan_->options.to.partners()) {
    indices_[each] = outputs_.size();
    outputs_.push_back({each});
  }
  for (std::size_t slot = plan_->output_buffers; slot-- > 0;)
    free_.push_back(slot);
}

void stream_writer::on(const open_stream& /*request*/) {
  for (const output& each : outputs_) {
    say(each, streams::control_message::purpose::attach, plan_->options.block_size);
    transport_.watch(each.reader);
  }
}

void stream_writer::on(start_operation call) {
  stream_operation& op = stream_call_of(*call.op);
  if (op.what == stream_operation::action::census)
    return list_lost(op);
  if (op.what == stream_operation::action::close) {
    closes_.push_back(&op);
    is_clean_ = true;
    start_closing();
  } else if (op.what == stream_operation::action::flush) {
    const auto is_write = [](operation* each) {
      return stream_call_of(*each).what == stream_operation::action::write;
    };
    auto place = std::find_if(waiting_.rbegin(), waiting_.rend(), is_write).base();
    waiting_.insert(place, &op);
  } else if (is_closed_) {
    return fail(known_, op, stream_closed());
  } else if (!waiting_.empty() || !serve(op)) {
    op.waits ? waiting_.push_back(&op) : fail(known_, op, cancellation(errc::cancelled));
  }
  advance();
}

void stream_writer::on(cancel request) {
  operation& op = *request.op;
  const auto is_it = [&](const auto& flush) { return flush.first == &op; };
  if (std::erase(waiting_, &op) + std::erase(closes_, &op) + std::erase_if(flushes_, is_it) != 0)
    fail(known_, op, cancellation(request.why));
  release(op);
  advance();
}

void stream_writer::advance() {
  while (!waiting_.empty() && serve(*waiting_.front()))
    waiting_.pop_front();
  while (const auto block = flow_.next())
    send(*block);
  settle();
}

/// Returns false if `op` has to wait.
bool stream_writer::serve(operation& op) {
  const stream_operation::action what = stream_call_of(op).what;
  if (what == stream_operation::action::flush) {
    flushes_.emplace_back(&op, written_);
  } else if (auto why = objection_to(op)) {
    fail(known_, op, std::move(*why));
  } else if (free_.empty()) {
    return false;
  } else if (what == stream_operation::action::write) {
    write(op);
  } else {
    if (what == stream_operation::action::reserve) {
      const std::size_t slot = take_slot();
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

std::optional<fault> stream_writer::objection_to(const operation& op) const {
  std::optional<std::size_t> obstacle = refused_by_;
  // Without a mask, it has no key yet.
  if (!obstacle && (op.mask != 0 || plan_->options.writing != balance::by_key))
    obstacle = flow_.obstacle_to(op.tag);
  return obstacle ? std::optional{fault_of_output(*obstacle)} : std::nullopt;
}

void stream_writer::write(operation& op) {
  protocols::pack(op.where, memory_of(free_.back()));
  if (const detail::backing* const behind = detail::backing_of(op.where))
    if (const char* const why = behind->failure)
      return fail(known_, op, staging_failure(why));
  line_up({take_slot(), op.where.size, op.tag});
  finish(known_, op);
}

void stream_writer::on(commit_draft filled) {
  if (const auto obstacle = flow_.obstacle_to(filled.key)) {
    ++outputs_[*obstacle].unacknowledged;
    unreported_.insert(*obstacle);
    free_.push_back(filled.slot);
  } else {
    line_up({filled.slot, filled.bytes, filled.key});
  }
  advance();
}

void stream_writer::on(return_draft unused) {
  free_.push_back(unused.slot);
  advance();
}

void stream_writer::line_up(const streams::outflow::tagged_block& block) {
  unsent_.insert(serials_[block.slot] = written_++);
  flow_.add(block);
}

void stream_writer::send(const streams::outflow::tagged_block& block) {
  transport_.start(make_transfer(operation::type::send, outputs_[*block.output].reader, plan_->id,
                                 block.key, {memory_of(block.slot), block.bytes})
                       .report_to(this, block.slot));
}

/// A send that the peer has failed waits for the loss, which has the last acknowledgements before
/// it.
void stream_writer::on(transfer_done block) {
  const transfer_ptr op{block.op};
  const std::size_t index = indices_.at(op->with);
  const fault* const why = op->failure();
  flow_.arrive(index);
  if (why != nullptr && !outputs_[index].loss) {
    outputs_[index].stranded.push_back(op->cookie);
    if (why->code != errc::peer_lost)
      lose(index, why->code, "cannot be sent a block: " + why->cause, false);
  } else {
    free_slot(op->cookie);
  }
  advance();
}

std::size_t stream_writer::take_slot() {
  const std::size_t slot = free_.back();
  free_.pop_back();
  return slot;
}

void stream_writer::free_slot(std::size_t slot) {
  unsent_.erase(serials_[slot]);
  free_.push_back(slot);
}

std::byte* stream_writer::memory_of(std::size_t slot) const noexcept {
  return static_cast<std::byte*>(plan_->pool.get()) + slot * plan_->stride();
}

} // namespace troupe::actors
