#include "actors/services/copy/hop.hpp"

#include <algorithm>

#include "actors/services/copy/channel.hpp"
#include "actors/services/copy/pipeline.hpp"

namespace troupe::actors {
namespace {

constexpr std::uint64_t endless = ~std::uint64_t{0};

constexpr std::uint64_t next_multiple(std::uint64_t position, std::uint64_t unit) noexcept {
  return position - position % unit + unit;
}

} // namespace

void hop::on(start_hop start) {
  task_ = start.task;
  length_ = task_->bytes.value_or(endless);
  started_ = 0;
  readable_ = task_->before != nullptr ? 0 : endless;
  writable_ = task_->after != nullptr ? task_->work.to.memory.size : endless;
  is_finished_ = false;
  failure_.reset();
  window_ = task_->crossing && task_->crossing->run < task_->step ? 64 : 4;
  // Only the length of a piece of objects tells whether another follows.
  if (!task_->bytes)
    window_ = 1;
  advance();
}

void hop::on(filled stream) {
  readable_ = stream.position;
  if (stream.is_end)
    length_ = stream.position;
  advance();
}

void hop::on(emptied stream) {
  if (task_ != nullptr)
    writable_ = stream.position + task_->work.to.memory.size;
  advance();
}

/// Where the next piece ends, if it can start.
std::optional<std::uint64_t> hop::next_end() const noexcept {
  if (failure_ || is_finished_ || pieces_.size() >= window_ ||
      (task_->bytes && started_ == length_))
    return std::nullopt;
  const drivers::hop_work& work = task_->work;
  const bool is_lone_on_gpu =
      !task_->crossing && task_->before == nullptr && task_->after == nullptr &&
      (work.from.kind() == memory_kind::gpu || work.to.kind() == memory_kind::gpu);
  std::uint64_t end =
      is_lone_on_gpu ? length_ : std::min(length_, next_multiple(started_, task_->step));
  if (task_->crossing)
    end = std::min(end, next_multiple(started_, task_->crossing->run));
  return end <= std::min(readable_, writable_) ? std::optional{end} : std::nullopt;
}

void hop::advance() {
  if (task_ == nullptr)
    return;
  while (const auto end = next_end()) {
    in_flight& piece = pieces_.emplace_back(in_flight{std::exchange(started_, *end), *end});
    if (task_->crossing)
      cross(piece);
    else
      tell(task_->by,
           move_piece{{&task_->work, piece.begin, piece.end, piece.end == length_, this}});
  }
  if (pieces_.empty() && (is_finished_ || failure_))
    tell(pipeline_, hop_ended{std::exchange(task_, nullptr)->copy,
                              is_finished_ ? std::nullopt : std::move(failure_)});
}

/// A piece is a message, and so takes whichever protocol suits the link.
void hop::cross(in_flight& piece) {
  const drivers::hop_work& work = task_->work;
  const bool sends = task_->crossing->sends;
  detail::placement memory;
  work.for_each_box(piece.begin, piece.end, [&](const copies::box& run, std::uint64_t /*at*/) {
    memory =
        detail::part_of((sends ? work.from : work.to).memory, sends ? run.from : run.to, run.run);
  });
  // Pinned memory is the host's, to a driver.
  if (!detail::is_on_gpu(memory))
    memory.form = nullptr;
  piece.crossing = &make_transfer(sends ? operation::type::send : operation::type::receive,
                                  task_->crossing->other, copies::piece_context(task_->copy), 0,
                                  std::move(memory));
  piece.crossing->edit_extras().is_staged = true;
  piece.crossing->edit_extras().due = task_->crossing->due;
  transport_.start(piece.crossing->report_to(this, piece.begin));
}

void hop::on(transfer_done piece) {
  const transfer_ptr op{piece.op};
  const peer other = op->with;
  const fault* const why = op->failure();
  std::ranges::find(pieces_, piece.op, &in_flight::crossing)->crossing = nullptr;
  if (why != nullptr && why->code == errc::peer_lost)
    stop({why->code, other, "has gone"});
  else if (why != nullptr)
    stop({why->code, known_.self, "cannot move a piece: " + why->cause});
  else if (op->bytes != op->where.size && task_->bytes)
    stop({errc::truncated, other, "has sent a piece that is too short"});
  note_done(op->cookie, op->cookie + op->bytes);
}

void hop::on(piece_moved piece) {
  if (auto& why = piece.outcome.failure)
    stop({why->code, known_.self, std::move(why->cause)});
  note_done(piece.outcome.done.begin, piece.outcome.done.end);
}

/// Pieces finish in any order. The neighbouring hops hear only of the finished prefix of the
/// stream.
void hop::note_done(std::uint64_t begin, std::uint64_t end) {
  in_flight& piece = *std::ranges::find(pieces_, begin, &in_flight::begin);
  piece.is_done = true;
  piece.end = end;
  std::optional<std::uint64_t> position;
  for (; !pieces_.empty() && pieces_.front().is_done; pieces_.pop_front())
    position = pieces_.front().end;
  if (position && !failure_) {
    is_finished_ = task_->bytes ? *position == length_ : end - begin < task_->step;
    if (task_->after != nullptr)
      tell(task_->after, filled{*position, is_finished_});
    if (task_->before != nullptr)
      tell(task_->before, emptied{*position});
  }
  advance();
}

void hop::on(stop_hop /*request*/) {
  stop({errc::cancelled, known_.self});
  advance();
}

void hop::stop(copies::wire_fault why) {
  if (failure_)
    return;
  failure_ = std::move(why);
  for (const in_flight& each : pieces_)
    if (each.crossing != nullptr)
      transport_.cancel(*each.crossing);
}

} // namespace troupe::actors
