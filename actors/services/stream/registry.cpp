#include "actors/services/stream/registry.hpp"

#include <algorithm>
#include <array>
#include <vector>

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
  if (directory_.is_closed())
    return;
  if (plan.reads()) {
    auto* const actor = &home().spawn<stream_reader>(transport_, this, request.plan);
    readers_[plan.id] = {actor};
    for (const streams::attach_request& early : directory_.add_reader(
             plan.id, plan.name_key, plan.options.open, plan.options.from.partners()))
      attach_writer(plan.name_key, early);
    tell(actor, request);
  }
  if (plan.writes())
    tell(writers_[plan.id] = &home().spawn<stream_writer>(transport_, this, request.plan), request);
}

void stream_registry::on(start_operation call) {
  stream_operation& op = stream_call_of(*call.op);
  if (directory_.is_closed() && op.what != stream_operation::action::list_lost) {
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
  directory_.stop_reader(request.stream);
  tell(its.actor, request);
}

void stream_registry::on(drop_stream handle) {
  if (stream_writer* const actor = writer_of(handle.stream))
    tell(actor, handle);
}

void stream_registry::on(reader_ended reader) {
  directory_.remove_reader(reader.stream);
  home().dismiss(*readers_.extract(reader.stream).mapped().actor);
  known_.progress.poll_before_leaving();
}

void stream_registry::on(writer_ended writer) {
  home().dismiss(*writers_.extract(writer.stream).mapped());
  known_.progress.poll_before_leaving();
}

/// Readers stop first, or two nodes that write to each other would both wait.
void stream_registry::on(drain request) {
  const std::vector<streams::attach_request> early = directory_.close();
  for (const auto& [stream, its] : readers_)
    on(stop_reading{stream, true});
  for (const streams::attach_request& each : early)
    transport_.send(each.from, streams::control_message{streams::control_message::purpose::leave, 0,
                                                        each.writer});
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
  if (directory_.is_closed())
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

void stream_registry::on(control_arrived message) {
  using enum streams::control_message::purpose;
  const auto decoded = transport_.read<streams::control_message>(message, "a stream");
  if (!decoded)
    return;
  const streams::control_message& said = *decoded;
  const peer from = message.from->id;
  if (said.what == attach) {
    attach_writer(said.name, {from, said.writer, said.amount});
  } else if (said.what == end || said.what == abandon) {
    for (const std::uint64_t stream : directory_.hear_end(from, said))
      tell(readers_.at(stream).actor, control_heard{from, said});
  } else if (said.what == streams::control_message::purpose::seek) {
    if (directory_.has_open_reader(said.name))
      transport_.send(from, streams::control_message{found, said.name});
  } else if (said.what == found) {
    while (const auto find = finds_.extract(said.name)) {
      result_of<peer>(*find.mapped()) = from;
      finish(known_, *find.mapped());
    }
  } else if (stream_writer* const actor = writer_of(said.writer)) {
    tell(actor, control_heard{from, said});
  }
}

void stream_registry::attach_writer(std::uint64_t name, const streams::attach_request& request) {
  const auto [reader, refusal] = directory_.attach(name, request);
  if (reader)
    tell(readers_.at(*reader).actor, add_writer{request});
  else if (refusal)
    transport_.send(request.from, streams::control_message{*refusal, 0, request.writer});
}

void stream_registry::on(const peer_down& peer) {
  directory_.lose(peer.id);
  for (const auto& [stream, its] : readers_)
    tell(its.actor, peer);
  for (const auto& [stream, actor] : writers_)
    tell(actor, peer);
}

/// Asks every node for the stream, again and again, so that no node has to remember the question
/// and new members hear it.
void stream_registry::seek(std::uint64_t name, std::chrono::milliseconds interval) {
  const streams::control_message question{streams::control_message::purpose::seek, name};
  for (const member& each : members_.members())
    transport_.send(each.id, question);
  for (int rank = 0; !known_.is_member && rank < known_.universe.size; ++rank)
    transport_.send(known_.universe.peer_of(rank), question);
  on(run_later{timers::clock::now() + interval, [this, name, interval] {
                 if (finds_.contains(name))
                   seek(name, std::min(2 * interval, std::chrono::milliseconds{500}));
               }});
}

} // namespace troupe::actors
