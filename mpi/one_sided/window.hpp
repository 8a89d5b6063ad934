#pragma once

#include "mpi/communicators/communicator.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/one_sided/origin.hpp"

namespace troupe::mpi {

/// The target's side of an access, as a call has given it.
struct target_data {
  int rank;
  MPI_Aint displacement;
  MPI_Count count;
  MPI_Datatype type;
};

/// Costs nothing in a program whose threads take turns in MPI.
class call_mutex {
public:
  bool is_needed() const noexcept { return is_needed_; }

  void lock() {
    if (is_needed_)
      mutex_.lock();
  }
  void unlock() {
    if (is_needed_)
      mutex_.unlock();
  }

private:
  std::mutex mutex_;
  bool is_needed_ = is_multithreaded;
};

/// The other side of a post or a start. Programs repeat one group, so its translation is kept.
struct epoch_group {
  std::vector<peer> members;
  std::vector<int> ranks;
  std::vector<request> awaited; ///< A message from each: that it has posted, or has completed.
};

/// Programs repeat one operator on one type, so the engine's form of the last is kept.
class operator_memo {
public:
  /// Null unless the engine has `how` for that predefined `type`.
  const byte_operator* find(MPI_Op how, MPI_Datatype type) {
    if (how != how_ || type != type_) [[unlikely]]
      look_up(how, type);
    return found_ ? &*found_ : nullptr;
  }

private:
  [[gnu::noinline]] void look_up(MPI_Op how, MPI_Datatype type);

  MPI_Op how_ = MPI_OP_NULL;
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  std::optional<byte_operator> found_;
};

struct window : attribute_holder, error_owner {
  static constexpr handle_kind kind{MPI_WIN_NULL, MPI_ERR_WIN, "window"};

  window() noexcept : error_owner{kind.null} {}
  ~window() override;

  void* predefined_attribute(int key) override;

  void note(failure& thrown) override { ranks->note(thrown); }

  /// Refuses a rank that the window lacks.
  window_origin& origin_for(int rank) {
    return origins[static_cast<std::size_t>(ranks->peer_at(rank))];
  }

  /// Notes an access to `target`. Returns false, and notes nothing, if no epoch allows one.
  bool begin_access(window_origin& target) noexcept {
    if (target.lock == 0 && !target.is_started) {
      if (!is_fenced || locks != 0 || is_started)
        return false;
      has_fenced_accesses = true;
    }
    if (!std::exchange(target.is_touched, true))
      touched[touched_count++] = target.rank();
    return true;
  }

  /// A loop of accesses that need no answer never waits, and yet must hear of a revocation.
  bool needs_pause() const noexcept {
    constexpr unsigned flushes_per_pause = 256;
    return flushes >= flushes_per_pause || ranks->failures.is_known_revoked();
  }

  std::shared_ptr<communicator> ranks; ///< A duplicate of its own.
  std::optional<group> traffic;
  // Its groups, under the names by which reports of stalls tell the waits apart.
  std::optional<group> for_fences;
  std::optional<group> for_posts;
  std::optional<group> for_completions;
  std::optional<group> for_locks;
  int flavor = MPI_WIN_FLAVOR_CREATE;
  int model = MPI_WIN_UNIFIED;
  void* base = nullptr;
  MPI_Aint size = 0;
  int unit = 1;
  std::shared_ptr<void> memory; ///< If the window has allocated it.
  std::shared_ptr<window_target> target;
  region exposed;
  shared_array<std::byte> lock_page; ///< Has the lock of updates, if that is not after the bytes.
  region exposed_lock;
  bool is_updated_by_origins = false; ///< The same on all ranks; see update.hpp.

  /// Guards the rest. It is not held while a lock or another rank's call is awaited.
  call_mutex mutex;
  hints assertions;
  operator_memo operators;
  std::vector<window_origin> origins; ///< By rank.
  std::vector<int> touched;           ///< Starts with the ranks that may have unflushed accesses.
  std::size_t touched_count = 0;
  int locks = 0;
  unsigned flushes = 0;   ///< Since the last that has paused.
  bool is_fenced = false; ///< The last fence may have begun an epoch.
  bool has_fenced_accesses = false;
  bool has_locked_all = false;
  bool is_started = false; ///< Between `MPI_Win_start` and `MPI_Win_complete`.
  bool is_posted = false;  ///< Between `MPI_Win_post` and `MPI_Win_wait`.
  epoch_group started;
  epoch_group posted;
};

} // namespace troupe::mpi
