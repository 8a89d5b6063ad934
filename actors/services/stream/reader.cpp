// How a stream's blocks reach those who have asked for them.

#include "actors/services/stream/reader.hpp"

#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/runtime/access.hpp"
#include "actors/runtime/blocking.hpp"
#include "actors/services/stream/registry.hpp"
#include "actors/transport/node_actor.hpp"
#include "protocols/copy.hpp"

namespace troupe::actors {
namespace {

/// Far more than it costs to wake the progress thread.
constexpr std::chrono::microseconds long_absence{500};

} // namespace

void stream_reader::on(start_operation call) {
  if (!stream_call_of(*call.op).waits && !has_news())
    return fail(known_, *call.op, cancellation(errc::cancelled));
  if (const auto served = std::exchange(served_at_, std::nullopt))
    is_caller_slow_ = std::chrono::steady_clock::now() - *served > long_absence;
  takers_.push_back({call.op});
  advance();
}

void stream_reader::on(add_demand request) {
  if (!takers_.empty() && takers_.back().actor == request.actor) {
    std::size_t& blocks = takers_.back().blocks;
    blocks += std::min(request.blocks, ~blocks);
  } else {
    takers_.push_back({nullptr, std::move(request.actor), request.blocks});
  }
  advance();
}

void stream_reader::on(cancel request) {
  if (std::erase_if(takers_, [&](const taker& each) { return each.op == request.op; }) != 0)
    fail(known_, *request.op, cancellation(request.why));
  release(*request.op);
}

template <class Content>
void stream_reader::send_to(caf::abstract_actor& actor, Content content) {
  seam::enqueue(actor, caf::make_message_id(), caf::make_message(std::move(content)),
                known_.users.scheduling());
}

bool stream_reader::has_news() const noexcept {
  return !flow_.empty() || !events_.empty() ||
         (!plan_->options.open && live_ == 0 && awaited_.empty());
}

void stream_reader::advance() {
  // Dropping the last reference to a user's actor runs its destructor.
  const users_code inside;
  for (admit_writers(); !takers_.empty() && has_news(); admit_writers()) {
    taker next = std::move(takers_.front());
    takers_.pop_front();
    if (next.op != nullptr)
      serve(*next.op);
    else if (serve(next))
      takers_.push_back(std::move(next));
  }
  if (is_stopped_ && inputs_.empty() && !std::exchange(has_ended_, true))
    tell(registry_, reader_ended{plan_->id});
}

void stream_reader::serve(operation& op) {
  auto& result = result_of<block>(op);
  if (!events_.empty()) {
    if (!plan_->options.open)
      note_fault(op, *events_.front().why);
    result = take_event();
  } else if (flow_.empty()) {
    if (first_loss_)
      note_fault(op, *first_loss_);
  } else if (const streams::inflow::tagged_block next = flow_.choose();
             stream_call_of(op).what == stream_operation::action::borrow) {
    result = lend(next);
  } else if (next.bytes > op.where.size) {
    op.bytes = next.bytes;
    note_fault(op, {errc::truncated,
                    fmt::format("the block has {} bytes, but the buffer holds {}; it can still be "
                                "read",
                                next.bytes, op.where.size)});
  } else {
    const auto from = inputs_.find(next.input);
    result = {block_kind::data, from->second.writer, next.key, next.bytes};
    protocols::unpack({next.memory, next.bytes}, op.where);
    flow_.take(next);
    acknowledge(from, next.memory);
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
bool stream_reader::serve(taker& demand) {
  caf::abstract_actor& actor = *demand.actor->get();
  if (actor.getf(caf::abstract_actor::is_terminated_flag))
    return false;
  if (events_.empty() && flow_.empty()) {
    if (first_loss_)
      send_to(actor, detail::to_caf_error({first_loss_->code,
                                           fmt::format("the stream {:?} has not ended cleanly: {}",
                                                       plan_->name, first_loss_->cause)}));
    else
      send_to(actor, block{});
    // However often it has asked, an actor gets one end.
    std::erase_if(takers_, [&](const taker& each) { return each.actor == demand.actor; });
    return false;
  }
  send_to(actor, events_.empty() ? lend(flow_.choose()) : take_event());
  return --demand.blocks != 0;
}

block stream_reader::lend(const streams::inflow::tagged_block& next) {
  const auto from = inputs_.find(next.input);
  input& its = from->second;
  const auto give_back = [node = known_.share(transport_.node), registry = registry_,
                          keep = its.memory, stream = plan_->id,
                          number = next.input](std::byte* memory) {
    node.post(forward<stream_registry, return_block>{registry, {stream, number, memory}});
  };
  block lent{block_kind::data, its.writer, next.key, next.bytes,
             detail::access::make_buffer({next.memory, give_back}, next.bytes)};
  ++its.lent;
  flow_.take(next);
  review(from);
  return lent;
}

block stream_reader::take_event() {
  const event first = std::move(events_.front());
  events_.pop_front();
  return {.kind = first.why ? block_kind::writer_lost : block_kind::writer_closed,
          .writer = first.writer,
          .reason = first.why ? first.why->cause : ""};
}

void stream_reader::fail_takers() {
  const users_code inside;
  for (const taker& each : std::exchange(takers_, {}))
    if (each.op != nullptr)
      fail(known_, *each.op, stream_closed());
    else
      send_to(*each.actor->get(), block{.reason = stream_closed().cause});
}

void stream_reader::on(const report_waits& request) {
  std::vector<std::string> writers;
  for (const peer each : awaited_)
    writers.push_back(known_.partitions.name_of(each) + ", which has not made its end");
  for (const auto& [number, each] : inputs_)
    if (!each.is_over)
      writers.push_back(known_.partitions.name_of(each.writer) +
                        (each.lent == each.buffers ? ", whose buffers are all borrowed" : ""));
  writers.resize(std::min<std::size_t>(writers.size(), 8));
  const std::string detail = writers.empty()
                                 ? "it has no writer"
                                 : fmt::format("it waits for {}", fmt::join(writers, "; "));
  for (const taker& each : takers_) {
    if (each.op != nullptr)
      request.report->add(*each.op, detail);
    else
      request.report->add(
          fmt::format("an actor's demand on the stream {:?}: {}", plan_->name, detail));
  }
}

} // namespace troupe::actors
