#pragma once

#include <vector>

#include "mpi/one_sided/target.hpp"

namespace troupe::mpi {

/// What each rank of a window tells the others.
struct window_part {
  region_key key; ///< It has no bytes if only orders reach the memory.
  /// Of a created window whose accumulates may be done by their origins. Otherwise it has no bytes.
  region_key lock_key;
  std::uint64_t phase; ///< The low bits of the memory's address, which tell what is aligned.
  MPI_Aint size;
  MPI_Aint unit;
  std::int64_t traffic_rank; ///< In `window_traffic`.
};

/// This rank's unfinished accesses to one rank of a window. The window's mutex guards it.
class window_origin {
public:
  window_origin(const communicator& ranks, const group& traffic, int rank,
                const window_part& its) noexcept
      : part{its}, ranks_{&ranks}, traffic_{&traffic}, rank_{rank} {}

  /// Keeps a put or a get of the engine's.
  void add_access(request access) {
    has_accesses_ = true;
    if (!access.has_succeeded())
      keep(std::move(access), 0);
  }

  int rank() const noexcept { return rank_; }

  /// Whether the next flush has accesses of the engine's to wait for.
  bool has_accesses() const noexcept { return has_accesses_; }

  /// Notes an access whose request the user holds.
  void note_lent_access() noexcept { has_accesses_ = has_lent_ = true; }

  /// Sends `order`, with `map` and `operands` after it. If there is a `result`, it gets the answer.
  /// `may_fail`: only the target can tell whether the order is right.
  void send(window_order order, std::span<const std::byte> map, const const_layout& operands,
            const layout* result, bool may_fail);

  /// Asks for a lock. The answer, which is as `lock_granted` says, comes on `answers`.
  request ask_for_lock(int type, const group& answers, int& answer);

  /// Has the target give up the locks of a rank that has failed.
  void tell_of_loss(int rank);

  /// Waits until the buffers of all accesses may be reused.
  void finish_locally();

  /// Likewise, whatever has become of them.
  void abandon() noexcept;

  /// A flush, if all that is left of it ends inside the call. Otherwise a whole one must follow.
  bool try_flush() {
    if (!pending_.empty() || has_unconfirmed_orders_ || may_have_failed_)
      return false;
    has_lent_ = false;
    if (!std::exchange(has_accesses_, false))
      return true;
    static constexpr wait_options no_options;
    request flushed = ranks_->ranks.flush(rank_, no_options);
    if (flushed.has_succeeded())
      return true;
    keep(std::move(flushed), 0);
    return false;
  }

  /// A flush has two halves, so that those of many ranks overlap. With `unlocks`, it also gives
  /// back the lock.
  void begin_flush(bool unlocks);
  void end_flush();

  window_part part;
  std::byte* mapped = nullptr;  ///< The rank's memory, in a shared window.
  int lock = 0;                 ///< The type of the lock that this rank has there; or 0.
  bool is_lock_granted = false; ///< It was asked for, and so must be given back.
  bool is_touched = false;      ///< It is in the window's `touched`.
  bool is_started = false;      ///< It is in the group of `MPI_Win_start`.

private:
  [[gnu::noinline]] void keep(request started, std::uint64_t bytes);
  void wait_for_pending();
  request post(window_order order) const;

  const communicator* ranks_;
  const group* traffic_;
  int rank_;
  std::vector<request> pending_;
  std::uint64_t pending_bytes_ = 0;
  std::unique_ptr<int> outcome_; ///< Of a flush, which the target answers. It must not move.
  bool has_accesses_ = false;    ///< Of the engine's, since the last flush.
  bool has_lent_ = false;
  bool has_pending_get_ = false; ///< As an order.
  bool has_unconfirmed_orders_ = false;
  bool may_have_failed_ = false;
};

} // namespace troupe::mpi
