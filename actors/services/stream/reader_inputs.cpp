// How a stream's writers attach, fill its buffers, and end.

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "actors/services/stream/reader.hpp"

namespace troupe::actors {

stream_reader::stream_reader(caf::actor_config& config, const service_context& transport,
                             stream_registry* registry, std::shared_ptr<const stream_plan> plan)
    : service_actor{config, transport}, registry_{registry}, plan_{std::move(plan)},
      flow_{plan_->options.reading, plan_->options.seed},
      awaited_{plan_->options.from.partners().begin(), plan_->options.from.partners().end()} {}

void stream_reader::on(const open_stream& /*request*/) {
  for (const peer each : awaited_)
    transport_.watch(each);
}

void stream_reader::on(const add_writer& writer) {
  using enum streams::control_message::purpose;
  awaited_.erase(writer.from);
  if (plan_->options.open &&
      inputs_.size() + arrivals_.size() + events_.size() >= streams::max_writers)
    send_stream_control(transport_, writer.from, {crowded, 0, writer.writer});
  else if (writer.block_size != plan_->options.block_size)
    refuse(writer, wrong_size, plan_->options.block_size,
           {errc::mismatch, fmt::format("writes blocks of {} bytes, but these have {}",
                                        writer.block_size, plan_->options.block_size)});
  else
    arrivals_.push_back(writer);
  advance();
}

void stream_reader::admit_writers() {
  const std::size_t most = plan_->options.open ? plan_->input_memory / plan_->stride()
                                               : std::numeric_limits<std::size_t>::max();
  const auto will_free_some = [](const auto& each) {
    return each.second.buffers != 0 && (each.second.end || each.second.gone);
  };
  for (; !arrivals_.empty(); arrivals_.pop_front()) {
    const add_writer& next = arrivals_.front();
    // Without a grant it has sent no block, so one that has ended needs no buffer.
    if (next.end || buffers_ < most)
      admit(next, next.end ? 0 : std::min(plan_->input_buffers, most - buffers_));
    else if (std::ranges::any_of(inputs_, will_free_some))
      return;
    else
      refuse(next, streams::control_message::purpose::full, plan_->input_memory,
             {errc::limit_exceeded,
              fmt::format("was refused, since the buffers of others fill the stream_input_memory "
                          "of {} bytes",
                          plan_->input_memory)});
  }
}

void stream_reader::admit(const add_writer& writer, std::size_t buffers) {
  input fresh{writer.from, writer.writer};
  fresh.buffers = buffers;
  fresh.end = writer.end;
  if (buffers != 0) {
    const std::size_t bytes = buffers * plan_->stride();
    fresh.memory = {static_cast<std::byte*>(std::aligned_alloc(64, bytes)), &std::free};
    if (fresh.memory == nullptr)
      return refuse(
          writer, streams::control_message::purpose::no_memory, bytes,
          {errc::out_of_memory, fmt::format("was refused, for lack of {} bytes of memory", bytes)});
  }
  const auto at = inputs_.emplace(admitted_++, std::move(fresh)).first;
  by_peer_.emplace(writer.from, at->first);
  buffers_ += buffers;
  ++live_;
  for (std::size_t each = 0; each < buffers; ++each)
    post(at, at->second.memory.get() + each * plan_->stride());
  say(at->second, streams::control_message::purpose::grant);
  review(at);
}

void stream_reader::refuse(const add_writer& writer, streams::control_message::purpose how,
                           std::uint64_t amount, fault why) {
  send_stream_control(transport_, writer.from, {how, 0, writer.writer, amount});
  note_end(writer.from, std::move(why));
}

void stream_reader::note_end(peer writer, std::optional<fault> why) {
  if (why)
    why->cause = fmt::format("{} {}", known_.partitions.name_of(writer), why->cause);
  if (!first_loss_)
    first_loss_ = why;
  if (why || plan_->options.open)
    events_.push_back({writer, std::move(why)});
}

void stream_reader::post(input_at from, std::byte* memory) {
  input& its = from->second;
  transfer& op = make_transfer(operation::type::receive, its.writer, its.context, any_tag,
                               {memory, plan_->options.block_size});
  its.posted.push_back({&op});
  ++its.granted;
  transport_.start(op.report_to(this, from->first));
}

void stream_reader::say(const input& to, streams::control_message::purpose what) {
  if (!to.gone)
    send_stream_control(transport_, to.writer, {what, 0, to.context, to.granted, to.acknowledged});
}

/// A short block can land before a long one that was sent first.
void stream_reader::on(transfer_done block) {
  const auto from = inputs_.find(block.op->cookie);
  input& its = from->second;
  std::ranges::find(its.posted, block.op, &receive::op)->has_finished = true;
  for (; !its.posted.empty() && its.posted.front().has_finished; its.posted.pop_front()) {
    const transfer_ptr op{its.posted.front().op};
    if (op->failure() != nullptr && op->failure()->code == errc::truncated)
      transport_.break_link(its.writer, "it has sent a block beyond its stream's size");
    its.has_gap = its.has_gap || op->failure() != nullptr;
    if (its.has_gap)
      continue;
    ++its.landed;
    if (!is_stopped_)
      flow_.add({from->first, op->where.base, op->bytes, op->tag});
  }
  review(from);
  advance();
}

void stream_reader::on(return_block block) {
  const auto from = inputs_.find(block.input);
  if (from == inputs_.end() || is_stopped_)
    return;
  --from->second.lent;
  acknowledge(from, block.memory);
  advance();
}

void stream_reader::acknowledge(input_at from, std::byte* memory) {
  input& its = from->second;
  ++its.acknowledged;
  if (!its.end && !its.gone)
    post(from, memory);
  say(its, streams::control_message::purpose::grant);
  review(from);
}

void stream_reader::on(control_heard heard) {
  for (add_writer& each : arrivals_)
    if (each.from == heard.from && each.writer == heard.said.writer)
      each.end = writer_end::of(heard.said);
  const auto [first, last] = by_peer_.equal_range(heard.from);
  const auto found = std::find_if(first, last, [&](const auto& each) {
    return inputs_.at(each.second).context == heard.said.writer;
  });
  if (found != last) {
    const auto from = inputs_.find(found->second);
    input& its = from->second;
    if (its.end || heard.said.amount > its.granted || heard.said.amount < its.landed)
      return transport_.break_link(heard.from, "it has miscounted a stream's blocks");
    its.end = writer_end::of(heard.said);
    for (std::uint64_t number = its.granted - its.posted.size(); const receive& each : its.posted)
      if (number++ >= heard.said.amount)
        transport_.cancel(*each.op);
    review(from);
  }
  advance();
}

void stream_reader::on(const peer_down& peer) {
  const auto is_cut_off = [&](const add_writer& each) { return each.from == peer.id && !each.end; };
  if (std::erase_if(arrivals_, is_cut_off) + awaited_.erase(peer.id) != 0)
    note_end(peer.id, fault{errc::peer_lost, peer.why->cause});
  for (auto [each, last] = by_peer_.equal_range(peer.id); each != last;) {
    const auto from = inputs_.find(each++->second);
    from->second.gone = peer.why->cause;
    review(from);
  }
  advance();
}

/// Ends the input once it has no more to give, and frees it once its buffers are back.
void stream_reader::review(input_at from) {
  input& its = from->second;
  const bool is_whole = its.end && its.landed == its.end->blocks;
  if (!its.posted.empty() || flow_.has_any_of(from->first) || (!is_whole && !its.gone))
    return;
  if (!std::exchange(its.is_over, true)) {
    --live_;
    if (is_whole && its.end->is_clean)
      note_end(its.writer, std::nullopt);
    else
      note_end(its.writer, fault{errc::peer_lost,
                                 is_whole ? "has left the stream without closing it" : *its.gone});
  }
  if (its.lent != 0)
    return;
  buffers_ -= its.buffers;
  const auto [first, last] = by_peer_.equal_range(its.writer);
  by_peer_.erase(
      std::find_if(first, last, [&](const auto& each) { return each.second == from->first; }));
  inputs_.erase(from);
}

/// The receives stay posted until each writer has answered, so that no block is unexpected.
void stream_reader::on(stop_reading request) {
  is_stopped_ = true;
  flow_.clear();
  for (const add_writer& each : std::exchange(arrivals_, {}))
    send_stream_control(transport_, each.from,
                        {streams::control_message::purpose::leave, 0, each.writer});
  for (auto each = inputs_.begin(); each != inputs_.end();) {
    // The caller has these, and may well drop them after the stream.
    each->second.acknowledged += request.is_orderly ? each->second.lent : 0;
    each->second.lent = 0;
    say(each->second, streams::control_message::purpose::leave);
    review(each++);
  }
  fail_takers();
  advance();
}

} // namespace troupe::actors
