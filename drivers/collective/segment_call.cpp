#include "drivers/collective/segment_call.hpp"

#include <algorithm>

#include "protocols/copy.hpp"

namespace troupe::drivers {
namespace {

/// Whether a step has a piece for each other rank.
constexpr bool deals(collective_kind kind) noexcept {
  return kind == collective_kind::scatter || kind == collective_kind::alltoall;
}

/// Which of the pieces that `dealer` has written is for `rank`.
constexpr std::size_t piece_for(std::size_t rank, std::size_t dealer) noexcept {
  return rank < dealer ? rank : rank - 1;
}

void copy_unless_there(std::byte* to, const std::byte* from, std::size_t bytes) noexcept {
  if (to != from)
    protocols::copy_bytes(to, from, bytes);
}

} // namespace

bool segment_call::fits(collective_kind kind, std::uint64_t bytes, int ranks) noexcept {
  // With a piece for each rank, steps are so many that messages do better.
  if (deals(kind) && ranks > 2)
    return bytes <= (ranks > 16 ? 4 << 10 : 128 << 10);
  // Such a step moves a chunk, so this leaves ample room.
  return bytes <= shared_segment::max_steps * 1024;
}

void segment_call::begin(const collective_request& call) noexcept {
  call_ = &call;
  read_ = 0;
  steps_ = 1;
  piece_ = call.bytes;
  shares_out_ = is_long_ = false;
  is_brief_ = begin_brief(call);
  if (!is_brief_)
    begin_in_steps(call);
  segment_.look_ahead(at(0));
}

/// The calls whose latency matters most publish before they do anything else.
bool segment_call::begin_brief(const collective_request& call) noexcept {
  const shared_segment::step only{call.sequence, call.fingerprint, 0, false};
  const bool broadcasts = call.kind == collective_kind::broadcast;
  if ((call.kind != collective_kind::barrier && call.kind != collective_kind::allreduce &&
       !broadcasts) ||
      call.bytes > shared_segment::cell_bytes)
    return false;
  const bool gives = !broadcasts || call.root == segment_.rank();
  if (gives) {
    if (segment_.obstacle_to(only))
      return false;
    protocols::copy_bytes(segment_.data(segment_.rank(), only),
                          broadcasts ? call.output : call.input, call.bytes);
    segment_.publish(only, call, broadcasts);
  }
  gives_ = gives;
  written_ = 1;
  next_source_ = first_source_ = call.root;
  last_source_ = broadcasts ? call.root + (gives ? 0 : 1) : segment_.size();
  segment_.move_on_to(only);
  return true;
}

void segment_call::begin_in_steps(const collective_request& call) noexcept {
  using enum collective_kind;
  written_ = 0;
  const bool is_root = call.root == segment_.rank();
  gives_ = true;
  first_source_ = 0;
  last_source_ = segment_.size();
  if (call.kind == broadcast || call.kind == scatter) {
    gives_ = is_root;
    first_source_ = call.root;
    last_source_ = is_root ? call.root : call.root + 1;
  } else if (call.kind == gather || call.kind == reduce) {
    // A root that reduces in place reads its own operand from the shared segment.
    gives_ = !is_root || (call.kind == reduce && call.input == call.output);
    last_source_ = is_root ? segment_.size() : 0;
  }
  next_source_ = first_source_;
  is_long_ = call.bytes * (deals(call.kind) ? static_cast<unsigned>(segment_.size() - 1) : 1) >
             shared_segment::cell_bytes;
  if (is_long_)
    divide_into_steps();
  is_brief_ = (try_write() || !gives_) && !is_long_;
  segment_.move_on_to(at(only_gives() ? shared_segment::max_steps : 0));
}

void segment_call::divide_into_steps() noexcept {
  const auto ranks = static_cast<std::size_t>(segment_.size());
  std::size_t most = deals(call_->kind) ? shared_segment::chunk_bytes / (ranks - 1) / 64 * 64
                                        : shared_segment::chunk_bytes;
  if (call_->kind == collective_kind::reduce || call_->kind == collective_kind::allreduce)
    most -= most % call_->combine.type.size;
  piece_ = std::min<std::uint64_t>(call_->bytes, most);
  steps_ = (call_->bytes + piece_ - 1) / piece_;
  // It spares each rank the reading of every piece, at the price of a second step.
  shares_out_ = call_->kind == collective_kind::allreduce && (ranks - 2) * call_->bytes >= 8192;
  if (shares_out_)
    steps_ *= 2;
  if (steps_ > 1)
    segment_.gauge_distance();
}

segment_call::span_of_bytes segment_call::piece_at(std::uint64_t number) const noexcept {
  const std::uint64_t offset = (shares_out_ ? number / 2 : number) * piece_;
  return {offset, std::min<std::uint64_t>(piece_, call_->bytes - offset)};
}

segment_call::span_of_bytes segment_call::share_of(int rank, std::size_t bytes) const noexcept {
  const std::size_t element = call_->combine.type.size;
  const auto start = [&](int each) {
    return bytes / element * static_cast<std::size_t>(each) /
           static_cast<std::size_t>(segment_.size()) * element;
  };
  return {start(rank), start(rank + 1) - start(rank)};
}

bool segment_call::try_write() noexcept {
  // A step may be read here until `read_` has passed it, and a share comes from the step before.
  if (!gives_ || written_ == steps_ ||
      written_ - read_ >= (shares_out_ && written_ % 2 == 1 ? 1 : shared_segment::chunks))
    return false;
  const shared_segment::step next = at(written_);
  if (segment_.obstacle_to(next))
    return false;
  if (piece_ != 0)
    write(segment_.data(segment_.rank(), next));
  segment_.publish(next, *call_, only_gives());
  ++written_;
  return true;
}

void segment_call::write(std::byte* to) const noexcept {
  const auto [offset, bytes] = piece_at(written_);
  if (deals(call_->kind)) {
    const auto me = static_cast<std::size_t>(segment_.rank());
    std::byte* const own =
        call_->output + (call_->kind == collective_kind::alltoall ? me * call_->bytes : 0);
    for (std::size_t rank = 0; rank < static_cast<std::size_t>(segment_.size()); ++rank) {
      const std::byte* const from = call_->input + rank * call_->bytes + offset;
      rank == me ? copy_unless_there(own + offset, from, bytes)
                 : segment_.write(to + piece_for(rank, me) * piece_, {from, bytes});
    }
  } else if (shares_out_ && written_ % 2 == 1) {
    const span_of_bytes share = share_of(segment_.rank(), bytes);
    segment_.write(to, {call_->output + offset + share.offset, share.bytes});
  } else {
    segment_.write(
        to, {(call_->kind == collective_kind::broadcast ? call_->output : call_->input) + offset,
             bytes});
  }
}

std::optional<int> segment_call::missing_source() noexcept {
  const shared_segment::step next = at(read_);
  for (int rank = next_source_; rank != last_source_; ++rank)
    if (rank != segment_.rank() && !segment_.has_published(rank, next))
      return next_source_ = rank;
  return std::nullopt;
}

std::optional<int> segment_call::awaited() noexcept {
  return gives_ && written_ == read_ ? segment_.obstacle_to(at(written_)) : missing_source();
}

segment_call::outcome segment_call::advance() noexcept {
  if (!is_brief_)
    return take_step();
  if (missing_source())
    return outcome::blocked;
  if (piece_ == 0 || only_gives())
    return outcome::done;
  const bool has_read = call_->kind == collective_kind::allreduce ? fold(0, {0, piece_}) : read();
  return has_read ? outcome::done : outcome::failed;
}

segment_call::outcome segment_call::take_step() noexcept {
  const bool wrote = try_write();
  // In place, a piece must have left before its result overwrites it.
  if ((gives_ && written_ == read_) || missing_source())
    return wrote ? outcome::moved : outcome::blocked;
  if (piece_ != 0 && !only_gives() && !read()) [[unlikely]]
    return outcome::failed;
  if (++read_ == steps_)
    return outcome::done;
  next_source_ = first_source_;
  if (!only_gives())
    segment_.move_on_to(at(read_));
  return outcome::moved;
}

bool segment_call::read() const noexcept {
  using enum collective_kind;
  const auto [offset, bytes] = piece_at(read_);
  const bool spreads = shares_out_ && read_ % 2 == 1;
  if (!spreads && (call_->kind == reduce || call_->kind == allreduce))
    return fold(offset, shares_out_ ? share_of(segment_.rank(), bytes) : span_of_bytes{0, bytes});
  const auto me = static_cast<std::size_t>(segment_.rank());
  for (int rank = first_source_; rank != last_source_; ++rank) {
    const std::size_t lane =
        deals(call_->kind) ? piece_for(me, static_cast<std::size_t>(rank)) * piece_ : 0;
    const span_of_bytes part =
        spreads
            ? share_of(rank, bytes)
            : span_of_bytes{static_cast<std::size_t>(rank - first_source_) * call_->bytes, bytes};
    std::byte* const to = call_->output + offset + part.offset;
    if (rank != segment_.rank())
      protocols::copy_bytes(to, segment_.data(rank, at(read_)) + lane, part.bytes);
    else if (call_->kind == gather || call_->kind == allgather)
      copy_unless_there(to, call_->input + offset, bytes);
  }
  return true;
}

/// Reduces `part` of the piece at `offset`, in the order of the ranks.
bool segment_call::fold(std::uint64_t offset, span_of_bytes part) const noexcept {
  const auto operand = [&](int rank) -> const std::byte* {
    // In place, the first result has overwritten the input of any later rank.
    const bool at_hand = rank == segment_.rank() && (rank < 2 || call_->input != call_->output);
    return (at_hand ? call_->input + offset : segment_.data(rank, at(read_))) + part.offset;
  };
  std::byte* const result = call_->output + offset + part.offset;
  for (int rank = 1; rank < segment_.size(); ++rank)
    if (!call_->combine(result, rank == 1 ? operand(0) : result, operand(rank), part.bytes))
      return false;
  return true;
}

} // namespace troupe::drivers
