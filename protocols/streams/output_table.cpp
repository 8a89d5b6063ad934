#include "protocols/streams/output_table.hpp"

#include <utility>

#include <fmt/format.h>

namespace troupe::streams {

output_table::output_table(actions& owner, const settings& given, std::span<const peer> readers)
    : owner_{owner}, settings_{given}, flow_{readers.size(), given.writing, given.slots,
                                             given.seed},
      serials_(given.slots) {
  for (const peer each : readers) {
    indices_[each] = outputs_.size();
    outputs_.push_back({each});
  }
  for (std::size_t slot = given.slots; slot-- > 0;)
    free_.push_back(slot);
}

void output_table::attach() {
  for (const output& each : outputs_) {
    send_to(each, control_message::purpose::attach, settings_.block_size);
    owner_.watch_link(each.reader);
  }
}

void output_table::send_to(const output& to, control_message::purpose what, std::uint64_t amount) {
  owner_.send_control(to.reader, {what, settings_.name, settings_.writer, amount});
}

std::size_t output_table::take_slot() noexcept {
  const std::size_t slot = free_.back();
  free_.pop_back();
  return slot;
}

void output_table::free_slot(std::size_t slot) {
  unsent_.erase(serials_[slot]);
  free_.push_back(slot);
}

std::optional<protocols::fault> output_table::obstacle_to(std::uint64_t key, bool has_key) const {
  std::optional<std::size_t> obstacle = refused_by_;
  if (!obstacle && (has_key || settings_.writing != balance::by_key))
    obstacle = flow_.obstacle_to(key);
  return obstacle ? std::optional{fault_of_output(*obstacle)} : std::nullopt;
}

void output_table::enqueue(const outflow::tagged_block& filled) {
  unsent_.insert(serials_[filled.slot] = written_++);
  flow_.add(filled);
}

void output_table::commit(const outflow::tagged_block& filled) {
  if (const auto obstacle = flow_.obstacle_to(filled.key)) {
    ++outputs_[*obstacle].unacknowledged;
    unreported_.insert(*obstacle);
    free_.push_back(filled.slot);
  } else {
    enqueue(filled);
  }
}

void output_table::send_granted() {
  while (const auto leaving = flow_.next())
    owner_.send_block(outputs_[*leaving->output].reader, *leaving);
}

/// Whether the stream has ended and the reader has acknowledged every block. Nothing that happens
/// to the reader after that is a loss.
bool output_table::has_read_all(std::size_t index) const noexcept {
  return has_ended_ && outputs_[index].has_answered &&
         flow_.of(index).acknowledged == flow_.of(index).sent;
}

/// A send that the reader's loss has failed keeps its slot until `lose`, since the reader's last
/// acknowledgements come before that event.
void output_table::finish_send(peer reader, std::size_t slot, const protocols::fault* why) {
  const std::size_t index = indices_.at(reader);
  flow_.arrive(index);
  if (why == nullptr || outputs_[index].loss || has_read_all(index))
    return free_slot(slot);
  outputs_[index].stranded.push_back(slot);
  if (why->code != errc::peer_lost)
    lose_output(index, {why->code, "cannot be sent a block: " + why->cause}, false);
}

bool output_table::hear(peer from, const control_message& said) {
  using enum control_message::purpose;
  const auto place = indices_.find(from);
  if (place == indices_.end() || outputs_[place->second].loss)
    return false;
  const std::size_t index = place->second;
  if (said.what != grant && said.what != leave) {
    if (has_read_all(index))
      return false;
    refused_by_ = index;
    outputs_[index].is_ended = true;
    lose_output(index, fault_of_refusal(said), false);
    return true;
  }
  outputs_[index].has_answered = true;
  const std::uint64_t granted = said.what == grant ? said.amount : flow_.of(index).granted;
  if (!flow_.grant(index, granted, said.acknowledged)) {
    owner_.break_link(from, "it has miscounted a stream's blocks");
    return false;
  }
  if (said.what == leave) {
    lose_output(index, {errc::peer_lost, "has stopped reading"}, true);
    end_output(index);
  }
  return true;
}

protocols::fault output_table::fault_of_refusal(const control_message& said) const {
  using enum control_message::purpose;
  if (said.what == wrong_size)
    return {errc::mismatch, fmt::format("reads blocks of {} bytes, but these have {}", said.amount,
                                        settings_.block_size)};
  if (said.what == full)
    return {errc::limit_exceeded,
            fmt::format("has no buffer for another writer; its stream_input_memory is {} bytes",
                        said.amount)};
  if (said.what == no_memory)
    return {errc::out_of_memory,
            fmt::format("has no memory for {} bytes of input buffers", said.amount)};
  return {errc::limit_exceeded, fmt::format("has {} writers, which is the limit", max_writers)};
}

bool output_table::lose(peer id, const std::string& cause, bool is_orderly) {
  const auto found = indices_.find(id);
  if (found == indices_.end() || outputs_[found->second].loss)
    return false;
  outputs_[found->second].is_ended = true;
  lose_output(found->second, {errc::peer_lost, cause}, is_orderly);
  return true;
}

void output_table::lose_output(std::size_t index, const protocols::fault& why, bool is_orderly) {
  output& its = outputs_[index];
  its.unacknowledged = flow_.of(index).sent - flow_.of(index).acknowledged;
  for (const std::size_t slot : std::exchange(its.stranded, {}))
    free_slot(slot);
  if (has_read_all(index))
    return;
  its.loss =
      protocols::fault{why.code, fmt::format("{} {}", owner_.name_of(its.reader), why.cause)};
  for (const outflow::tagged_block& dropped : flow_.lose(index)) {
    ++its.unacknowledged;
    free_slot(dropped.slot);
  }
  if (!is_orderly || its.unacknowledged != 0)
    unreported_.insert(index);
}

void output_table::end_output(std::size_t index) {
  if (!std::exchange(outputs_[index].is_ended, true))
    send_to(outputs_[index],
            is_clean_ ? control_message::purpose::end : control_message::purpose::abandon,
            flow_.of(index).sent);
}

bool output_table::try_end() {
  if (!flow_.empty())
    return false;
  if (!std::exchange(has_ended_, true))
    for (std::size_t index = 0; index < outputs_.size(); ++index)
      end_output(index);
  while (settled_ < outputs_.size() && (outputs_[settled_].loss || has_read_all(settled_)))
    ++settled_;
  return unsent_.empty();
}

protocols::fault output_table::fault_of_output(std::size_t index) const {
  const output& its = outputs_[index];
  protocols::fault why = *its.loss;
  if (why.code == errc::peer_lost)
    why.cause += fmt::format(", with {} block{} unacknowledged", its.unacknowledged,
                             its.unacknowledged == 1 ? "" : "s");
  return why;
}

std::optional<protocols::fault> output_table::take_losses() {
  if (refused_by_)
    unreported_.insert(*refused_by_);
  std::optional<protocols::fault> all;
  for (const std::size_t index : std::exchange(unreported_, {}))
    if (all)
      all->cause += "; " + fault_of_output(index).cause;
    else
      all = fault_of_output(index);
  return all;
}

std::vector<lost_reader> output_table::lost_readers() const {
  std::vector<lost_reader> lost;
  for (const output& each : outputs_)
    if (each.loss)
      lost.push_back({each.reader, each.unacknowledged, each.loss->cause});
  return lost;
}

std::string output_table::describe_waits() const {
  std::vector<std::string> readers;
  for (std::size_t index = 0; index < outputs_.size() && readers.size() < 8; ++index) {
    const std::uint64_t owed = flow_.of(index).sent - flow_.of(index).acknowledged;
    if (const output& its = outputs_[index]; !its.loss && (owed != 0 || !its.has_answered))
      readers.push_back(fmt::format("{} has {}", owner_.name_of(its.reader),
                                    its.has_answered ? fmt::format("{} unacknowledged", owed)
                                                     : "not made its end"));
  }
  return fmt::format("{}", fmt::join(readers, "; "));
}

} // namespace troupe::streams
