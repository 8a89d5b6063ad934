#include "drivers/collective/segment_call.hpp"

#include <algorithm>

#include "collectives/signature.hpp"
#include "protocols/copy.hpp"

namespace troupe::drivers {
namespace {

using collectives::deals;

constexpr std::uint64_t block_of(collective_kind kind, std::uint64_t bytes, int ranks) noexcept {
  return kind == collective_kind::reduce_scatter ? bytes / static_cast<std::uint64_t>(ranks)
                                                 : bytes;
}

/// Which of the pieces that `dealer` has written is for `rank`. One for itself comes last.
constexpr std::size_t piece_for(int rank, int dealer, int ranks) noexcept {
  return static_cast<std::size_t>(rank == dealer ? ranks - 1 : rank - (rank > dealer ? 1 : 0));
}

void copy_unless_there(std::byte* to, const std::byte* from, std::size_t bytes) noexcept {
  if (to != from)
    protocols::copy_bytes(to, from, bytes);
}

} // namespace

bool segment_call::fits(collective_kind kind, std::uint64_t bytes,
                        const collective_topology& topology) noexcept {
  const int ranks = topology.size();
  // A step must have room for an element of 4 KiB for each rank, or else for whole blocks.
  if (const auto share = shared_segment::chunk_bytes / static_cast<std::size_t>(ranks) / 64 * 64;
      kind == collective_kind::reduce_scatter && share < 4 << 10)
    return block_of(kind, bytes, ranks) <= share;
  // With a piece for each rank, steps are so many that messages do better. But the kernel's copy
  // of a message is more work in all, which is what counts where ranks take turns. A schedule
  // reduces in another order, though, and no result may depend on crowding.
  const std::uint64_t longest_dealt =
      topology.is_crowded && kind != collective_kind::reduce_scatter ? 4 << 20 : 128 << 10;
  if (deals(kind) && ranks > 2)
    return block_of(kind, bytes, ranks) <= (ranks > 16 ? 4 << 10 : longest_dealt);
  // Such a step moves a chunk, so this leaves ample room.
  return bytes <= shared_segment::max_steps * 1024;
}

/// The other ranks are waiting, so the first piece is published as early as can be.
void segment_call::begin(const collective_request& call) noexcept {
  call_ = &call;
  read_ = written_ = 0;
  const shape wanted{call.bytes, call.root, call.kind, call.input == call.output};
  const bool repeats = wanted == planned_;
  if (steps_ != 1 || !repeats)
    plan(wanted);
  if (piece_ >= least_detoured) [[unlikely]]
    segment_.gauge_distance();
  next_source_ = first_source_;
  is_brief_ = !is_chained_ && (!gives_ || write_step(0)) && steps_ == 1;
  segment_.move_on_to(at(only_gives() ? shared_segment::max_steps : 0));
  // A rank that only gives has its next cell read by the audit, unless it gives there again.
  if (repeats || !only_gives())
    segment_.look_ahead(at(0), steps_ == 1 ? piece_ * pieces_in_a_step() : 0);
  if (hears_all())
    segment_.prepare_audit();
}

void segment_call::plan(const shape& wanted) noexcept {
  planned_ = wanted;
  steps_ = 1;
  piece_ = block_ = block_of(wanted.kind, wanted.bytes, segment_.size());
  shares_out_ = false;
  // The first rank of a chain has nothing to read, so its part is that of any scan.
  is_chained_ = prefers_chain() && segment_.rank() != 0;
  choose_sources();
  is_long_ = block_ * pieces_in_a_step() > shared_segment::cell_bytes;
  if (is_long_)
    divide_into_steps();
}

/// A chain reduces each operand once, and not once for every later rank. But the last rank must
/// wait for a hop through each of the others, which only long blocks make up for.
bool segment_call::prefers_chain() const noexcept {
  using enum collective_kind;
  return (call_->kind == scan || call_->kind == exscan) && segment_.size() > 2 &&
         (is_crowded_ || block_ >= shared_segment::chunk_bytes);
}

void segment_call::choose_sources() noexcept {
  using enum collective_kind;
  const collective_kind kind = call_->kind;
  const int rank = segment_.rank();
  const bool is_root = call_->root == rank;
  gives_ = true;
  first_source_ = 0;
  last_source_ = segment_.size();
  if (kind == broadcast || kind == scatter) {
    gives_ = is_root;
    first_source_ = call_->root;
    last_source_ = is_root ? call_->root : call_->root + 1;
  } else if (kind == gather || kind == reduce) {
    gives_ = !is_root || (kind == reduce && call_->input == call_->output);
    last_source_ = is_root ? segment_.size() : 0;
  } else if (is_chained_) {
    gives_ = rank != segment_.size() - 1;
    first_source_ = rank - 1;
    last_source_ = rank;
  } else if (kind == scan) {
    gives_ = rank != segment_.size() - 1 || call_->input == call_->output;
    last_source_ = rank == 0 ? 0 : rank + 1;
  } else if (kind == exscan) {
    gives_ = rank != segment_.size() - 1;
    last_source_ = rank;
  }
}

/// In place, the first result overwrites the operand of any rank after the second, which must then
/// read it from the shared segment.
bool segment_call::is_own_operand_overwritten() const noexcept {
  const auto rank = static_cast<std::size_t>(segment_.rank());
  return rank >= 2 && call_->input + (deals(call_->kind) ? rank * block_ : 0) == call_->output;
}

std::size_t segment_call::pieces_in_a_step() const noexcept {
  const auto ranks = static_cast<std::size_t>(segment_.size());
  if (!deals(call_->kind))
    return 1;
  return call_->kind == collective_kind::reduce_scatter && ranks > 2 ? ranks : ranks - 1;
}

void segment_call::divide_into_steps() noexcept {
  const auto ranks = static_cast<std::size_t>(segment_.size());
  std::size_t most = shared_segment::chunk_bytes / pieces_in_a_step() / 64 * 64;
  if (collectives::has_root(call_->kind) || (prefers_chain() && !is_crowded_))
    most = std::min(most, shared_segment::piece_of_flow(block_));
  if (collectives::is_reduction(call_->kind))
    most -= most % call_->combine.type.size;
  piece_ = std::min<std::uint64_t>(block_, most);
  steps_ = (block_ + piece_ - 1) / piece_;
  // It spares each rank the reading of every piece, at the price of a second step.
  // Where ranks take turns, a step costs each of them a switch of context.
  shares_out_ = call_->kind == collective_kind::allreduce &&
                (ranks - 2) * block_ >= (is_crowded_ ? 64U << 10 : 8U << 10);
  if (shares_out_)
    steps_ *= 2;
}

segment_call::span_of_bytes segment_call::piece_at(std::uint64_t number) const noexcept {
  const std::uint64_t offset = (shares_out_ ? number / 2 : number) * piece_;
  return {offset, std::min<std::uint64_t>(piece_, block_ - offset)};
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
  return gives_ && written_ != steps_ &&
         written_ - read_ < (shares_out_ && written_ % 2 == 1 ? 1 : shared_segment::chunks) &&
         write_step(written_);
}

bool segment_call::write_step(std::uint64_t number) noexcept {
  const shared_segment::step next = at(number);
  if (segment_.obstacle_to(next))
    return false;
  if (piece_ != 0)
    write(segment_.data(segment_.rank(), next), number);
  segment_.publish(next, *call_, only_gives() && collectives::has_root(call_->kind));
  written_ = number + 1;
  return true;
}

void segment_call::deal(std::byte* to, span_of_bytes piece) const noexcept {
  const int me = segment_.rank();
  const bool reduces = call_->kind == collective_kind::reduce_scatter;
  std::byte* const own =
      call_->output +
      (call_->kind == collective_kind::alltoall ? static_cast<std::size_t>(me) * block_ : 0);
  for (int rank = 0; rank < segment_.size(); ++rank) {
    const std::byte* const from =
        call_->input + static_cast<std::size_t>(rank) * block_ + piece.offset;
    if (rank != me || (reduces && is_own_operand_overwritten()))
      segment_.write(to + piece_for(rank, me, segment_.size()) * piece_, {from, piece.bytes});
    else if (!reduces)
      copy_unless_there(own + piece.offset, from, piece.bytes);
  }
}

void segment_call::write(std::byte* to, std::uint64_t number) const noexcept {
  const auto [offset, bytes] = piece_at(number);
  if (deals(call_->kind)) {
    deal(to, {offset, bytes});
  } else if (shares_out_ && number % 2 == 1) {
    const span_of_bytes share = share_of(segment_.rank(), bytes);
    segment_.write(to, {call_->output + offset + share.offset, share.bytes});
  } else {
    segment_.write(
        to, {(call_->kind == collective_kind::broadcast ? call_->output : call_->input) + offset,
             bytes});
    if (call_->kind == collective_kind::scan && segment_.rank() == 0)
      copy_unless_there(call_->output + offset, call_->input + offset, bytes);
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
  if (const std::optional<int> source = is_chained_ ? missing_source() : std::nullopt)
    return source;
  return gives_ && written_ == read_ ? segment_.obstacle_to(at(written_)) : missing_source();
}

segment_outcome segment_call::advance() noexcept {
  if (!is_brief_)
    return is_chained_ ? extend_chain() : take_step();
  if (missing_source())
    return segment_outcome::blocked;
  if (piece_ == 0 || only_gives())
    return segment_outcome::done;
  if (collectives::is_reduction(call_->kind))
    return fold(0, {0, piece_}) ? segment_outcome::done : segment_outcome::failed;
  collect({0, piece_}, false);
  return segment_outcome::done;
}

segment_outcome segment_call::take_step() noexcept {
  const bool wrote = try_write();
  // In place, a piece must have left before its result overwrites it.
  if ((gives_ && written_ == read_) || missing_source())
    return wrote ? segment_outcome::moved : segment_outcome::blocked;
  if (piece_ != 0 && !only_gives() && !read()) [[unlikely]]
    return segment_outcome::failed;
  return end_step();
}

segment_outcome segment_call::end_step() noexcept {
  if (++read_ == steps_)
    return segment_outcome::done;
  next_source_ = first_source_;
  if (!only_gives())
    segment_.move_on_to(at(read_));
  return segment_outcome::moved;
}

segment_outcome segment_call::extend_chain() noexcept {
  if (awaited())
    return segment_outcome::blocked;
  const shared_segment::step next = at(read_);
  const auto [offset, bytes] = piece_at(read_);
  const std::byte* const before = piece_from(first_source_);
  const std::byte* const own = call_->input + offset;
  std::byte* const result = call_->output + offset;
  std::byte* const passed = segment_.data(segment_.rank(), next);
  if (call_->kind == collective_kind::scan) {
    if (bytes != 0 && !call_->combine(result, before, own, bytes))
      return segment_outcome::failed;
    if (gives_)
      segment_.write(passed, {result, bytes});
  } else {
    if (bytes != 0 && gives_ && !call_->combine(passed, before, own, bytes))
      return segment_outcome::failed;
    protocols::copy_bytes(result, before, bytes);
  }
  if (gives_)
    segment_.publish(next, *call_, false);
  written_ = read_ + 1;
  return end_step();
}

/// What `rank` has written for this one in the step that is read next.
const std::byte* segment_call::piece_from(int rank) const noexcept {
  return segment_.data(rank, at(read_)) +
         (deals(call_->kind) ? piece_for(segment_.rank(), rank, segment_.size()) * piece_ : 0);
}

bool segment_call::read() const noexcept {
  const auto [offset, bytes] = piece_at(read_);
  const bool spreads = shares_out_ && read_ % 2 == 1;
  if (!spreads && collectives::is_reduction(call_->kind))
    return fold(offset, shares_out_ ? share_of(segment_.rank(), bytes) : span_of_bytes{0, bytes});
  collect({offset, bytes}, spreads);
  return true;
}

/// Copies each source's `piece` to its block of the output; or its share of it, if the step
/// `spreads`.
void segment_call::collect(span_of_bytes piece, bool spreads) const noexcept {
  using enum collective_kind;
  const auto [offset, bytes] = piece;
  for (int rank = first_source_; rank != last_source_; ++rank) {
    const span_of_bytes part =
        spreads ? share_of(rank, bytes)
                : span_of_bytes{static_cast<std::size_t>(rank - first_source_) * block_, bytes};
    std::byte* const to = call_->output + offset + part.offset;
    if (rank != segment_.rank())
      protocols::copy_bytes(to, piece_from(rank), part.bytes);
    else if (call_->kind == gather || call_->kind == allgather)
      copy_unless_there(to, call_->input + offset, bytes);
  }
}

/// Reduces `part` of the piece at `offset`, in the order of the ranks.
bool segment_call::fold(std::uint64_t offset, span_of_bytes part) const noexcept {
  const int me = segment_.rank();
  const std::byte* const own =
      is_own_operand_overwritten()
          ? piece_from(me)
          : call_->input + offset +
                (deals(call_->kind) ? static_cast<std::size_t>(me) * block_ : 0);
  const auto operand = [&](int rank) {
    return (rank == me ? own : piece_from(rank)) + part.offset;
  };
  std::byte* const result = call_->output + offset + part.offset;
  if (last_source_ == 1)
    protocols::copy_bytes(result, operand(0), part.bytes);
  for (int rank = 1; rank < last_source_; ++rank)
    if (!call_->combine(result, rank == 1 ? operand(0) : result, operand(rank), part.bytes))
      return false;
  return true;
}

} // namespace troupe::drivers
