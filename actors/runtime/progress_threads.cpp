#include "actors/runtime/progress_threads.hpp"

#include "actors/runtime/actor_runner.hpp"
#include "actors/runtime/operation_pool.hpp"
#include "actors/runtime/progress.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::actors {
namespace {

constinit thread_local bool is_progress_thread = false;

} // namespace

bool progress_threads::is_own() noexcept {
  return is_progress_thread;
}

void progress_threads::start() {
  for (std::thread& each : std::span{threads_}.first(runner_.is_enabled() ? 2 : 1))
    each = drivers::start_service_thread(
        "troupe.progress", [this] { run(); }, runner_.is_enabled());
  set_takeover_timer();
}

void progress_threads::stop() noexcept {
  const std::thread::id in_actor = runner_.stop();
  stopping_ = true;
  standby_.ring();
  const std::lock_guard lock{joining_};
  for (std::thread& each : threads_)
    if (each.joinable() && each.get_id() != in_actor)
      each.join();
}

void progress_threads::join() noexcept {
  const std::lock_guard lock{joining_};
  for (std::thread& each : threads_)
    if (each.joinable())
      each.join();
}

void progress_threads::set_takeover_timer() noexcept {
  standby_.wake_by(clock::now() + engine_.takeover_time());
}

void progress_threads::run() noexcept {
  pool::keep_few();
  is_progress_thread = true;
  const auto lent = runner_.enlist_thread();
  while (!stopping_) {
    const bool is_timer = standby_.await() == drivers::standby::cause::timer;
    // Every wake-up looks after the runner, since the timer keeps only the earliest time.
    const bool is_stuck = runner_.rescue(standby_);
    if (is_stuck)
      is_between_polls_ = false;
    if (!stopping_ && (!is_timer || is_stuck || timer_finds_work()))
      serve();
  }
  standby_.ring(); // For the other thread.
}

bool progress_threads::timer_finds_work() noexcept {
  if (engine_.is_handed_over())
    return engine_.look_again();
  // A watcher or a progress thread sets the timer again when it is done, so an idle node has no
  // ticks.
  if (engine_.is_watcher_asleep() || is_active())
    return false;
  const std::uint32_t polls = engine_.caller_polls();
  if (seen_polls_.exchange(polls) == polls)
    return true;
  set_takeover_timer();
  return false;
}

/// Runs the lane until it is idle, or a caller polls it.
void progress_threads::serve() noexcept {
  if (is_polling_.exchange(true))
    return;
  const std::uint32_t polls = engine_.caller_polls();
  clock::time_point looked_at = clock::now(); // The clock is not read while there is work.
  woke_at_ = looked_at;
  // The wake-up has made the pause look longer than it was.
  if (looked_at - idle_since_ < 2 * std::exchange(allowance_, {}).longest_spin())
    gauge_.note_short_sleep();
  for (bool is_spinning = false;;) {
    if (runner_.collect([&] { return engine_.serve([&] { return runner_.has_ready(); }); })) {
      if (std::exchange(is_spinning, false)) {
        gauge_.note_spin(true);
        allowance_.note_spin(looked_at - idle_since_);
      }
    } else if (!std::exchange(is_spinning, true)) {
      idle_since_ = clock::now();
      yields_.note_work(looked_at, idle_since_);
      allowance_.note_work(idle_since_ - std::exchange(looked_at, idle_since_));
    } else {
      looked_at = clock::now();
    }
    if (runner_.has_ready() && !run_actors())
      return;
    if (stopping_ || engine_.caller_polls() != polls || engine_.is_waited_on())
      return give_way();
    if (is_spinning && !keeps_spinning(looked_at))
      break;
  }
  // Cleared before the hand-over, or the other thread could wake and leave an event to this one.
  is_polling_ = false;
  engine_.hand_over();
}

/// Amid heavy traffic the kernel tends to put both ends on one processor, so there it yields.
bool progress_threads::keeps_spinning(clock::time_point now) noexcept {
  constexpr std::chrono::microseconds yields_after{3};
  const bool may_yield = yields_.allows(now);
  if ((!gauge_.pays() && !may_yield) || !engine_.may_spin())
    return false;
  if (now - idle_since_ >= allowance_.longest_spin()) {
    gauge_.note_spin(false);
    return false;
  }
  if (may_yield && now - idle_since_ >= yields_after) {
    std::this_thread::yield();
    yields_.note_yield(now, clock::now());
  }
  return true;
}

/// Returns whether this thread polls on afterwards.
bool progress_threads::run_actors() noexcept {
  if (!runner_.claim())
    return true;
  // While messages come thick and fast, arming the lane for each handler would cost more than the
  // handlers do. The timer then finds one that turns out to be slow.
  idle_since_ = clock::now();
  const bool stays = (gauge_.pays() && engine_.may_spin()) ||
                     idle_since_ - ran_until_.load() < 4 * protocols::spin_allowance::least;
  is_between_polls_ = stays;
  is_polling_ = false;
  if (!stays)
    engine_.hand_over();
  runner_.run(standby_, stays);
  ran_until_ = clock::now();
  const bool polls_on = stays && !is_polling_.exchange(true);
  is_between_polls_ = false;
  return polls_on;
}

void progress_threads::give_way() noexcept {
  is_polling_ = false;
  // The other thread may have been woken meanwhile, and have left that event to this one.
  if (engine_.is_handed_over() || engine_.has_due_users())
    engine_.hand_over();
  else
    set_takeover_timer();
}

} // namespace troupe::actors
