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

  void touch(int rank) {
    if (!origins[static_cast<std::size_t>(rank)].is_touched) [[unlikely]]
      touch_first(rank);
  }

  [[gnu::noinline]] void touch_first(int rank);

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
  bool is_updated_by_origins = false; ///< The same on all ranks; see update.hpp.

  /// Guards the rest. It is not held while a lock or another rank's call is awaited.
  call_mutex mutex;
  hints assertions;
  std::vector<window_origin> origins; ///< By rank.
  std::vector<int> touched;           ///< The ranks that may have unflushed accesses.
  int locks = 0;
  unsigned flushes = 0;   ///< Since the last that has paused.
  bool is_fenced = false; ///< The last fence may have begun an epoch.
  bool has_fenced_accesses = false;
  bool has_locked_all = false;
  std::optional<std::vector<int>> started;
  std::optional<std::vector<request>> posted; ///< Each ends with an origin's `MPI_Win_complete`.
};

} // namespace troupe::mpi
