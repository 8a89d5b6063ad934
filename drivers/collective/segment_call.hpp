#pragma once

#include "drivers/collective/shared_segment.hpp"

namespace troupe::drivers {

/// Runs a call whose blocks have one size, other than a waitall, on a shared segment. In each step
/// a rank writes its piece, if it has one, and then reads its sources' pieces. Its writes may run
/// ahead of its reads.
class segment_call {
public:
  /// If the host `is_crowded`, it prefers less work in all to a shorter wait. Results are the same.
  segment_call(shared_segment& shared, bool is_crowded) noexcept
      : segment_{shared}, is_crowded_{is_crowded} {}

  /// Whether a call of `bytes` stays within `shared_segment::max_steps`.
  static bool fits(collective_kind kind, std::uint64_t bytes,
                   const collective_topology& topology) noexcept;

  /// Takes up `call`, and writes its first piece if there is room.
  void begin(const collective_request& call) noexcept;

  /// Does a bounded amount of work.
  segment_outcome advance() noexcept;

  /// The rank that holds up the next step.
  std::optional<int> awaited() noexcept;

  bool gives() const noexcept { return gives_; }

  /// Whether it finishes without hearing from anybody.
  bool only_gives() const noexcept { return first_source_ == last_source_; }

  bool hears_all() const noexcept { return last_source_ - first_source_ == segment_.size(); }

private:
  struct span_of_bytes {
    std::uint64_t offset;
    std::size_t bytes;
  };

  /// All that the plan of a call with one step depends on.
  struct shape {
    std::uint64_t bytes;
    int root;
    collective_kind kind;
    bool is_in_place;

    bool operator==(const shape&) const = default;
  };

  shared_segment::step at(std::uint64_t number) const noexcept {
    return {call_->sequence, call_->fingerprint, number, is_long_, steps_};
  }
  span_of_bytes piece_at(std::uint64_t number) const noexcept;
  span_of_bytes share_of(int rank, std::size_t bytes) const noexcept;
  void plan(const shape& wanted) noexcept;
  void choose_sources() noexcept;
  bool prefers_chain() const noexcept;
  bool is_own_operand_overwritten() const noexcept;
  std::size_t pieces_in_a_step() const noexcept;
  [[gnu::noinline]] segment_outcome take_step() noexcept;
  [[gnu::noinline]] segment_outcome extend_chain() noexcept;
  [[gnu::noinline]] void divide_into_steps() noexcept;
  segment_outcome end_step() noexcept;
  bool try_write() noexcept;
  bool write_step(std::uint64_t number) noexcept;
  void write(std::byte* to, std::uint64_t number) const noexcept;
  [[gnu::noinline]] void deal(std::byte* to, span_of_bytes piece) const noexcept;
  std::optional<int> missing_source() noexcept;
  const std::byte* piece_from(int rank) const noexcept;
  [[gnu::noinline]] bool read() const noexcept;
  void collect(span_of_bytes piece, bool spreads) const noexcept;
  bool fold(std::uint64_t offset, span_of_bytes part) const noexcept;

  shared_segment& segment_;
  bool is_crowded_;
  const collective_request* call_ = nullptr;
  shape planned_{0, -1, collective_kind::barrier, false}; ///< A repeated call keeps its plan.
  std::uint64_t steps_ = 0;
  std::uint64_t written_ = 0;
  std::uint64_t read_ = 0;
  std::uint64_t block_ = 0; ///< What one rank gives another.
  std::size_t piece_ = 0;   ///< The most of a block that one step carries.
  int first_source_ = 0;
  int last_source_ = 0;
  int next_source_ = 0; ///< Sources before this one have written the step that is read next.
  bool gives_ = false;
  bool is_long_ = false;
  bool is_brief_ = false;   ///< All that is left is to read one step of each source.
  bool shares_out_ = false; ///< Each rank reduces a share of a piece; the next step spreads them.
  /// In a scan, a rank reads the result of the rank before it, and writes its own for the next.
  bool is_chained_ = false;
};

} // namespace troupe::drivers
