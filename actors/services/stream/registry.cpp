// The stream registry's part in this node's own streams.

#include "actors/services/stream/registry.hpp"

#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/runtime/blocking.hpp"
#include "actors/services/stream/reader.hpp"
#include "actors/services/stream/writer.hpp"
#include "protocols/name_hash.hpp"

namespace troupe::actors {

std::string stream_operation::describe() const {
  constexpr std::array calls{"write to",  "wait for a buffer of", "wait for room in", "flush of",
                             "close of",  "question about",       "read of",          "read of",
                             "search for"};
  return fmt::format("{} the stream {:?}", calls.at(static_cast<std::size_t>(what)), name.text());
}

stream_registry::reading* stream_registry::reader_named(std::uint64_t name) {
  for (auto [each, last] = names_.equal_range(name); each != last; ++each)
    if (reading& found = readers_.at(each->second); !found.is_stopped)
      return &found;
  return nullptr;
}

stream_reader* stream_registry::reader_of(std::uint64_t stream) const {
  const auto found = readers_.find(stream);
  return found != readers_.end() && !found->second.is_stopped ? found->second.actor : nullptr;
}

stream_writer* stream_registry::writer_of(std::uint64_t stream) const {
  const auto found = writers_.find(stream);
  return found != writers_.end() ? found->second : nullptr;
}

void stream_registry::on(const open_stream& request) {
  const stream_plan& plan = *request.plan;
  if (is_closed_)
    return;
  if (plan.reads()) {
    reading& its = readers_[plan.id] = {
        &home().spawn<stream_reader>(transport_, this, request.plan), request.plan};
    names_.emplace(plan.name_key, plan.id);
    for (const peer each : plan.options.from.partners())
      its.mapped[each] = false;
    std::vector<add_writer> early;
    for (auto [each, last] = early_.equal_range(plan.name_key); each != last;
         each = early_.erase(each))
      early.push_back(each->second);
    for (const add_writer& each : early)
      if (const auto refusal = attach_writer(plan.name_key, each))
        send_stream_control(transport_, each.from, {*refusal, 0, each.writer});
    tell(its.actor, request);
  }
  if (plan.writes())
    tell(writers_[plan.id] = &home().spawn<stream_writer>(transport_, this, request.plan), request);
}

void stream_registry::on(start_operation call) {
  stream_operation& op = stream_call_of(*call.op);
  if (is_closed_ && op.what != stream_operation::action::census) {
    fail(known_, op, node_closed());

  } else if (op.what == stream_operation::action::find) {
    const std::uint64_t name = protocols::name_hash(op.name.text());
    finds_.emplace(name, &op);
    seek(name, std::chrono::milliseconds{10});
  } else if (!op.is_for_inputs() && writer_of(op.stream) != nullptr) {
    tell(writer_of(op.stream), call);
  } else if (op.is_for_inputs() && reader_of(op.stream) != nullptr) {
    tell(reader_of(op.stream), call);
  } else {
    fail(known_, op, stream_closed());
  }
}

void stream_registry::on(cancel request) {
  stream_operation& op = stream_call_of(*request.op);
  if (op.what == stream_operation::action::find) {
    if (std::erase_if(finds_, [&](const auto& each) { return each.second == &op; }) != 0)
      fail(known_, op,
           request.why == errc::timed_out
               ? fault{errc::unknown_name, "no node had it open before the deadline"}
               : cancellation(request.why));
  } else if (!op.is_for_inputs() && writer_of(op.stream) != nullptr) {
    return tell(writer_of(op.stream), request);
  } else if (op.is_for_inputs() && reader_of(op.stream) != nullptr) {
    return tell(reader_of(op.stream), request);
  }
  release(op);
}

void stream_registry::on(commit_draft filled) {
  if (stream_writer* const actor = writer_of(filled.stream))
    tell(actor, filled);
}

void stream_registry::on(return_draft unused) {
  if (stream_writer* const actor = writer_of(unused.stream))
    tell(actor, unused);
}

void stream_registry::on(return_block block) {
  if (stream_reader* const actor = reader_of(block.stream))
    tell(actor, block);
}

void stream_registry::on(add_demand request) {
  const users_code inside;
  add_demand own = std::move(request);
  if (stream_reader* const actor = reader_of(own.stream))
    tell(actor, std::move(own));
  else
    seam::enqueue(*own.actor->get(), caf::make_message_id(),
                  caf::make_message(block{.reason = stream_closed().cause}),
                  known_.users.scheduling());
}

void stream_registry::on(stop_reading request) {
  if (reader_of(request.stream) == nullptr)
    return;
  reading& its = readers_.at(request.stream);
  its.is_stopped = true;
  for (const auto& [writer, has_attached] : its.mapped)
    if (!has_attached)
      missed_.emplace(its.plan->name_key, writer);
  tell(its.actor, request);
}

void stream_registry::on(drop_stream handle) {
  if (stream_writer* const actor = writer_of(handle.stream))
    tell(actor, handle);
}

void stream_registry::on(reader_ended reader) {
  const auto ended = readers_.extract(reader.stream);
  const auto [first, last] = names_.equal_range(ended.mapped().plan->name_key);
  names_.erase(
      std::find_if(first, last, [&](const auto& each) { return each.second == reader.stream; }));
  home().dismiss(*ended.mapped().actor);
  known_.progress.poll_before_leaving();
}

void stream_registry::on(writer_ended writer) {
  home().dismiss(*writers_.extract(writer.stream).mapped());
  known_.progress.poll_before_leaving();
}

/// Readers stop first, or two nodes that write to each other would both wait.
void stream_registry::on(drain request) {
  is_closed_ = true;
  for (const auto& [stream, its] : readers_)
    on(stop_reading{stream, true});
  for (const auto& [name, each] : std::exchange(early_, {}))
    send_stream_control(transport_, each.from,
                        {streams::control_message::purpose::leave, 0, each.writer});
  for (const auto& [name, op] : std::exchange(finds_, {}))
    fail(known_, *op, node_closed());
  for (const auto& [cookie, action] : std::exchange(timed_, {}))
    action();
  flushing_ = writers_.size();
  for (const auto& [stream, actor] : writers_)
    tell(actor, request);
  if (writers_.empty())
    transport_.report_drained();
}

void stream_registry::on(stream_flushed /*writer*/) {
  if (--flushing_ == 0)
    transport_.report_drained();
}

void stream_registry::on(run_later request) {
  if (is_closed_)
    return request.action();
  timed_.emplace(++last_cookie_, std::move(request.action));
  known_.progress.clocks().set(request.when, this, last_cookie_);
}

void stream_registry::on(timeout timer) {
  if (const auto due = timed_.extract(timer.cookie))
    due.mapped()();
}

void stream_registry::on(const report_waits& request) {
  for (const auto& [name, op] : finds_)
    request.report->add(*op);
  for (const auto& [stream, each] : readers_)
    tell(each.actor, request);
  for (const auto& [stream, actor] : writers_)
    tell(actor, request);
}

} // namespace troupe::actors
