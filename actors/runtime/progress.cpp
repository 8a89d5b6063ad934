#include "actors/runtime/progress.hpp"

#include <algorithm>
#include <thread>

#include <absl/cleanup/cleanup.h>

#include "actors/runtime/blocking.hpp"
#include "actors/runtime/sleeping.hpp"
#include "actors/runtime/user_executor.hpp"

namespace troupe::actors {
namespace {

using namespace std::chrono_literals;

constexpr auto never = progress_engine::clock::time_point::max();

/// After this long without work, a thread asks whether another needs its processor.
constexpr auto yields_after = 20us;

/// How long and how often, at least, a thread that shares its processor polls in vain, yielding in
/// between. Sleeping at once would cost more, even under a quota. Time alone would count the other
/// ranks' work, and a rank that sleeps through that holds up the next, until all of them sleep.
constexpr auto shared_patience = 200us;
constexpr int shared_turns = 256;

/// When a sleeper first looks again, for events that came just as it armed the pollers.
constexpr auto first_nap = 1ms;

/// After a hand-over has been of use, callers make so many more as they leave. Together those cost
/// about as much as one wait for a takeover.
constexpr int hand_overs_after_a_gain = 16;

/// A caller that is back within this time would have been as quick as a progress thread.
constexpr auto short_absence = 50us;

bool any_done(std::span<operation* const> awaited) noexcept {
  for (const operation* op : awaited) // NOLINT(readability-use-anyofallof): any_of is unrolled.
    if (op->is_done())
      return true;
  return false;
}

} // namespace

void progress_engine::start(bool with_threads, std::function<void(operation&)> wake_when_done) {
  wake_when_done_ = std::move(wake_when_done);
  home_.set_deferred_work([this] { do_deferred_work(); });
  if (with_threads)
    threads_.emplace(*this, users_.runner()).start();
}

void progress_engine::stop() noexcept {
  if (!threads_)
    return;
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
  }
  sleepers_.notify_all();
  bell_.ring();
  threads_->stop();
}

void progress_engine::join() noexcept {
  if (threads_)
    threads_->join();
}

poll_source& progress_engine::add_source(poll_source source) {
  note_link(false);
  return *sources_.emplace_back(std::make_unique<poll_source>(source));
}

void progress_engine::remove_source(const poll_source& source) {
  if (source.listened >= 0)
    threads_->standby().ignore(source.listened);
  std::erase_if(sources_, [&](const auto& each) { return each.get() == &source; });
  note_link(false);
}

void progress_engine::note_link(bool prefers_sleep) noexcept {
  if (prefers_sleep)
    prefers_sleep_ = true;
  // A sleeper must arm again, since its descriptors and its first nap did not cover this change.
  if (asleep_until_)
    bell_.ring();
  else if (is_handed_over())
    threads_->standby().ring();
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

/// Runs before a thread leaves the lane, if a poll or a wake-up is due or the pollers are armed.
void progress_engine::do_deferred_work() noexcept {
  if (poll_due_)
    poll_once();
  if ((poll_due_ || is_handed_over()) && ++quick_posts_ >= quick_posts_per_poll)
    notice_posting_caller();
  poll_due_ = false;
  home_.collect();
  // This thread may have made work that no descriptor will announce.
  if (asleep_until_ && arm_pollers() < *asleep_until_) {
    asleep_until_.reset();
    bell_.ring();
  }
  if (is_handed_over())
    arm_for_threads();
  if (std::exchange(wake_due_, false)) {
    const std::lock_guard lock{mutex_};
    sleepers_.notify_all();
    if (has_watcher_)
      bell_.ring();
  }
  home_.set_deferred_work_due(asleep_until_.has_value() || is_handed_over(), poll_due_);
}

/// Keeps the progress threads off the lane, since they would fight a caller that posts without a
/// pause. Such a caller cannot run users' code, so they stay if there is any to run.
void progress_engine::notice_posting_caller() noexcept {
  constexpr auto most_per_post = 4us;
  quick_posts_ = 0;
  if (reasons_not_to_block != 0 || progress_threads::is_own() || users_.any_pinned())
    return;
  if (tasks_.any_due() || users_.due())
    return request_poll();
  const auto now = clock::now();
  if (now - std::exchange(posts_counted_at_, now) > quick_posts_per_poll * most_per_post)
    return;
  note_caller();
  if (is_handed_over())
    take_back(poller_role::caller);
}

void progress_engine::run_users_code() noexcept {
  if (tasks_.any_due())
    tasks_.run();
  if (users_.due())
    users_.run();
  announce();
  worked_ = has_met_demand_ = true;
}

/// Polls for up to `burst_rounds`, until one of `awaited` is done, or until work has made `over`
/// hold. If `while_busy`, a poll that finds nothing ends it too. Returns whether it found work.
[[gnu::flatten]] bool progress_engine::poll_burst(std::span<operation* const> awaited,
                                                  bool while_busy, const condition* over,
                                                  poller_role role) noexcept {
  if (!home_.try_enter())
    return false;
  if (is_handed_over()) [[unlikely]]
    take_back(role);
  const bool may_show_a_gain = role == poller_role::progress_thread && has_caller_stayed_away();
  if (transfer_posted_at_ != never && role != poller_role::progress_thread) [[unlikely]]
    note_return();
  bool worked = false;
  int rounds = burst_rounds;
  const lane* const outer = std::exchange(lane::served(), &home_);
  has_met_demand_ = false;
  is_progress_thread_polling_ = role == poller_role::progress_thread;
  do {
    worked_ = false;
    poll_once(true);
    if (tasks_.any_due() || users_.due()) [[unlikely]]
      run_users_code();
    worked = worked || worked_;
  } while (!any_done(awaited) && --rounds > 0 &&
           (worked_ ? over == nullptr || !(*over)() : !while_busy));
  // A wait that is over at once mostly spares itself the look at the clock, and so does a test
  // of a request that can have no deadline.
  const bool is_quick =
      any_done(awaited) || (role == poller_role::tester && !awaited.front()->has_extras);
  if (timers_.earliest() != never && (!is_quick || ++quick_waits_ % 16 == 0)) [[unlikely]] {
    expire_timers();
    worked = worked || worked_;
  }
  if (!worked && !awaiting_answers_.empty()) [[unlikely]]
    check_unanswered();
  if (may_show_a_gain && has_met_demand_)
    hand_overs_left_.store(hand_overs_after_a_gain, std::memory_order_relaxed);
  is_progress_thread_polling_ = false;
  lane::served() = outer;
  home_.leave();
  return worked;
}

/// Work that comes just after a caller has left might as well have waited for its return. Where the
/// progress thread takes the caller's processor, its own running time proves nothing.
bool progress_engine::has_caller_stayed_away() const noexcept {
  return (has_spare_processor_ ? clock::now() : threads_->woke_at()) - handed_over_at_ >=
         short_absence;
}

void progress_engine::note_long_transfer(const rail_traits& over) noexcept {
  // Without RDMA a transfer is mostly copying, which could only displace the caller's computation.
  if (!home_.is_served() && (has_spare_processor_ || (over.reads && !over.host_only)))
    transfer_posted_at_ = std::min(transfer_posted_at_, clock::now());
  if (is_progress_thread_polling_ && over.host_only)
    threads_->expect_work();
}

/// A caller that computes between its posts and its waits will do so again.
void progress_engine::note_return() noexcept {
  if (clock::now() - std::exchange(transfer_posted_at_, never) >= 4 * short_absence)
    hand_overs_left_ = hand_overs_after_a_gain;
}

void progress_engine::check_unanswered() noexcept {
  const auto now = clock::now();
  if (now < next_check_)
    return;
  next_check_ = now + 5us;
  // Where ranks take turns on the processors, a peer that is polling is silent for long too.
  const unanswered news{now, crowded_ ? first_nap : 20us};
  being_checked_.swap(awaiting_answers_);
  for (const address<unanswered> each : being_checked_)
    each.send(news);
  being_checked_.clear();
  home_.settle();
}

[[gnu::flatten]] void progress_engine::advance(operation& op) noexcept {
  operation* const awaited = &op;
  note_caller();
  const bool worked = poll_burst({&awaited, 1}, true, nullptr, poller_role::tester);
  note_caller_gone();
  if (!worked && crowded_)
    std::this_thread::yield();
}

bool progress_engine::serve_once() noexcept {
  note_caller();
  const bool worked = poll_burst({}, true);
  note_caller_gone();
  return worked;
}

bool progress_engine::poll_as_caller() noexcept {
  const bool worked = serve_once();
  if (!worked && crowded_)
    std::this_thread::yield();
  return worked;
}

void progress_engine::poll_engine_only() noexcept {
  home_.visit(false, [&] {
    poll_once();
    check_unanswered();
  });
}

bool progress_engine::serve(condition over) noexcept {
  return poll_burst({}, true, &over, poller_role::progress_thread);
}

bool progress_engine::has_due_users() const noexcept {
  return users_.due();
}

bool progress_engine::may_spin() const noexcept {
  return !prefers_sleep_.load(std::memory_order_relaxed) && !stopping_ && settings_.spin_time != 0s;
}

/// Whether a caller should poll on, after a poll in vain at `now`. It may yield first.
bool progress_engine::keeps_spinning(idle_spell& spell, clock::time_point now) const noexcept {
  spell.since = std::min(spell.since, now);
  const clock::duration idle = now - spell.since;
  if (!may_spin() || idle >= settings_.spin_time ||
      (crowded_ && ++spell.turns >= shared_turns && idle >= shared_patience))
    return false;
  if (crowded_ || idle >= yields_after)
    std::this_thread::yield();
  return true;
}

// How callers wait: they spin, and then sleep.

bool progress_engine::wait(std::span<operation* const> awaited, clock::time_point limit) noexcept {
  is_waited_on_.store(true, std::memory_order_relaxed);
  bool will_be_woken = false;
  while (!spin(awaited, limit, will_be_woken) && clock::now() < limit) {
    if (!std::exchange(will_be_woken, true))
      for (operation* const op : awaited)
        wake_when_done_(*op);
    sleep([&] { return any_done(awaited); }, limit);
  }
  is_waited_on_.store(false, std::memory_order_relaxed);
  note_caller_gone();
  return any_done(awaited);
}

bool progress_engine::poll_briefly(condition over, condition is_all,
                                   clock::duration patience) noexcept {
  for (idle_spell spell{clock::now()}; !over();) {
    note_caller();
    poll_burst({}, true, &over);
    if (const auto now = clock::now();
        !over() && (now - spell.since >= patience || !keeps_spinning(spell, now)))
      break;
  }
  // Another thread may hold the lane for as long as a user's handler takes.
  if (over() && is_all())
    note_caller_gone();
  else if (!hand_over(short_absence))
    nudge();
  return over();
}

bool progress_engine::wait_until(condition over, clock::time_point limit) noexcept {
  is_waited_on_.store(true, std::memory_order_relaxed);
  for (idle_spell spell; !stopping_ && !over();) {
    note_caller();
    const bool worked = poll_burst({}, crowded_, &over);
    if (over())
      break;
    const auto now = clock::now();
    if (now >= limit)
      break;
    if (worked)
      spell = {now};
    else if (!keeps_spinning(spell, now))
      listen(over, limit);
  }
  is_waited_on_.store(false, std::memory_order_relaxed);
  note_caller_gone();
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
  if (has_watcher_)
    bell_.ring();
}

/// Polls until one of `awaited` is done. Returns false when it is time to sleep or to give up; if
/// `ends_when_idle`, after the first poll that finds no work.
bool progress_engine::spin(std::span<operation* const> awaited, clock::time_point limit,
                           bool ends_when_idle) noexcept {
  for (idle_spell spell;;) {
    note_caller();
    const bool worked = poll_burst(awaited, crowded_ || ends_when_idle);
    if (any_done(awaited))
      return true;
    const auto now = clock::now();
    if (worked)
      spell = {now};
    ends_when_idle = ends_when_idle && !worked;
    if (now >= limit || (!worked && (ends_when_idle || !keeps_spinning(spell, now))))
      return false;
  }
}

void progress_engine::sleep(condition over, clock::time_point limit) noexcept {
  is_asleep_in_wait = true;
  const absl::Cleanup awake = [] { is_asleep_in_wait = false; };
  std::unique_lock lock{mutex_};
  if (!sleepers_.wait_until(lock, limit, [&] { return !has_watcher_ || over(); }) || over())
    return;
  has_watcher_ = true;
  lock.unlock();
  watch(over, limit);
  lock.lock();
  has_watcher_ = false;
  sleepers_.notify_all();
}

/// Sleeps until a poller has something, a timer is due, or the bell rings.
void progress_engine::watch(condition over, clock::time_point limit) noexcept {
  if (!home_.enter(limit))
    return;
  if (is_handed_over())
    take_back(poller_role::caller);
  // From here on, whoever leaves the lane arms the pollers again, and rings if there is work.
  is_watcher_asleep_ = true;
  const auto until = std::min(limit, arm_pollers());
  watched_descriptors_.clear();
  for (const auto& each : sources_)
    watched_descriptors_.push_back({each->descriptor, POLLIN, 0});
  watched_descriptors_.push_back({bell_.get(), POLLIN, 0});
  asleep_until_ = until;
  home_.note_armed();
  home_.leave();

  for (clock::duration nap = first_nap; !over(); nap = std::min<clock::duration>(32 * nap, 10s)) {
    const auto left = until - clock::now();
    if (left <= 0s || drivers::await_any(watched_descriptors_, std::min(left, nap)) ||
        !home_.enter())
      break;
    check_unanswered();
    home_.leave();
  }
  is_watcher_asleep_ = false;
  bell_.clear();
  if (threads_)
    threads_->set_takeover_timer();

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

// The hand-over of the lane between its callers and the progress threads.

void progress_engine::hand_over_from_caller() noexcept {
  if (lane::served() == nullptr && home_.enter(short_absence)) {
    if (threads_ && !is_watcher_asleep_ && !is_handed_over())
      begin_hand_over();
    home_.leave();
  }
}

bool progress_engine::hand_over(deadline limit) noexcept {
  if (!threads_ ||
      !(progress_threads::is_own() ? enter_unless_attended(limit) : home_.enter(limit)))
    return false;
  if (!is_watcher_asleep_)
    begin_hand_over();
  home_.leave();
  return true;
}

/// A caller that polls on the same processor is inside the lane nearly every time that a progress
/// thread looks, and each look interrupts it. So that thread goes back to its timer.
bool progress_engine::enter_unless_attended(deadline limit) noexcept {
  const std::uint32_t polls = caller_polls();
  const auto gives_up = [&] {
    return (caller_polls() != polls && !is_handed_over() && !users_.due()) ||
           clock::now() >= limit.when();
  };
  if (home_.enter_unless(gives_up, true))
    return true;
  threads_->set_takeover_timer();
  return false;
}

/// The pollers are armed as this thread leaves the lane, and again whenever another does.
void progress_engine::begin_hand_over() noexcept {
  // A descriptor that has woken a thread must be listened to again.
  for (const auto& each : sources_)
    each->listened = -1;
  is_handed_over_ = true;
  handed_over_at_ = clock::now();
  threads_due_ = never;
  threads_->standby().wake_by(handed_over_at_ + first_nap);
  home_.note_armed();
}

void progress_engine::arm_for_threads() noexcept {
  drivers::standby& standby = threads_->standby();
  auto due = arm_pollers();
  for (const auto& each : sources_) {
    if (each->demand == 0 || each->descriptor < 0 || each->listened == each->descriptor)
      continue;
    if (standby.listen_to(each->descriptor))
      each->listened = each->descriptor;
    else
      due = std::min(due, clock::now() + first_nap);
  }
  if (due >= threads_due_)
    return;
  threads_due_ = due;
  due <= clock::now() ? standby.ring() : standby.wake_by(due);
}

void progress_engine::take_back(poller_role role) noexcept {
  is_handed_over_ = false;
  for (const auto& each : sources_)
    if (each->listened >= 0)
      threads_->standby().ignore(std::exchange(each->listened, -1));
  tell_sources(disarm{});
  if (role == poller_role::progress_thread)
    return;
  const auto now = clock::now();
  threads_->standby().wake_by(now + takeover_time());
  const bool has_paid = expects_arrivals_ && now - handed_over_at_ >= short_absence;
  hand_overs_left_ = has_paid ? hand_overs_after_a_gain : std::max(0, hand_overs_left_ - 1);
}

bool progress_engine::look_again() noexcept {
  constexpr int backoff = 32;
  if (!enter_unless_attended())
    return false;
  const auto now = clock::now();
  const bool is_due = !is_handed_over() || threads_due_ <= now;
  if (!is_due) {
    check_unanswered();
    const auto nap = std::clamp<clock::duration>(now - handed_over_at_, first_nap / backoff, 1s);
    threads_->standby().wake_by(std::min(threads_due_, nap < first_nap ? handed_over_at_ + first_nap
                                                                       : now + backoff * nap));
  }
  home_.leave();
  return is_due;
}

progress_engine::clock::duration progress_engine::takeover_time() const noexcept {
  constexpr int shortening = 8;
  return expects_arrivals_ ? std::max<clock::duration>(settings_.takeover_time / shortening, 50us)
                           : settings_.takeover_time;
}

void progress_engine::expect_arrivals() noexcept {
  if (!expects_arrivals_.load(std::memory_order_relaxed))
    expects_arrivals_ = true;
  if (hand_overs_left_.load(std::memory_order_relaxed) == 0)
    hand_overs_left_ = 1;
}

void progress_engine::nudge() noexcept {
  expect_arrivals();
  hear_knock();
}

void progress_engine::hear_knock() noexcept {
  if (wakes_on_knock_.load(std::memory_order_relaxed)) {
    ++knocks_;
    wake_sleeper();
  }
  if (threads_ && !is_waited_on() && !is_handed_over() && !is_watcher_asleep_ &&
      !threads_->is_active())
    threads_->standby().ring();
}

void progress_engine::wake_sleeper() noexcept {
  if (is_watcher_asleep_ || is_handed_over_)
    request_poll();
}

void progress_engine::request_poll() noexcept {
  if (is_watcher_asleep_)
    bell_.ring();
  else if (threads_ && !threads_->is_polling())
    threads_->standby().ring();
}

} // namespace troupe::actors
