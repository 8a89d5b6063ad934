#include "drivers/collective/counted_call.hpp"

#include <cstring>

#include "collectives/signature.hpp"

namespace troupe::drivers {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint64_t);

/// In place of a stream's length: its writer leaves the call to a schedule.
constexpr std::uint64_t declining_length = ~std::uint64_t{0};

constexpr std::uint64_t longest_stream = shared_segment::max_steps * shared_segment::chunk_bytes;

/// A longer stream would tie all its readers to the slowest. As messages, its blocks go apart.
constexpr std::uint64_t longest_dealt = shared_segment::chunks * shared_segment::chunk_bytes;

std::uint64_t word_in(const std::byte* words, std::size_t index = 0) noexcept {
  std::uint64_t word = 0;
  std::memcpy(&word, words + index * word_bytes, word_bytes);
  return word;
}

template <class Byte>
std::span<Byte> block_in(Byte* buffer, std::span<const std::uint64_t> offsets, int rank) noexcept {
  const auto index = static_cast<std::size_t>(rank);
  return {buffer + offsets[index], offsets[index + 1] - offsets[index]};
}

} // namespace

bool counted_call::deals() const noexcept {
  return call_->kind == collective_kind::scatterv || call_->kind == collective_kind::alltoallv;
}

std::size_t counted_call::table_bytes() const noexcept {
  return deals() ? static_cast<std::size_t>(segment_.size() - 2) * word_bytes : 0;
}

counted_call::stream counted_call::stream_of(std::uint64_t bytes) const noexcept {
  const std::size_t piece = collectives::has_root(call_->kind)
                                ? shared_segment::piece_of_flow(bytes)
                                : shared_segment::chunk_bytes;
  return {bytes, piece, bytes > shared_segment::cell_bytes - word_bytes,
          bytes > piece ? (bytes - 1) / piece + 1 : 1};
}

/// A short stream follows its length in the cell.
std::byte* counted_call::data_of(int rank, const stream& its, std::uint64_t step) const noexcept {
  return segment_.data(rank, at(step, its)) + (its.is_long ? 0 : word_bytes);
}

/// Each writer starts with the rank after itself, so that all readers have work from the start.
int counted_call::reader_at(int place) const noexcept {
  const int rank = segment_.rank() + 1 + place;
  return rank < segment_.size() ? rank : rank - segment_.size();
}

std::span<const std::byte> counted_call::block_for(int rank) const noexcept {
  return deals() ? block_in(call_->input, call_->input_offsets, rank)
                 : std::span{call_->input, call_->input_bytes};
}

std::span<std::byte> counted_call::block_from(int rank) const noexcept {
  return call_->kind == collective_kind::scatterv
             ? std::span{call_->output, call_->output_bytes}
             : block_in(call_->output, call_->output_offsets, rank);
}

[[gnu::flatten]] void counted_call::begin(const collective_request& call) noexcept {
  using enum collective_kind;
  const int me = segment_.rank();
  const bool is_root = call.root == me;
  const bool gives = call.kind == scatterv ? is_root : call.kind != gatherv || !is_root;
  call_ = &call;
  is_declined_ = false;
  code_.reset();
  steps_ = written_ = 0;
  if (gives)
    plan_stream();
  // The other ranks are waiting, so all else comes after the first step.
  try_write();
  // A rank that only reads must do so too, since it answers its neighbour's measurement.
  if (std::max(call.input_bytes, call.output_bytes) >= least_detoured) [[unlikely]]
    segment_.gauge_distance();

  hears_all_ = call.kind != scatterv && (call.kind != gatherv || is_root);
  sources_.clear();
  for (int place = segment_.size() - 2; hears_all_ && place >= 0; --place)
    sources_.push_back({reader_at(place)});
  if (call.kind == scatterv && !is_root)
    sources_.push_back({call.root});
  kept_ = {};
  if (is_root || !collectives::has_root(call.kind)) {
    kept_to_ = block_from(me).data();
    if (const auto own = block_for(me); own.data() != kept_to_)
      kept_ = own;
  }
  segment_.move_on_to(at(sources_.empty() ? shared_segment::max_steps : 0, false));
  segment_.look_ahead(at(0, own_), steps_ == 1 ? own_.bytes : 0);
  if (hears_all_)
    segment_.prepare_audit();
}

void counted_call::plan_stream() noexcept {
  const std::uint64_t bytes =
      deals() ? table_bytes() + call_->input_bytes - block_for(segment_.rank()).size()
              : call_->input_bytes;
  steps_ = 1;
  next_place_ = 0;
  unwritten_ = {};
  own_ = {};
  if (deals() && bytes > (segment_.size() > 2 ? longest_dealt : longest_stream)) {
    is_declined_ = true;
  } else if (bytes > longest_stream) {
    // The other ranks do not hear from this one, so they could not follow it to a schedule.
    code_ = errc::limit_exceeded;
    steps_ = 0;
  } else {
    own_ = stream_of(bytes);
    steps_ = own_.steps;
  }
}

bool counted_call::try_write() noexcept {
  const shared_segment::step next = at(written_, own_);
  if (written_ == steps_ || segment_.obstacle_to(next))
    return false;
  if (!is_declined_)
    fill({data_of(segment_.rank(), own_, written_),
          std::min<std::uint64_t>(own_.piece, own_.bytes - written_ * own_.piece)});
  // The cell comes last, since its readers would take it back while the data is being copied.
  if (const std::uint64_t length = is_declined_ ? declining_length : own_.bytes; written_ == 0)
    std::memcpy(segment_.data(segment_.rank(), at(0, false)), &length, word_bytes);
  segment_.publish(next, *call_, collectives::has_root(call_->kind));
  ++written_;
  return true;
}

void counted_call::fill(std::span<std::byte> piece) noexcept {
  if (written_ == 0) {
    std::uint64_t boundary = table_bytes();
    for (int place = 0; deals() && place < segment_.size() - 2; ++place) {
      boundary += block_for(reader_at(place)).size();
      std::memcpy(piece.data(), &boundary, word_bytes);
      piece = piece.subspan(word_bytes);
    }
  }
  while (!piece.empty()) {
    if (unwritten_.empty())
      unwritten_ = block_for(reader_at(next_place_++));
    const std::size_t some = std::min(piece.size(), unwritten_.size());
    segment_.write(piece.data(), unwritten_.first(some));
    piece = piece.subspan(some);
    unwritten_ = unwritten_.subspan(some);
  }
}

void counted_call::open(source& from) noexcept {
  from.is_open = true;
  const std::uint64_t bytes = word_in(segment_.data(from.rank, at(0, false)));
  if (bytes == declining_length) {
    is_declined_ = true;
    return;
  }
  from.whole = stream_of(bytes);
  from.end = bytes;
  if (deals()) {
    const int ahead = segment_.rank() - from.rank - 1;
    const auto place = static_cast<std::size_t>(ahead >= 0 ? ahead : ahead + segment_.size());
    const std::byte* const table = data_of(from.rank, from.whole, 0);
    from.next = place == 0 ? table_bytes() : word_in(table, place - 1);
    from.end = place * word_bytes == table_bytes() ? bytes : word_in(table, place);
  }
  const std::span<std::byte> block = block_from(from.rank);
  if (from.next > from.end || from.end > bytes || from.end - from.next != block.size())
      [[unlikely]] {
    note_mismatch(from.rank, from.end - from.next);
    from.next = from.end;
  }
  from.to = block.data();
  from.step = from.next < from.whole.piece ? 0 : from.next / from.whole.piece;
}

collective_outcome counted_call::failure() const noexcept {
  return {call_, code_,
          code_ == errc::mismatch
              ? std::string_view{mismatch_}
              : "a rank gives over 512 GiB, which is the limit of the driver shm; unload that"};
}

/// The call goes on, so that the ranks whose counts are right still get this one's blocks.
void counted_call::note_mismatch(int rank, std::uint64_t given) noexcept {
  code_ = errc::mismatch;
  mismatch_ = collectives::count_difference(rank, given, segment_.rank(), block_from(rank).size());
}

bool counted_call::try_read(source& from) noexcept {
  if (!segment_.has_published(from.rank, at(from.step, false)))
    return false;
  if (!from.is_open) {
    // Otherwise this miss could not start until the cell had come, with the stream's length.
    if (block_from(from.rank).size() > shared_segment::cell_bytes - word_bytes)
      __builtin_prefetch(segment_.data(from.rank, at(0, true)));
    open(from);
    if (from.step != 0 || from.next == from.end)
      return true;
  }
  const std::uint64_t start = from.step * from.whole.piece;
  const std::size_t some = std::min(from.end, start + from.whole.piece) - from.next;
  protocols::copy_bytes(from.to, data_of(from.rank, from.whole, from.step) + (from.next - start),
                        some);
  from.to += some;
  from.next += some;
  ++from.step;
  return true;
}

[[gnu::flatten]] segment_outcome counted_call::advance() noexcept {
  bool has_moved = try_write();
  // This rank's own block goes first, so that the others' have longer to come.
  if (const std::size_t some = std::min(kept_.size(), shared_segment::chunk_bytes); some != 0) {
    protocols::copy_bytes(kept_to_, kept_.data(), some);
    kept_ = kept_.subspan(some);
    kept_to_ += some;
    has_moved = true;
  }
  std::uint64_t oldest = shared_segment::max_steps;
  for (std::size_t index = 0; index < sources_.size();) {
    source& each = sources_[index];
    has_moved = try_read(each) || has_moved;
    if (each.is_open && each.next == each.end) {
      each = sources_.back();
      sources_.pop_back();
    } else {
      oldest = std::min(oldest, each.step);
      ++index;
    }
  }
  // Every reader must learn of a refusal, so the first step leaves even then.
  if (is_declined_ && (written_ != 0 || steps_ == 0))
    return segment_outcome::declined;
  if (sources_.empty() && written_ == steps_ && kept_.empty())
    return code_ ? segment_outcome::failed : segment_outcome::done;
  if (!has_moved)
    return segment_outcome::blocked;
  segment_.move_on_to(at(oldest, false));
  return segment_outcome::moved;
}

/// It names whoever holds up this rank's earliest step. That rank waits for an earlier one still,
/// if at all, so sleepers never wait for each other in a circle.
std::optional<int> counted_call::awaited() noexcept {
  if (!kept_.empty())
    return std::nullopt;
  const auto earliest = std::ranges::min_element(sources_, {}, &source::step);
  if (written_ != steps_ && (earliest == sources_.end() || written_ <= earliest->step))
    return segment_.obstacle_to(at(written_, own_));
  if (earliest == sources_.end() ||
      segment_.has_published(earliest->rank, at(earliest->step, false)))
    return std::nullopt;
  return earliest->rank;
}

} // namespace troupe::drivers
