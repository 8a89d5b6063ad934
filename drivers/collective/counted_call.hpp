#pragma once

#include <string>
#include <vector>

#include "drivers/collective/shared_segment.hpp"

namespace troupe::drivers {

/// Runs a scatterv, gatherv, allgatherv or alltoallv on a shared segment.
///
/// A rank may not know the others' sizes, so each that gives writes one stream that describes
/// itself. Its first cell has its length. A stream with a block for each other rank starts with the
/// boundaries between them. Each reader takes its part, and compares the length with its own count.
class counted_call {
public:
  explicit counted_call(shared_segment& shared) noexcept : segment_{shared} {}

  /// Comes once the segment is attached, so that no call need allocate.
  void reserve() { sources_.reserve(static_cast<std::size_t>(segment_.size())); }

  // As those of `segment_call`.
  [[gnu::noinline]] void begin(const collective_request& call) noexcept;
  [[gnu::noinline]] segment_outcome advance() noexcept;
  std::optional<int> awaited() noexcept;
  bool gives() const noexcept { return steps_ != 0; }
  bool only_gives() const noexcept { return sources_.empty(); }
  bool hears_all() const noexcept { return hears_all_; }

  /// Why it has failed.
  collective_outcome failure() const noexcept;

private:
  /// The steps of a stream, which follow from its length.
  struct stream {
    std::uint64_t bytes = 0;
    std::size_t piece = 1;
    bool is_long = false;
    std::uint64_t steps = 1;
  };

  /// A rank whose stream this one has yet to read.
  struct source {
    int rank;
    bool is_open = false; ///< Its first cell has been read, and so the rest is known.
    stream whole = {};
    std::uint64_t step = 0; ///< The one that has `next`.
    std::uint64_t next = 0; ///< In the stream, as is `end`.
    std::uint64_t end = 0;
    std::byte* to = nullptr;
  };

  shared_segment::step at(std::uint64_t number, bool is_long) const noexcept {
    return {call_->sequence, call_->fingerprint, number, is_long};
  }
  shared_segment::step at(std::uint64_t number, const stream& its) const noexcept {
    return {call_->sequence, call_->fingerprint, number, its.is_long, its.steps};
  }
  bool deals() const noexcept;
  std::size_t table_bytes() const noexcept;
  stream stream_of(std::uint64_t bytes) const noexcept;
  std::byte* data_of(int rank, const stream& its, std::uint64_t step) const noexcept;
  int reader_at(int place) const noexcept;
  std::span<const std::byte> block_for(int rank) const noexcept;
  std::span<std::byte> block_from(int rank) const noexcept;
  void plan_stream() noexcept;
  bool try_write() noexcept;
  void fill(std::span<std::byte> piece) noexcept;
  bool try_read(source& from) noexcept;
  void open(source& from) noexcept;
  [[gnu::cold, gnu::noinline]] void note_mismatch(int rank, std::uint64_t given) noexcept;

  shared_segment& segment_;
  const collective_request* call_ = nullptr;
  bool hears_all_ = false;
  bool is_declined_ = false;
  stream own_;
  std::uint64_t steps_ = 0;
  std::uint64_t written_ = 0;
  int next_place_ = 0;                   ///< Of the block that follows `unwritten_` in the stream.
  std::span<const std::byte> unwritten_; ///< The rest of the block in hand.
  std::span<const std::byte> kept_;      ///< What this rank has yet to copy of its own block.
  std::byte* kept_to_ = nullptr;
  std::vector<source> sources_;
  std::optional<errc> code_;
  std::string mismatch_; ///< Only `advance` changes it, so it lasts until the next poll.
};

} // namespace troupe::drivers
