#include "protocols/streams/input_table.hpp"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include <fmt/format.h>

namespace troupe::streams {

input_table::input_table(actions& owner, const settings& given, std::span<const peer> mapped)
    : owner_{owner}, settings_{given}, flow_{given.reading, given.seed}, awaited_{mapped.begin(),
                                                                                  mapped.end()} {}

void input_table::attach(const attach_request& request) {
  using enum control_message::purpose;
  awaited_.erase(request.from);
  if (settings_.is_open && inputs_.size() + arrivals_.size() + events_.size() >= max_writers)
    owner_.send_control(request.from, {crowded, 0, request.writer});
  else if (request.block_size != settings_.block_size)
    refuse(request, wrong_size, settings_.block_size,
           {errc::mismatch, fmt::format("writes blocks of {} bytes, but these have {}",
                                        request.block_size, settings_.block_size)});
  else
    arrivals_.push_back(request);
}

void input_table::admit_writers() {
  const std::size_t most = settings_.is_open ? settings_.memory / settings_.stride
                                             : std::numeric_limits<std::size_t>::max();
  const auto will_free_some = [](const auto& each) {
    return each.second.buffers != 0 && (each.second.end || each.second.loss);
  };
  for (; !arrivals_.empty(); arrivals_.pop_front()) {
    const attach_request& next = arrivals_.front();
    // A writer sends no block without a grant, so a writer that has already ended needs no buffer.
    if (next.end || buffers_ < most)
      admit(next, next.end ? 0 : std::min(settings_.buffers_per_input, most - buffers_));
    else if (std::ranges::any_of(inputs_, will_free_some))
      return;
    else
      refuse(next, control_message::purpose::full, settings_.memory,
             {errc::limit_exceeded,
              fmt::format("was refused, since the buffers of others fill the stream_input_memory "
                          "of {} bytes",
                          settings_.memory)});
  }
}

void input_table::admit(const attach_request& request, std::size_t buffers) {
  input fresh{request.from, request.writer};
  fresh.buffers = buffers;
  fresh.end = request.end;
  if (buffers != 0) {
    const std::size_t bytes = buffers * settings_.stride;
    fresh.memory = owner_.allocate_buffers(bytes);
    if (fresh.memory == nullptr)
      return refuse(
          request, control_message::purpose::no_memory, bytes,
          {errc::out_of_memory, fmt::format("was refused, for lack of {} bytes of memory", bytes)});
  }
  const auto at = inputs_.emplace(admitted_++, std::move(fresh)).first;
  by_peer_.emplace(request.from, at->first);
  buffers_ += buffers;
  ++live_;
  for (std::size_t each = 0; each < buffers; ++each)
    post(at, at->second.memory.get() + each * settings_.stride);
  send_totals(at->second, control_message::purpose::grant);
  retire_if_done(at);
}

void input_table::refuse(const attach_request& request, control_message::purpose how,
                         std::uint64_t amount, protocols::fault why) {
  owner_.send_control(request.from, {how, 0, request.writer, amount});
  note_end(request.from, std::move(why));
}

void input_table::note_end(peer writer, std::optional<protocols::fault> why) {
  if (why)
    why->cause = fmt::format("{} {}", owner_.name_of(writer), why->cause);
  if (!first_loss_)
    first_loss_ = why;
  if (why || settings_.is_open)
    events_.push_back({writer, std::move(why)});
}

void input_table::post(input_at from, std::byte* memory) {
  input& its = from->second;
  // The entry comes first, so that a failure to allocate cannot leave a receive unrecorded.
  receive& entry = its.posted.emplace_back();
  try {
    entry.handle = owner_.post_receive(from->first, its.writer, its.context, memory);
  } catch (...) {
    its.posted.pop_back();
    throw;
  }
  ++its.granted;
}

void input_table::send_totals(const input& to, control_message::purpose what) {
  if (!to.loss)
    owner_.send_control(to.writer, {what, 0, to.context, to.granted, to.acknowledged});
}

/// A short block can land before a long block that was sent first.
void input_table::land(std::uint64_t number, receive_handle handle) {
  const auto from = inputs_.find(number);
  input& its = from->second;
  std::ranges::find(its.posted, handle, &receive::handle)->has_finished = true;
  for (; !its.posted.empty() && its.posted.front().has_finished; its.posted.pop_front()) {
    const receive_result result = owner_.collect_receive(its.posted.front().handle);
    if (result.failure == errc::truncated)
      owner_.break_link(its.writer, "it has sent a block beyond its stream's size");
    its.has_gap = its.has_gap || result.failure.has_value();
    if (its.has_gap)
      continue;
    ++its.landed;
    if (!is_stopped_)
      flow_.add({number, result.memory, result.bytes, result.key});
  }
  retire_if_done(from);
}

bool input_table::hear_end(peer from, const control_message& said) {
  const auto miscounted = [&] {
    owner_.break_link(from, "it has miscounted a stream's blocks");
    return false;
  };
  for (attach_request& each : arrivals_) {
    if (each.from != from || each.writer != said.writer)
      continue;
    // It has had no grant, so blocks that it claims would be waited for in vain.
    if (each.end || said.amount != 0)
      return miscounted();
    each.end = writer_end::of(said);
  }
  const auto [first, last] = by_peer_.equal_range(from);
  const auto found = std::find_if(first, last, [&](const auto& each) {
    return inputs_.at(each.second).context == said.writer;
  });
  if (found == last)
    return true;
  const auto at = inputs_.find(found->second);
  input& its = at->second;
  if (its.end || said.amount > its.granted || said.amount < its.landed)
    return miscounted();
  its.end = writer_end::of(said);
  for (std::uint64_t number = its.granted - its.posted.size(); const receive& each : its.posted)
    if (number++ >= said.amount)
      owner_.cancel_receive(each.handle);
  retire_if_done(at);
  return true;
}

void input_table::lose(peer id, const std::string& cause) {
  const auto is_cut_off = [&](const attach_request& each) { return each.from == id && !each.end; };
  if (std::erase_if(arrivals_, is_cut_off) + awaited_.erase(id) != 0)
    note_end(id, protocols::fault{errc::peer_lost, cause});
  for (auto [each, last] = by_peer_.equal_range(id); each != last;) {
    const auto from = inputs_.find(each++->second);
    from->second.loss = cause;
    retire_if_done(from);
  }
}

input_table::ready_block input_table::choose() {
  const inflow::tagged_block next = flow_.choose();
  return {next, inputs_.find(next.input)};
}

void input_table::consume(const ready_block& chosen) {
  flow_.take(chosen);
  acknowledge(chosen.from, chosen.memory);
}

void input_table::lend(const ready_block& chosen) {
  ++chosen.from->second.lent;
  flow_.take(chosen);
  retire_if_done(chosen.from);
}

bool input_table::give_back(std::uint64_t number, std::byte* memory) {
  const auto from = inputs_.find(number);
  if (from == inputs_.end() || is_stopped_)
    return false;
  --from->second.lent;
  acknowledge(from, memory);
  return true;
}

void input_table::acknowledge(input_at from, std::byte* memory) {
  input& its = from->second;
  ++its.acknowledged;
  if (!its.end && !its.loss)
    post(from, memory);
  send_totals(its, control_message::purpose::grant);
  retire_if_done(from);
}

input_table::event input_table::take_event() {
  event first = std::move(events_.front());
  events_.pop_front();
  return first;
}

/// Ends an input that has no more blocks to give, and frees the input once its buffers are back.
void input_table::retire_if_done(input_at from) {
  input& its = from->second;
  const bool is_whole = its.end && its.landed == its.end->blocks;
  if (!its.posted.empty() || flow_.has_any_of(from->first) || (!is_whole && !its.loss))
    return;
  if (!std::exchange(its.is_over, true)) {
    --live_;
    if (is_whole && its.end->is_clean)
      note_end(its.writer, std::nullopt);
    else
      note_end(its.writer,
               protocols::fault{errc::peer_lost,
                                is_whole ? "has left the stream without closing it" : *its.loss});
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
void input_table::stop(bool is_orderly) {
  is_stopped_ = true;
  flow_.clear();
  for (const attach_request& each : std::exchange(arrivals_, {}))
    owner_.send_control(each.from, {control_message::purpose::leave, 0, each.writer});
  for (auto each = inputs_.begin(); each != inputs_.end();) {
    // The caller has the lent blocks, and may well drop them after the stream.
    each->second.acknowledged += is_orderly ? each->second.lent : 0;
    each->second.lent = 0;
    send_totals(each->second, control_message::purpose::leave);
    retire_if_done(each++);
  }
}

std::string input_table::describe_waits() const {
  std::vector<std::string> writers;
  writers.reserve(awaited_.size() + live_);
  for (const peer each : awaited_)
    writers.push_back(owner_.name_of(each) + ", which has not made its end");
  for (const auto& [number, each] : inputs_)
    if (!each.is_over)
      writers.push_back(owner_.name_of(each.writer) +
                        (each.lent == each.buffers ? ", whose buffers are all borrowed" : ""));
  writers.resize(std::min<std::size_t>(writers.size(), 8));
  return writers.empty() ? "it has no writer"
                         : fmt::format("it waits for {}", fmt::join(writers, "; "));
}

} // namespace troupe::streams
