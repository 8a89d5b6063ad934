// The memory that the ranks of a group share. Each writes its own outbox, and reads the others'.
//
// A call is a series of steps. A step's place follows from the numbers of the call and the step,
// and its stamp from the fingerprint. So ranks that disagree never take each other's data, and one
// that gives up a call is in step again at the next.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include <absl/container/inlined_vector.h>
#include <troupe/collective_driver.hpp>

#include "drivers/prefetch.hpp"
#include "drivers/shm/distance.hpp"
#include "protocols/copy.hpp"

namespace troupe::drivers {

/// What has come of an attempt to advance a call.
enum class segment_outcome : std::uint8_t { blocked, moved, done, failed, declined };

class shared_segment {
public:
  static constexpr int max_ranks = 128;
  static constexpr std::size_t cell_bytes = 40;
  static constexpr std::size_t chunk_bytes = 32 << 10;
  /// So many calls may a rank that only gives run ahead, where ranks take turns on a processor.
  static constexpr std::uint32_t cells = 256;
  /// Enough that a chunk has left its readers' own caches when it is next written. Taking its lines
  /// back from there would halve the speed.
  static constexpr std::uint32_t chunks = 32;
  static constexpr std::uint64_t max_steps = 1 << 24;

  /// A short step crosses in the one cache line that its readers poll.
  struct alignas(64) cell {
    std::atomic<std::uint64_t> stamp;
    std::atomic<std::uint64_t> label; ///< The call's number, kind and root.
    std::atomic<std::uint64_t> bytes;
    std::array<std::byte, cell_bytes> data;
  };

  struct alignas(4096) outbox {
    /// The position before which this rank reads nothing more.
    alignas(128) std::atomic<std::uint64_t> progress;
    /// A bit for each rank that sleeps until this one moves.
    alignas(128) std::array<std::atomic<std::uint64_t>, max_ranks / 64> sleepers;
    alignas(128) std::atomic<std::uint64_t> latest_waitall; ///< Its label.
    alignas(128) std::array<cell, cells> short_steps;
    /// The next rank reads the probe, as its receiver.
    distance_probe probe;
    /// These start off a page's boundary: Zen 3 copies several times slower to an address that is
    /// a few bytes further into its page than the source, as malloc's large blocks would be.
    alignas(128) std::array<std::array<std::byte, chunk_bytes>, chunks> long_steps;
  };

  /// One step of a call.
  struct step {
    std::uint64_t sequence;
    std::uint64_t fingerprint;
    std::uint64_t number;
    bool is_long;
    std::uint64_t count = 1; ///< Of the call's steps. Only the place of a long step depends on it.

    std::uint64_t position() const noexcept { return (sequence + 1) * max_steps + number; }
    std::uint64_t stamp() const noexcept { return fingerprint + (number << 8); }

    // A series of like calls shares no place until it has gone round all chunks, so that a rank can
    // run ahead. The first step's cell follows from the call's number alone, for `audit`.
    std::size_t cell_index() const noexcept { return (sequence + number * (chunks + 1)) % cells; }
    std::size_t chunk_index() const noexcept { return (sequence * count + number) % chunks; }
  };

  /// The most that a step should carry of `bytes` that flow one way. With several steps, the
  /// reader copies one while the writer fills the next.
  static constexpr std::size_t piece_of_flow(std::uint64_t bytes) noexcept {
    return std::clamp<std::uint64_t>(bytes / 4 / 64 * 64, 4 << 10, chunk_bytes);
  }

  void attach(std::span<outbox> all, int rank, std::optional<bool> detour) noexcept {
    all_ = all.data();
    mine_ = &all_[rank];
    size_ = static_cast<int>(all.size());
    rank_ = rank;
    gauge_.emplace(mine_->probe, detour);
    mine_->progress = floor_;
  }

  int size() const noexcept { return size_; }
  int rank() const noexcept { return rank_; }

  std::byte* data(int rank, const step& at) const noexcept {
    return at.is_long ? all_[rank].long_steps[at.chunk_index()].data()
                      : all_[rank].short_steps[at.cell_index()].data.data();
  }

  /// Call before each collective whose pieces could take the detour.
  void gauge_distance() noexcept {
    gauge_->measure();
    all_[(rank_ + size_ - 1) % size_].probe.answer();
  }

  bool takes_detour(std::size_t bytes) const noexcept {
    // Where stores need not read their lines first, only short pieces gain by it.
    constexpr std::size_t least_overwritten = 8 << 10;
    return bytes >= least_detoured && gauge_->far() &&
           (bytes < least_overwritten || !protocols::overwrites_lines(bytes));
  }

  /// Copies to `to`, which `data` has returned.
  void write(std::byte* to, std::span<const std::byte> from) const noexcept {
    if (takes_detour(from.size()))
      protocols::copy_uncached(to, from);
    else if (from.size() > protocols::longest_vector_copy)
      protocols::copy_to_shared(to, from);
    else
      protocols::copy_bytes(to, from.data(), from.size());
  }

  /// A rank that may still read what `at` would overwrite.
  std::optional<int> obstacle_to(const step& at) noexcept {
    if (is_free(at)) [[likely]]
      return std::nullopt;
    const int last = find_floor(at.position());
    return is_free(at) ? std::nullopt : std::optional{last};
  }

  void publish(const step& at, const collective_request& call, bool is_write_only) noexcept {
    cell& target = mine_->short_steps[at.cell_index()];
    target.bytes.store(call.bytes, std::memory_order_relaxed);
    target.label.store(label_of(call), std::memory_order_relaxed);
    // Release: whoever sees the stamp sees the data.
    target.stamp.store(at.stamp(), std::memory_order_release);
    cell_uses_[at.cell_index()] = at.position();
    if (is_write_only && at.number == 0)
      unchecked_writes_.push_back(label_of(call));
    if (at.is_long)
      chunk_uses_[at.chunk_index()] = at.position();
  }

  /// Takes the memory of a next call like this one back from its last readers, so that the stores
  /// of that call find it here. `bytes` is what a rank that gives writes at `at`.
  void look_ahead(const step& at, std::size_t bytes) const noexcept {
    constexpr std::size_t most = 4096;
    prefetch_to_write(mine_->short_steps[(at.cell_index() + 1) % cells]);
    if (!at.is_long || takes_detour(bytes) || protocols::overwrites_lines(bytes))
      return;
    for (std::size_t done = 0; done < std::min(bytes, most); done += sizeof(cell))
      prefetch_to_write(mine_->long_steps[(at.chunk_index() + 1) % chunks][done]);
  }

  bool has_published(int rank, const step& at) const noexcept {
    return agree(all_[rank].short_steps[at.cell_index()].stamp.load(std::memory_order_acquire),
                 at.stamp());
  }

  // A waitall takes no cell, so that it never waits for room. A rank shows only its latest.

  void enter_waitall(const collective_request& call) noexcept {
    mine_->latest_waitall.store(label_of(call), std::memory_order_release);
    has_unchecked_waitall_ = true;
  }

  std::optional<int> missing_from(const collective_request& waitall) const noexcept {
    const std::uint64_t mine = label_of(waitall);
    for (int rank = 0; rank < size_; ++rank)
      if (const std::uint64_t theirs = all_[rank].latest_waitall.load(std::memory_order_acquire);
          theirs != mine && turn_of(theirs) <= turn_of(mine))
        return rank;
    return std::nullopt;
  }

  /// How the call that `rank` has made in place of `call` differs, if that shows.
  std::string difference_from(int rank, const collective_request& call) const;

  // Two ranks that each think they are the root only write, and so notice nothing. Such a write
  // is compared with the others' calls later, at the latest before its cell is used again.

  bool needs_audit() const noexcept {
    return !unchecked_writes_.empty() || has_unchecked_waitall_ || !complaint_.empty();
  }

  /// Fetches the cells that `audit` will compare, while the call waits for its data anyway.
  void prepare_audit() const noexcept {
    for (int rank = 0; !unchecked_writes_.empty() && rank < size_; ++rank)
      if (rank != rank_)
        __builtin_prefetch(&all_[rank].short_steps[first_cell_of(unchecked_writes_.back())]);
  }

  /// Returns the first disagreement that has been found since the last time, if any.
  [[gnu::noinline]] std::string audit() noexcept;

  /// Release: the reads of earlier steps are over before anybody overwrites them.
  void move_on_to(const step& at) noexcept {
    mine_->progress.store(at.position(), std::memory_order_release);
  }

  /// The others may now overwrite all that they have written for `call`.
  void leave(const collective_request& call) noexcept {
    move_on_to({call.sequence, call.fingerprint, max_steps, false});
  }

  void set_asleep(int awaited, bool asleep) noexcept {
    std::atomic<std::uint64_t>& word = all_[awaited].sleepers[static_cast<std::size_t>(rank_ / 64)];
    const std::uint64_t bit = std::uint64_t{1} << rank_ % 64;
    asleep ? word.fetch_or(bit) : word.fetch_and(~bit);
  }

  /// There is no fence, so a rank that falls asleep just now is missed until it looks again.
  bool has_sleepers() const noexcept {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return (mine_->sleepers[0].load(std::memory_order_relaxed) |
            mine_->sleepers[1].load(std::memory_order_relaxed)) != 0;
  }

  template <class Wake>
  void take_sleepers(Wake wake) noexcept {
    for (int first = 0; std::atomic<std::uint64_t> & word : mine_->sleepers) {
      for (std::uint64_t bits = word.exchange(0); bits != 0; bits &= bits - 1)
        if (const int rank = first + std::countr_zero(bits); rank < size_)
          wake(rank);
      first += 64;
    }
  }

private:
  static std::uint64_t label_of(const collective_request& call) noexcept {
    return (call.sequence + 1) << 16 | static_cast<std::uint64_t>(call.kind) << 8 |
           static_cast<std::uint64_t>(call.root);
  }

  static std::uint64_t turn_of(std::uint64_t label) noexcept { return label >> 16; }
  static std::size_t first_cell_of(std::uint64_t label) noexcept {
    return (turn_of(label) - 1) % cells;
  }

  /// Positions wrap round, so they are compared by their distances from the floor.
  bool is_free(const step& at) const noexcept {
    const std::uint64_t unsettled = at.position() - floor_;
    return cell_uses_[at.cell_index()] - floor_ >= unsettled &&
           (!at.is_long || chunk_uses_[at.chunk_index()] - floor_ >= unsettled);
  }

  /// Returns the other rank that is farthest behind.
  [[gnu::noinline]] int find_floor(std::uint64_t now) noexcept;

  std::string difference_from(int rank, std::uint64_t label, std::uint64_t bytes,
                              std::uint64_t stamp) const;
  void check_write(std::uint64_t label) noexcept;

  outbox* all_ = nullptr;
  outbox* mine_ = nullptr;
  int size_ = 0;
  int rank_ = 0;
  std::optional<distance_gauge> gauge_;
  std::uint64_t floor_ = 1; ///< No other rank's progress is before it.
  /// Their labels, since a reader may have taken the cells' lines away.
  absl::InlinedVector<std::uint64_t, cells> unchecked_writes_;
  bool has_unchecked_waitall_ = false;
  std::string complaint_;
  std::array<std::uint64_t, cells> cell_uses_{};
  std::array<std::uint64_t, chunks> chunk_uses_{};
};

} // namespace troupe::drivers
