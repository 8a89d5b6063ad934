// How a stream's outputs end: by a close, or by the loss of a reader.

#include <fmt/format.h>

#include "actors/services/stream/registry.hpp"
#include "actors/services/stream/writer.hpp"

namespace troupe::actors {

void stream_writer::say(const output& to, streams::control_message::purpose what,
                        std::uint64_t amount) {
  send_stream_control(transport_, to.reader, {what, plan_->name_key, plan_->id, amount});
}

void stream_writer::on(control_heard heard) {
  using enum streams::control_message::purpose;
  const auto place = indices_.find(heard.from);
  if (place == indices_.end() || outputs_[place->second].loss)
    return;
  const std::size_t index = place->second;
  const streams::control_message& said = heard.said;
  if (said.what == grant || said.what == leave) {
    outputs_[index].has_answered = true;
    const std::uint64_t granted = said.what == grant ? said.amount : flow_.of(index).granted;
    if (!flow_.grant(index, granted, said.acknowledged))
      return transport_.break_link(heard.from, "it has miscounted a stream's blocks");
    if (said.what == leave) {
      lose(index, errc::peer_lost, "has stopped reading", true);
      end_output(index);
    }
    return advance();
  }
  refused_by_ = index;
  outputs_[index].is_ended = true;
  if (said.what == wrong_size)
    lose(index, errc::mismatch,
         fmt::format("reads blocks of {} bytes, but these have {}", said.amount,
                     plan_->options.block_size),
         false);
  else if (said.what == full)
    lose(index, errc::limit_exceeded,
         fmt::format("has no buffer for another writer; its stream_input_memory is {} bytes",
                     said.amount),
         false);
  else if (said.what == no_memory)
    lose(index, errc::out_of_memory,
         fmt::format("has no memory for {} bytes of input buffers", said.amount), false);
  else
    lose(index, errc::limit_exceeded,
         fmt::format("has {} writers, which is the limit", streams::max_writers), false);
  advance();
}

void stream_writer::on(const peer_down& peer) {
  const auto found = indices_.find(peer.id);
  if (found == indices_.end() || outputs_[found->second].loss)
    return;
  outputs_[found->second].is_ended = true;
  lose(found->second, errc::peer_lost, peer.why->cause,
       peer.why->how == protocols::loss::kind::left);
  advance();
}

/// A reader that goes with all that it was to get is no loss.
void stream_writer::lose(std::size_t index, errc code, const std::string& cause, bool is_orderly) {
  output& its = outputs_[index];
  its.unacknowledged = flow_.of(index).sent - flow_.of(index).acknowledged;
  if (has_ended_ && its.unacknowledged == 0 && its.has_answered)
    return;
  its.loss = fault{code, fmt::format("{} {}", known_.partitions.name_of(its.reader), cause)};
  for (const streams::outflow::tagged_block& dropped : flow_.lose(index)) {
    ++its.unacknowledged;
    free_slot(dropped.slot);
  }
  for (const std::size_t slot : std::exchange(its.stranded, {}))
    free_slot(slot);
  if (!is_orderly || its.unacknowledged != 0)
    unreported_.insert(index);
}

fault stream_writer::fault_of_output(std::size_t index) const {
  const output& its = outputs_[index];
  fault why = *its.loss;
  if (why.code == errc::peer_lost)
    why.cause += fmt::format(", with {} block{} unacknowledged", its.unacknowledged,
                             its.unacknowledged == 1 ? "" : "s");
  return why;
}

/// Finishes a flush or a close.
void stream_writer::report(operation& op) {
  if (refused_by_)
    unreported_.insert(*refused_by_);
  std::optional<fault> all;
  for (const std::size_t index : std::exchange(unreported_, {}))
    if (all)
      all->cause += "; " + fault_of_output(index).cause;
    else
      all = fault_of_output(index);
  all ? fail(known_, op, std::move(*all)) : finish(known_, op);
}

void stream_writer::list_lost(operation& op) {
  for (const output& each : outputs_)
    if (each.loss)
      result_of<std::vector<lost_reader>>(op).push_back(
          {each.reader, each.unacknowledged, each.loss->cause});
  finish(known_, op);
}

/// The writes that wait still get their turn.
void stream_writer::start_closing() {
  is_closed_ = true;
  std::erase_if(waiting_, [&](operation* op) {
    const stream_operation::action what = stream_call_of(*op).what;
    const bool is_futile =
        what == stream_operation::action::reserve || what == stream_operation::action::room;
    if (is_futile)
      fail(known_, *op, stream_closed());
    return is_futile;
  });
}

void stream_writer::on(drop_stream /*handle*/) {
  is_dropped_ = true;
  start_closing();
  advance();
}

void stream_writer::on(drain /*request*/) {
  is_hurried_ = owes_flush_ = true;
  start_closing();
  // Drafts may hold every buffer, and nobody can commit one now.
  if (unsent_.empty())
    for (operation* const op : std::exchange(waiting_, {}))
      fail(known_, *op, node_closed());
  advance();
}

void stream_writer::end_output(std::size_t index) {
  if (!std::exchange(outputs_[index].is_ended, true))
    say(outputs_[index],
        is_clean_ ? streams::control_message::purpose::end
                  : streams::control_message::purpose::abandon,
        flow_.of(index).sent);
}

void stream_writer::settle() {
  for (; !flushes_.empty() && (unsent_.empty() || *unsent_.begin() >= flushes_.front().second);
       flushes_.pop_front())
    report(*flushes_.front().first);
  if (!is_closed_ || !waiting_.empty() || !flow_.empty())
    return;
  if (!std::exchange(has_ended_, true))
    for (std::size_t index = 0; index < outputs_.size(); ++index)
      end_output(index);
  const auto is_settled = [&](std::size_t index) {
    return outputs_[index].loss ||
           (outputs_[index].has_answered && flow_.of(index).acknowledged == flow_.of(index).sent);
  };
  while (settled_ < outputs_.size() && is_settled(settled_))
    ++settled_;
  if (!unsent_.empty() || (settled_ < outputs_.size() && !is_hurried_))
    return;
  for (operation* const op : std::exchange(closes_, {}))
    settled_ < outputs_.size() && unreported_.empty() ? fail(known_, *op, node_closed())
                                                      : report(*op);
  if (std::exchange(owes_flush_, false))
    tell(registry_, stream_flushed{});
  if (std::exchange(is_dropped_, false))
    tell(registry_, writer_ended{plan_->id});
}

void stream_writer::on(const report_waits& request) {
  std::vector<std::string> readers;
  for (std::size_t index = 0; index < outputs_.size() && readers.size() < 8; ++index) {
    const std::uint64_t owed = flow_.of(index).sent - flow_.of(index).acknowledged;
    if (const output& its = outputs_[index]; !its.loss && (owed != 0 || !its.has_answered))
      readers.push_back(fmt::format("{} has {}", known_.partitions.name_of(its.reader),
                                    its.has_answered ? fmt::format("{} unacknowledged", owed)
                                                     : "not made its end"));
  }
  const std::string detail = fmt::format("{}", fmt::join(readers, "; "));
  for (operation* const op : waiting_)
    request.report->add(*op, detail);
  for (const auto& [op, before] : flushes_)
    request.report->add(*op, detail);
  for (operation* const op : closes_)
    request.report->add(*op, detail);
}

} // namespace troupe::actors
