#include "actors/runtime/progress.hpp"

#include <algorithm>

#include "actors/runtime/blocking.hpp"
#include "actors/runtime/operation_pool.hpp"
#include "actors/runtime/user_executor.hpp"
#include "collectives/float_modes.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::actors {
namespace {

using namespace std::chrono_literals;

constexpr auto never = progress_engine::clock::time_point::max();

/// After this long without work, a thread asks whether another needs its processor.
constexpr auto courteous_after = 20us;

/// How long a thread that shares its processor polls in vain, yielding in between. Sleeping at once
/// would cost more, even under a quota.
constexpr auto shared_patience = 200us;

/// When a sleeper first looks again, for events that came just as it armed the pollers.
constexpr auto first_nap = 1ms;

bool any_done(std::span<operation* const> awaited) noexcept {
  for (const operation* op : awaited) // NOLINT(readability-use-anyofallof): any_of is unrolled.
    if (op->is_done())
      return true;
  return false;
}

} // namespace

void progress_engine::start(bool with_thread, std::function<void(operation&)> wake_when_done) {
  wake_when_done_ = std::move(wake_when_done);
  home_.set_deferred_work([this] { do_deferred_work(); });
  if (with_thread)
    thread_ = drivers::start_service_thread("troupe.progress", [this] { run(); });
}

void progress_engine::stop() noexcept {
  if (!thread_.joinable())
    return;
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
  }
  standby_.notify_one();
  sleepers_.notify_all();
  bell_.ring();
  thread_.join();
}

poll_source& progress_engine::add_source(poll_source source) {
  note_link(false);
  return *sources_.emplace_back(std::make_unique<poll_source>(source));
}

void progress_engine::remove_source(const poll_source& source) {
  std::erase_if(sources_, [&](const auto& each) { return each.get() == &source; });
  note_link(false);
}

void progress_engine::note_link(bool prefers_sleep) noexcept {
  if (prefers_sleep)
    prefers_sleep_ = true;
  // A sleeper must arm again, since its descriptors and its first nap did not cover this change.
  if (asleep_until_)
    bell_.ring();
}

template <class Message>
void progress_engine::tell_sources(Message message) noexcept {
  // NOLINTNEXTLINE(modernize-loop-convert): what a source finds may add or remove another.
  for (std::size_t i = 0; i < sources_.size(); ++i)
    if (sources_[i]->demand != 0 || std::same_as<Message, disarm>)
      sources_[i]->actor.send(message);
}

void progress_engine::poll_once(bool lends) noexcept {
  if (!home_.settle()) [[unlikely]]
    return;
  ++polls_;
  lends_ = lends;
  tell_sources(poll{});
  home_.settle();
  lends_ = false;
}

void progress_engine::expire_timers() noexcept {
  if (clock::now() < timers_.earliest())
    return;
  // A message that came in time should win over a deadline.
  const bool has_worked = worked_;
  for (int round = 0; round < burst_rounds && std::exchange(worked_, false); ++round)
    poll_once();
  worked_ = has_worked;
  timers_.expire(clock::now());
  home_.settle();
}

/// Runs before a thread leaves the lane, if there is a poll or a wake-up to do, or a watcher.
void progress_engine::do_deferred_work() noexcept {
  if (poll_due_) {
    poll_once();
    if (++quick_posts_ >= quick_posts_per_poll)
      relieve_own_thread();
  }
  poll_due_ = false;
  home_.collect();
  // This thread may have made work that no descriptor will announce.
  if (asleep_until_ && arm_pollers() < *asleep_until_) {
    asleep_until_.reset();
    bell_.ring();
  }
  if (std::exchange(wake_due_, false)) {
    const std::lock_guard lock{mutex_};
    sleepers_.notify_all();
    if (watched_)
      bell_.ring();
  }
  home_.set_deferred_work_due(asleep_until_.has_value() || poll_due_);
}

/// Sends the progress thread back to standby, since it would fight a caller that only posts for the
/// lane. Such a caller cannot run users' code, so the thread stays if there is any to run.
void progress_engine::relieve_own_thread() noexcept {
  quick_posts_ = 0;
  if (reasons_not_to_block != 0 || is_own_thread() || users_.any_pinned())
    return;
  if (tasks_.any_due() || users_.due())
    return nudge();
  note_caller();
  if (!standing_by_)
    wake_watcher();
}

/// Returns whether it found work.
[[gnu::flatten]] bool progress_engine::poll_burst(std::span<operation* const> awaited,
                                                  bool while_busy, const condition* over) noexcept {
  if (!home_.try_enter())
    return false;
  bool worked = false;
  int rounds = burst_rounds;
  const lane* const outer = std::exchange(lane::served(), &home_);
  do {
    worked_ = false;
    poll_once(true);
    if (tasks_.any_due()) [[unlikely]] {
      tasks_.run();
      announce();
      worked_ = true;
    }
    if (users_.due()) [[unlikely]] {
      users_.run();
      announce();
      worked_ = true;
    }
    worked = worked || worked_;
  } while (!any_done(awaited) && --rounds > 0 &&
           (worked_ ? over == nullptr || !(*over)() : !while_busy));
  // A wait that is over at once mostly spares itself the look at the clock.
  if (timers_.earliest() != never && (!any_done(awaited) || ++quick_waits_ % 16 == 0))
      [[unlikely]] {
    expire_timers();
    worked = worked || worked_;
  }
  lane::served() = outer;
  home_.leave();
  return worked;
}

void progress_engine::note_caller() noexcept {
  caller_polls_.store(caller_polls_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void progress_engine::advance(operation& op) noexcept {
  operation* const awaited = &op;
  note_caller();
  if (!poll_burst({&awaited, 1}, true) && crowded_)
    std::this_thread::yield();
}

bool progress_engine::serve_once() noexcept {
  note_caller();
  return poll_burst({}, true);
}

bool progress_engine::keeps_spinning(clock::duration idle, clock::duration most) const noexcept {
  if (prefers_sleep_.load(std::memory_order_relaxed) || stopping_ ||
      idle >=
          std::min({most, settings_.spin_time, crowded_ ? clock::duration{shared_patience} : most}))
    return false;
  if (crowded_ || idle >= courteous_after)
    std::this_thread::yield();
  return true;
}

bool progress_engine::wait(std::span<operation* const> awaited, clock::time_point limit) noexcept {
  bool followed = false;
  while (!spin(awaited, limit, followed)) {
    if (clock::now() >= limit)
      return false;
    if (!std::exchange(followed, true))
      for (operation* const op : awaited)
        wake_when_done_(*op);
    sleep([&] { return any_done(awaited); }, limit);
  }
  return true;
}

bool progress_engine::wait_until(condition over, clock::time_point limit) noexcept {
  for (clock::time_point busy_at = never; !stopping_ && !over();) {
    note_caller();
    const bool worked = poll_burst({}, crowded_, &over);
    if (over())
      return true;
    const auto now = clock::now();
    if (now >= limit)
      return false;
    if (worked || busy_at == never)
      busy_at = now;
    if (!worked && !keeps_spinning(now - busy_at, clock::duration::max()))
      listen(over, limit);
  }
  return over();
}

/// Sleeps until the next `announce`. `over` may be a user's, so it never runs under the mutex.
void progress_engine::listen(condition over, clock::time_point limit) noexcept {
  ++listeners_;
  const std::uint32_t heard = wakeups_;
  // A handler that did not see this listener has left the lane by then.
  if (home_.enter(limit))
    home_.leave();
  if (!over())
    sleep([&] { return stopping_ || wakeups_ != heard; }, limit);
  --listeners_;
}

void progress_engine::announce() noexcept {
  if (listeners_ == 0)
    return;
  const std::lock_guard lock{mutex_};
  ++wakeups_;
  sleepers_.notify_all();
  if (watched_)
    bell_.ring();
}

/// Polls until one of `awaited` is done. Returns false when it is time to sleep or to give up; if
/// `ends_when_idle`, after the first poll that finds no work.
bool progress_engine::spin(std::span<operation* const> awaited, clock::time_point limit,
                           bool ends_when_idle) noexcept {
  for (clock::time_point busy_at = never;;) {
    note_caller();
    const bool worked = poll_burst(awaited, crowded_ || ends_when_idle);
    if (any_done(awaited))
      return true;
    const auto now = clock::now();
    if (worked || busy_at == never)
      busy_at = now;
    ends_when_idle = ends_when_idle && !worked;
    if (now >= limit ||
        (!worked && (ends_when_idle || !keeps_spinning(now - busy_at, clock::duration::max()))))
      return false;
  }
}

void progress_engine::sleep(condition over, clock::time_point limit) noexcept {
  std::unique_lock lock{mutex_};
  if (!sleepers_.wait_until(lock, limit, [&] { return !watched_ || over(); }) || over())
    return;
  watched_ = true;
  lock.unlock();
  watch(over, limit);
  lock.lock();
  watched_ = false;
  sleepers_.notify_all();
}

/// Sleeps until a poller has something, a timer is due, or the bell rings.
void progress_engine::watch(condition over, clock::time_point limit) noexcept {
  if (!home_.enter(limit))
    return;
  // From here on, whoever leaves the lane arms the pollers again, and rings if there is work.
  dozing_ = true;
  const auto until = std::min(limit, arm_pollers());
  watched_descriptors_.clear();
  for (const auto& each : sources_)
    watched_descriptors_.push_back({each->descriptor, POLLIN, 0});
  watched_descriptors_.push_back({bell_.get(), POLLIN, 0});
  asleep_until_ = until;
  home_.set_deferred_work_due(true);
  home_.leave();

  for (clock::duration nap = first_nap; !over(); nap = std::min<clock::duration>(32 * nap, 10s)) {
    const auto left = until - clock::now();
    if (left <= 0s || drivers::await_any(watched_descriptors_, std::min(left, nap)) ||
        !home_.enter())
      break;
    home_.leave();
  }
  dozing_ = false;
  bell_.clear();

  if (!home_.enter())
    return;
  asleep_until_.reset();
  tell_sources(disarm{});
  home_.leave();
}

/// Returns the time by which the lane must be polled even if no descriptor says so.
progress_engine::clock::time_point progress_engine::arm_pollers() noexcept {
  wake_by_ = never;
  home_.settle();
  tell_sources(arm{});
  // Mail that is still on its way may hold the pollers' answers.
  return home_.settle() && !users_.due() && !tasks_.any_due()
             ? std::min(wake_by_, timers_.earliest())
             : clock::now();
}

void progress_engine::nudge() noexcept {
  if (!standing_by_)
    return;
  const std::lock_guard lock{mutex_};
  nudged_ = true;
  standby_.notify_one();
}

void progress_engine::wake_watcher() noexcept {
  if (dozing_)
    bell_.ring();
}

void progress_engine::run() noexcept {
  pool::keep_few();
  own_thread_ = std::this_thread::get_id();
  std::unique_lock lock{mutex_};
  while (!stopping_) {
    const std::uint32_t polls = caller_polls_.load(std::memory_order_relaxed);
    standby_.wait_for(lock, settings_.takeover_time, [&] { return nudged_ || stopping_; });
    if (!std::exchange(nudged_, false) && caller_polls_.load(std::memory_order_relaxed) != polls)
      continue;
    if (watched_) {
      // A caller sleeps on the pollers, so an idle node needs no ticks.
      sleepers_.wait(lock, [&] { return !watched_ || stopping_; });
      continue;
    }
    lock.unlock();
    take_over();
    lock.lock();
  }
}

/// Runs the lane until a caller polls it.
void progress_engine::take_over() noexcept {
  const std::uint32_t polls = caller_polls_.load(std::memory_order_relaxed);
  const auto relieved = [&] {
    return stopping_ || caller_polls_.load(std::memory_order_relaxed) != polls;
  };
  standing_by_ = false;
  for (auto busy_at = clock::now(); !relieved();) {
    // This thread usually shares a core with the application, so it spins only briefly, unless the
    // application's actors live on it.
    clock::duration patience = crowded_ ? 0s : courteous_after;
    if (users_.any_pinned())
      patience = clock::duration::max();
    if (poll_burst({}, true))
      busy_at = clock::now();
    else if (!keeps_spinning(clock::now() - busy_at, patience))
      sleep(relieved, never);
  }
  standing_by_ = true;
}

} // namespace troupe::actors
