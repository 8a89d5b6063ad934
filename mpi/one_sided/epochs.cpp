// The synchronisation of windows: fences, post-start-complete-wait, and locks.

#include <numeric>

#include "implementations.hpp"
#include "mpi/environment/process.hpp"
#include "mpi/one_sided/plain_accesses.hpp"
#include "mpi/point_to_point/operation.hpp"

namespace troupe::mpi {
namespace {

// Tags on the window's own communicator.
constexpr std::uint64_t has_posted = 1;
constexpr std::uint64_t has_completed = 2;

void require_sync(bool holds, const char* why) {
  if (!holds) [[unlikely]]
    refuse(MPI_ERR_RMA_SYNC, "{}", why);
}

void require_assertions(int given, int allowed) {
  if ((given & ~allowed) != 0)
    refuse(MPI_ERR_ASSERT, "it does not take the assertions {:#x}", given & ~allowed);
}

/// A fence that no access has followed has opened no epoch.
void require_no_access_epoch(const window& through, bool allows_locks = false) {
  require_sync(!through.is_started && !through.has_locked_all && !through.has_fenced_accesses &&
                   (allows_locks || through.locks == 0),
               "another epoch of accesses to this window is open");
}

/// Orders this thread's loads and stores with those of other ranks that map the window.
void fence_memory() noexcept {
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

/// Goes on after a failure, so that every rank is flushed and unlocked, and then throws the first.
template <class Step>
void for_all(window& through, std::span<const int> ranks, std::exception_ptr& thrown, Step step) {
  for (const int rank : ranks) {
    try {
      step(through.origin_for(rank));
    } catch (const std::exception&) {
      thrown = thrown != nullptr ? thrown : std::current_exception();
    }
  }
}

/// With `unlocks`, it also gives back the locks at `ranks`.
[[gnu::noinline]] std::exception_ptr flush(window& through, std::span<const int> ranks,
                                           bool unlocks = false) {
  std::exception_ptr thrown;
  if (through.flavor == MPI_WIN_FLAVOR_SHARED)
    fence_memory();
  bool reaches_engine = false;
  for_all(through, ranks, thrown, [&](window_origin& each) {
    reaches_engine |= each.has_accesses();
    each.lock = unlocks ? 0 : each.lock;
    each.begin_flush(unlocks && std::exchange(each.is_lock_granted, false));
  });
  for_all(through, ranks, thrown, std::mem_fn(&window_origin::end_flush));
  if (through.needs_pause()) [[unlikely]] {
    through.flushes = 0;
    // A loop that the engine never sees could not yield to the rank that it polls for.
    if (!reaches_engine)
      this_process().host.main_lane().progress();
    // Once, since `ranks` is empty in a loop of `MPI_Win_flush_all` with no access.
    for_all(through, std::array{through.ranks->rank()}, thrown,
            [&](window_origin& /*own*/) { through.ranks->failures.require_unrevoked(); });
  }
  ++through.flushes;
  return thrown;
}

std::span<const int> touched_of(const window& through) noexcept {
  return std::span{through.touched}.first(through.touched_count);
}

std::exception_ptr flush_touched(window& through) {
  std::exception_ptr thrown = flush(through, touched_of(through));
  for (const int rank : touched_of(through))
    through.origin_for(rank).is_touched = false;
  through.touched_count = 0;
  return thrown;
}

[[gnu::noinline]] void rethrow(const std::exception_ptr& thrown) {
  if (thrown != nullptr)
    std::rethrow_exception(thrown);
}

std::vector<int> all_ranks(const window& through) {
  std::vector<int> ranks(through.origins.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

void translate(const window& through, const process_group& given, epoch_group& others) {
  if (given.members == others.members)
    return;
  others.ranks = through.ranks->local->require_ranks_of(given, "window");
  others.members = given.members;
}

void expect_all(const group& over, epoch_group& others, std::uint64_t tag) {
  others.awaited.clear();
  for (const int rank : others.ranks)
    others.awaited.push_back(over.recv(rank, tag, std::span<std::byte>{}));
}

/// Lets go of the window's mutex while it waits. The list is given back for its capacity.
void await_all(epoch_group& others, std::unique_lock<call_mutex>& guard) {
  std::vector<request> awaited = std::exchange(others.awaited, {});
  guard.unlock();
  wait_all(awaited);
  awaited.clear();
  guard.lock();
  if (others.awaited.empty())
    others.awaited = std::move(awaited);
}

/// Without credit a send waits for its receive, which a call that opens an epoch must not.
void tell_all(const window& through, std::span<const int> ranks, std::uint64_t tag) {
  for (const int rank : ranks)
    forget(through.ranks->ranks.send(rank, tag, borrow(std::span<const std::byte>{})));
}

/// The holder of the lock may have failed, which its target hears of from those who wait.
void await_answer(window& through, window_origin& target, request& answered) {
  const communicator& ranks = *through.ranks;
  for (std::size_t told = 0; ranks.outlives_losses && !answered.test();) {
    auto damage = ranks.ranks.damage(told + 1);
    if (wait_any(std::span<request* const>{std::array<request*, 2>{&answered, &damage}}) == 0)
      break;
    const damage_report known = damage.take();
    if (known.is_revoked)
      break;
    for (; told < known.lost.size(); ++told)
      target.tell_of_loss(known.lost[told]);
  }
  std::ignore = answered.wait_for({});
}

/// One at a time, in the order of the ranks. Otherwise two callers could each hold a lock that the
/// other waits for behind a writer. It lets go of the window's mutex while it waits.
std::exception_ptr acquire(window& through, std::unique_lock<call_mutex>& guard,
                           std::span<const int> ranks, int type, int assertions) {
  through.is_fenced = false;
  std::exception_ptr thrown;
  for_all(through, ranks, thrown, [&](window_origin& each) {
    each.lock = type;
    if ((assertions & MPI_MODE_NOCHECK) != 0)
      return;
    int answer = lock_granted;
    request answered = each.ask_for_lock(type, *through.for_locks, answer);
    guard.unlock();
    await_answer(through, each, answered);
    guard.lock();
    each.lock = 0;
    answered.wait();
    if (answer != lock_granted)
      refuse(MPIX_ERR_PROC_FAILED, "rank {} has failed while it had the lock to itself", answer);
    each.lock = type;
    each.is_lock_granted = true;
  });
  fence_memory();
  return thrown;
}

window_origin& locked_origin(window& through, int rank) {
  window_origin& found = through.origin_for(rank);
  require_sync(found.lock != 0, "this rank has not locked its target");
  return found;
}

void require_any_lock(const window& through) {
  require_sync(through.locks != 0 || through.has_locked_all, "this rank has no lock on the window");
}

} // namespace

void win_fence(int assertions, window& through) {
  require_assertions(assertions,
                     MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED);
  std::unique_lock guard{through.mutex};
  require_sync(through.locks == 0 && !through.has_locked_all && !through.is_started &&
                   !through.is_posted,
               "this rank still has a lock, or an epoch of MPI_Win_start or MPI_Win_post");
  const std::exception_ptr thrown = flush_touched(through);
  through.has_fenced_accesses = false;
  through.is_fenced = (assertions & MPI_MODE_NOSUCCEED) == 0;
  guard.unlock();
  through.for_fences->barrier().wait();
  rethrow(thrown);
}

void win_post(process_group& origins, int assertions, window& through) {
  require_assertions(assertions, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT);
  const std::lock_guard guard{through.mutex};
  require_sync(!through.is_posted, "the window has been posted already");
  translate(through, origins, through.posted);
  through.is_posted = true;
  fence_memory();
  tell_all(through, through.posted.ranks, has_posted);
  expect_all(*through.for_completions, through.posted, has_completed);
}

void win_start(process_group& targets, int assertions, window& through) {
  require_assertions(assertions, MPI_MODE_NOCHECK);
  std::unique_lock guard{through.mutex};
  require_no_access_epoch(through);
  translate(through, targets, through.started);
  through.is_started = true;
  through.is_fenced = false;
  for (const int rank : through.started.ranks)
    through.origin_for(rank).is_started = true;
  expect_all(*through.for_posts, through.started, has_posted);
  await_all(through.started, guard);
}

void win_complete(window& through) {
  const std::lock_guard guard{through.mutex};
  require_sync(std::exchange(through.is_started, false), "MPI_Win_start has not been called");
  const std::exception_ptr thrown = flush_touched(through);
  for (const int rank : through.started.ranks)
    through.origin_for(rank).is_started = false;
  tell_all(through, through.started.ranks, has_completed);
  rethrow(thrown);
}

void win_wait(window& through) {
  std::unique_lock guard{through.mutex};
  require_sync(std::exchange(through.is_posted, false), "MPI_Win_post has not been called");
  await_all(through.posted, guard);
  fence_memory();
}

void win_test(window& through, bool& flag) {
  std::unique_lock guard{through.mutex};
  flag = !through.is_posted || std::ranges::all_of(through.posted.awaited, &request::test);
  guard.unlock();
  if (flag)
    win_wait(through);
}

void win_lock(int type, int rank, int assertions, window& through) {
  require_assertions(assertions, MPI_MODE_NOCHECK);
  if (type != MPI_LOCK_SHARED && type != MPI_LOCK_EXCLUSIVE)
    refuse(MPI_ERR_LOCKTYPE, "there is no lock type {}", type);
  if (rank == MPI_PROC_NULL)
    return;
  std::unique_lock guard{through.mutex};
  require_no_access_epoch(through, true);
  require_sync(through.origin_for(rank).lock == 0, "this rank has locked that target already");
  ++through.locks;
  if (const std::exception_ptr thrown = acquire(through, guard, {&rank, 1}, type, assertions)) {
    --through.locks;
    std::rethrow_exception(thrown);
  }
}

void win_unlock(int rank, window& through) {
  if (rank == MPI_PROC_NULL)
    return;
  const std::lock_guard guard{through.mutex};
  locked_origin(through, rank);
  require_sync(!through.has_locked_all, "MPI_Win_unlock_all must end this epoch");
  --through.locks;
  fence_memory();
  rethrow(flush(through, {&rank, 1}, true));
}

void win_lock_all(int assertions, window& through) {
  require_assertions(assertions, MPI_MODE_NOCHECK);
  std::unique_lock guard{through.mutex};
  require_no_access_epoch(through);
  through.has_locked_all = true;
  rethrow(acquire(through, guard, all_ranks(through), MPI_LOCK_SHARED, assertions));
}

void win_unlock_all(window& through) {
  const std::lock_guard guard{through.mutex};
  require_sync(std::exchange(through.has_locked_all, false),
               "MPI_Win_lock_all has not been called");
  fence_memory();
  rethrow(flush(through, all_ranks(through), true));
}

void win_flush(int rank, window& through) {
  if (rank == MPI_PROC_NULL)
    return;
  const std::lock_guard guard{through.mutex};
  locked_origin(through, rank);
  if (!plain::flush(rank, through))
    rethrow(flush(through, {&rank, 1}));
}

void win_flush_all(window& through) {
  const std::lock_guard guard{through.mutex};
  require_any_lock(through);
  rethrow(flush_touched(through));
}

void win_flush_local(int rank, window& through) {
  const std::lock_guard guard{through.mutex};
  if (rank != MPI_PROC_NULL)
    locked_origin(through, rank).finish_locally();
}

void win_flush_local_all(window& through) {
  const std::lock_guard guard{through.mutex};
  require_any_lock(through);
  for (const int rank : touched_of(through))
    through.origin_for(rank).finish_locally();
}

/// Programs call it in a loop while they wait for another rank's access.
void win_sync(window& /*through*/) {
  this_process().host.main_lane().progress();
  fence_memory();
}

} // namespace troupe::mpi
