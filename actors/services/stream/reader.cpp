#include "actors/services/stream/reader.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/runtime/access.hpp"
#include "actors/runtime/blocking.hpp"
#include "actors/services/stream/registry.hpp"
#include "actors/transport/node_actor.hpp"
#include "protocols/copy.hpp"

namespace troupe::actors {
namespace {

/// A caller that stays away this long is slow. That is far more than it costs to wake the progress
/// thread.
constexpr std::chrono::microseconds long_absence{500};

block block_of_stream_event(const streams::input_table::event& ended) {
  return {.kind = ended.why ? block_kind::writer_lost : block_kind::writer_closed,
          .writer = ended.writer,
          .reason = ended.why ? ended.why->cause : ""};
}

bool is_tolerated(const fault& loss, const stream_options& options) noexcept {
  return options.survive_loss && loss.code == errc::peer_lost;
}

} // namespace

stream_reader::stream_reader(caf::actor_config& config, const service_context& transport,
                             stream_registry* registry, std::shared_ptr<const stream_plan> plan)
    : service_actor{config, transport}, registry_{registry}, plan_{std::move(plan)},
      inputs_{*this,
              {plan_->options.open, plan_->options.block_size, plan_->stride(),
               plan_->input_buffers, plan_->input_memory, plan_->options.reading,
               plan_->options.seed},
              plan_->options.from.partners()} {}

std::shared_ptr<std::byte> stream_reader::allocate_buffers(std::size_t bytes) {
  return {static_cast<std::byte*>(std::aligned_alloc(64, bytes)), &std::free};
}

void* stream_reader::post_receive(std::uint64_t number, peer writer, std::uint64_t context,
                                  std::byte* memory) {
  transfer& op = make_transfer(operation::type::receive, writer, context, any_tag,
                               {memory, plan_->options.block_size});
  transport_.start(op.report_to(this, number));
  return &op;
}

streams::input_table::receive_result stream_reader::collect_receive(void* handle) {
  const transfer_ptr op{static_cast<transfer*>(handle)};
  if (const fault* const why = op->failure())
    return {.failure = why->code};
  return {op->where.base, op->bytes, op->tag};
}

void stream_reader::on(const open_stream& /*request*/) {
  for (const peer each : inputs_.awaited())
    transport_.watch(each);
}

void stream_reader::on(const add_writer& writer) {
  inputs_.attach(writer.request);
  advance();
}

void stream_reader::on(control_heard heard) {
  if (inputs_.hear_end(heard.from, heard.said))
    advance();
}

void stream_reader::on(transfer_done block) {
  inputs_.land(block.op->cookie, block.op);
  advance();
}

void stream_reader::on(return_block block) {
  if (inputs_.give_back(block.input, block.memory))
    advance();
}

void stream_reader::on(const peer_down& peer) {
  inputs_.lose(peer.id, peer.why->cause);
  advance();
}

void stream_reader::on(start_operation call) {
  if (!stream_call_of(*call.op).waits && !inputs_.is_readable())
    return fail(known_, *call.op, cancellation(errc::cancelled));
  if (const auto served = std::exchange(served_at_, std::nullopt))
    is_caller_slow_ = std::chrono::steady_clock::now() - *served > long_absence;
  consumers_.push_back({call.op});
  advance();
}

void stream_reader::on(add_demand request) {
  if (!consumers_.empty() && consumers_.back().actor == request.actor) {
    std::size_t& blocks = consumers_.back().blocks;
    blocks += std::min(request.blocks, std::numeric_limits<std::size_t>::max() - blocks);
  } else {
    consumers_.push_back({nullptr, std::move(request.actor), request.blocks});
  }
  advance();
}

void stream_reader::on(cancel request) {
  if (consumers_.take(request.op))
    fail(known_, *request.op, cancellation(request.why));
  release(*request.op);
}

template <class Content>
void stream_reader::send_to(caf::abstract_actor& actor, Content content) {
  seam::enqueue(actor, caf::make_message_id(), caf::make_message(std::move(content)),
                known_.users.scheduling());
}

void stream_reader::on(stop_reading request) {
  inputs_.stop(request.is_orderly);
  {
    const users_code inside;
    for (const consumer& each : std::exchange(consumers_, {}))
      if (each.op != nullptr)
        fail(known_, *each.op, stream_closed());
      else
        send_to(*each.actor->get(), block{.reason = stream_closed().cause});
  }
  advance();
}

void stream_reader::advance() {
  // Dropping the last reference to a user's actor runs its destructor.
  const users_code inside;
  for (inputs_.admit_writers(); !consumers_.empty() && inputs_.is_readable();
       inputs_.admit_writers()) {
    consumer next = consumers_.pop_front();
    if (next.op != nullptr)
      serve(*next.op);
    else if (serve(next))
      consumers_.push_back(std::move(next));
  }
  if (inputs_.is_finished() && !std::exchange(has_ended_, true))
    tell(registry_, reader_ended{plan_->id});
}

void stream_reader::serve(operation& op) {
  auto& result = result_of<block>(op);
  if (inputs_.has_event()) {
    const streams::input_table::event ended = inputs_.take_event();
    if (!plan_->options.open && !is_tolerated(*ended.why, plan_->options))
      note_fault(op, *ended.why);
    result = block_of_stream_event(ended);
  } else if (!inputs_.has_block()) {
    if (auto loss = inputs_.first_loss(); loss && !is_tolerated(*loss, plan_->options)) {
      loss->cause = "it has ended, but not cleanly: " + loss->cause;
      note_fault(op, std::move(*loss));
    }
  } else if (const streams::input_table::ready_block next = inputs_.choose();
             stream_call_of(op).what == stream_operation::action::borrow) {
    result = lend(next);
  } else if (next.bytes > op.where.size) {
    op.bytes = next.bytes;
    note_fault(op, {errc::truncated,
                    fmt::format("the block has {} bytes, but the buffer holds {}; it can still be "
                                "read",
                                next.bytes, op.where.size)});
  } else {
    result = {block_kind::data, next.source().writer, next.key, next.bytes};
    protocols::unpack({next.memory, next.bytes}, op.where);
    inputs_.consume(next);
  }
  if (op.failure() == nullptr)
    op.bytes = result.bytes;
  finish(known_, op);
  served_at_ = std::chrono::steady_clock::now();
  // The next block would hold one of its writer's buffers for as long as the caller computes.
  if (is_caller_slow_)
    known_.progress.nudge();
}

/// Returns whether the actor wants more.
bool stream_reader::serve(consumer& demand) {
  caf::abstract_actor& actor = *demand.actor->get();
  if (actor.getf(caf::abstract_actor::is_terminated_flag))
    return false;
  if (!inputs_.has_event() && !inputs_.has_block()) {
    if (const auto& loss = inputs_.first_loss(); loss && !is_tolerated(*loss, plan_->options))
      send_to(actor, detail::to_caf_error(
                         {loss->code, fmt::format("the stream {:?} has not ended cleanly: {}",
                                                  plan_->name, loss->cause)}));
    else
      send_to(actor, block{});
    // An actor gets the end once, however often that actor has asked.
    consumers_.erase_if([&](const consumer& each) { return each.actor == demand.actor; });
    return false;
  }
  send_to(actor, inputs_.has_event() ? block_of_stream_event(inputs_.take_event())
                                     : lend(inputs_.choose()));
  return --demand.blocks != 0;
}

block stream_reader::lend(const streams::input_table::ready_block& next) {
  const auto give_back = [node = known_.share(transport_.node), registry = registry_,
                          keep = next.source().memory, stream = plan_->id,
                          number = next.input](std::byte* memory) {
    node.post(forward<stream_registry, return_block>{registry, {stream, number, memory}});
  };
  block lent{block_kind::data, next.source().writer, next.key, next.bytes,
             detail::access::make_buffer({next.memory, give_back}, next.bytes)};
  inputs_.lend(next);
  return lent;
}

void stream_reader::on(const report_waits& request) {
  const std::string detail = inputs_.describe_waits();
  for (const consumer& each : consumers_) {
    if (each.op != nullptr)
      request.report->add(*each.op, detail);
    else
      request.report->add(
          fmt::format("an actor's demand on the stream {:?}: {}", plan_->name, detail));
  }
}

} // namespace troupe::actors
