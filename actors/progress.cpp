#include "actors/progress.hpp"

#include <algorithm>

#include "actors/blocking.hpp"
#include "actors/callbacks.hpp"
#include "actors/collective/conductor.hpp"
#include "actors/collective/driver_actors.hpp"
#include "actors/collective/relay.hpp"
#include "actors/copies/channel.hpp"
#include "actors/gate.hpp"
#include "actors/guests.hpp"
#include "actors/node_actor.hpp"
#include "actors/operation_pool.hpp"
#include "actors/poller.hpp"
#include "collectives/float_modes.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::actors {
namespace {

using namespace std::chrono_literals;

constexpr auto never = progress::clock::time_point::max();

/// The polls for which a thread keeps the lane.
constexpr int burst_rounds = 64;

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

void progress::start(bool with_thread) {
  known_.home.set_chores([this] { do_chores(); });
  if (with_thread)
    thread_ = drivers::start_service_thread("troupe.progress", [this] { run(); });
}

void progress::stop() noexcept {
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

void progress::add_poller(poller& actor, int descriptor, bool prefers_sleep) {
  if (std::ranges::count(pollers_, &actor) == 0) {
    pollers_.push_back(&actor);
    descriptors_.push_back({descriptor, POLLIN, 0});
  }
  if (prefers_sleep && descriptor >= 0)
    prefers_sleep_ = true;
  // The watcher must start afresh: its descriptors and its second look did not cover this link.
  if (asleep_until_)
    bell_.ring();
}

void progress::forget_descriptor(const poller& actor) {
  for (std::size_t index = 0; index < pollers_.size(); ++index)
    if (pollers_[index] == &actor)
      descriptors_[index].fd = -1;
}

void progress::add_collective_poller(collective_poller& actor, int descriptor) {
  collective_pollers_.emplace_back(&actor, descriptor);
  if (asleep_until_)
    bell_.ring();
}

void progress::remove_collective_poller(const collective_poller& actor) {
  std::erase_if(collective_pollers_, [&](const auto& each) { return each.first == &actor; });
  if (asleep_until_)
    bell_.ring();
}

template <class Message>
void progress::tell_collective_pollers(Message message) noexcept {
  // NOLINTNEXTLINE(modernize-loop-convert): the end of a call may load or unload a driver.
  for (std::size_t i = 0; i < collective_pollers_.size(); ++i)
    known_.home.deliver(*collective_pollers_[i].first, message);
}

void progress::add_channel(channel& busy) {
  channels_.push_back(&busy);
  polls_others_ = true;
}

void progress::remove_channel(const channel& idle) noexcept {
  std::erase(channels_, &idle);
  poll_gate(polls_gate_);
}

void progress::poll_gate(bool wanted) noexcept {
  polls_gate_ = wanted;
  polls_others_ = wanted || !channels_.empty();
}

template <class Message>
void progress::tell_channels_and_gate(Message message) noexcept {
  // NOLINTNEXTLINE(modernize-loop-convert): the end of a piece changes the list.
  for (std::size_t i = 0; i < channels_.size(); ++i)
    known_.home.deliver(*channels_[i], message);
  if (polls_gate_)
    known_.home.deliver(*known_.gating, message);
}

void progress::send_patrol() noexcept {
  if (clock::now() < patrol_)
    return;
  patrol_ = never;
  known_.home.deliver(*known_.conducting, patrol{});
  known_.home.deliver(*known_.relaying, patrol{});
  known_.home.settle();
}

void progress::poll_once(bool lends) noexcept {
  if (!known_.home.settle()) [[unlikely]]
    return;
  ++polls_;
  lends_ = lends;
  for (poller* const each : pollers_)
    known_.home.deliver(*each, poll{});
  if (polls_collectives_)
    tell_collective_pollers(poll{});
  if (polls_others_) [[unlikely]]
    tell_channels_and_gate(poll{});
  known_.home.settle();
  lends_ = false;
}

void progress::ring_alarm() noexcept {
  if (clock::now() < alarm_)
    return;
  // A message that came in time should win over the deadline.
  for (int round = 0; round < burst_rounds && std::exchange(worked_, false); ++round)
    poll_once();
  known_.home.deliver(*known_.node, alarm{});
  known_.home.settle();
  worked_ = true;
}

/// Runs before a thread leaves the lane, if there is a poll or a wake-up to do, or a watcher.
void progress::do_chores() noexcept {
  if (poll_due_) {
    poll_once();
    if (++quick_posts_ >= quick_posts_per_poll)
      relieve_own_thread();
  }
  poll_due_ = false;
  known_.home.collect();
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
  known_.home.set_chores_due(asleep_until_.has_value() || poll_due_);
}

/// A caller that only posts would otherwise fight that thread for the lane. It cannot run users'
/// code, so it leaves that thread in place for such.
void progress::relieve_own_thread() noexcept {
  quick_posts_ = 0;
  if (reasons_not_to_block != 0 || is_own_thread() || known_.users.any_pinned())
    return;
  if (known_.calls.due() || known_.users.due())
    return nudge();
  note_caller();
  if (!standing_by_)
    wake_watcher();
}

/// Returns whether it found work.
[[gnu::flatten]] bool progress::poll_burst(std::span<operation* const> awaited, bool while_busy,
                                           const condition* over) noexcept {
  if (!known_.home.try_enter())
    return false;
  bool worked = false;
  int rounds = burst_rounds;
  const lane* const outer = std::exchange(lane::served(), &known_.home);
  do {
    worked_ = false;
    poll_once(true);
    if (known_.calls.due()) [[unlikely]] {
      known_.calls.run();
      worked_ = true;
    }
    if (known_.users.due()) [[unlikely]] {
      known_.users.run();
      announce();
      worked_ = true;
    }
    worked = worked || worked_;
  } while (!any_done(awaited) && --rounds > 0 &&
           (worked_ ? over == nullptr || !(*over)() : !while_busy));
  if (alarm_ != never) [[unlikely]] {
    ring_alarm();
    worked = worked || worked_;
  }
  if (patrol_ != never && !any_done(awaited)) [[unlikely]]
    send_patrol();
  lane::served() = outer;
  known_.home.leave();
  return worked;
}

void progress::note_caller() noexcept {
  caller_polls_.store(caller_polls_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void progress::advance(operation& op) noexcept {
  operation* const awaited = &op;
  note_caller();
  if (!poll_burst({&awaited, 1}, true) && crowded_)
    std::this_thread::yield();
}

bool progress::hasten(const operation& op) noexcept {
  constexpr std::uint32_t calls_per_full_poll = 32;
  if (!known_.home.try_enter())
    return false;
  note_caller();
  if (op.call.is == collective_call::place::driven && ++hastened_ % calls_per_full_poll != 0) {
    using modes = collectives::default_float_modes;
    modes::are_vouched_for = op.call.kind >= collective_kind::reduce &&
                             op.call.kind <= collective_kind::scan && modes::hold();
    int rounds = crowded_ ? 1 : burst_rounds;
    do
      tell_collective_pollers(poll{});
    while (!op.is_done() && --rounds > 0 && known_.home.settle());
    modes::are_vouched_for = false;
  }
  known_.home.leave();
  return op.is_done();
}

bool progress::serve_once() noexcept {
  note_caller();
  return poll_burst({}, true);
}

bool progress::keeps_spinning(clock::duration idle, clock::duration most) const noexcept {
  if (prefers_sleep_.load(std::memory_order_relaxed) || stopping_ ||
      idle >= std::min({most, known_.settings.spin_time,
                        crowded_ ? clock::duration{shared_patience} : most}))
    return false;
  if (crowded_ || idle >= courteous_after)
    std::this_thread::yield();
  return true;
}

bool progress::wait(std::span<operation* const> awaited, clock::time_point limit) noexcept {
  bool followed = false;
  while (!spin(awaited, limit, followed)) {
    if (clock::now() >= limit)
      return false;
    if (!std::exchange(followed, true))
      for (operation* const op : awaited)
        if (!known_.home.post(*known_.node, follow{retain(*op), follow_up::wake}))
          release(*op);
    sleep([&] { return any_done(awaited); }, limit);
  }
  return true;
}

bool progress::wait_until(condition over, clock::time_point limit) noexcept {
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

/// Sleeps until the next announcement. `over` may be a user's, so it never runs under the mutex.
void progress::listen(condition over, clock::time_point limit) noexcept {
  ++listeners_;
  const std::uint32_t heard = announcements_;
  // A handler that did not see this listener has left the lane by then.
  if (known_.home.enter(limit))
    known_.home.leave();
  if (!over())
    sleep([&] { return stopping_ || announcements_ != heard; }, limit);
  --listeners_;
}

void progress::announce() noexcept {
  if (listeners_ == 0)
    return;
  const std::lock_guard lock{mutex_};
  ++announcements_;
  sleepers_.notify_all();
  if (watched_)
    bell_.ring();
}

/// Polls until one of `awaited` is done. Returns false when it is time to sleep or to give up; if
/// `drowsy`, that is at once unless there is work.
bool progress::spin(std::span<operation* const> awaited, clock::time_point limit,
                    bool drowsy) noexcept {
  for (clock::time_point busy_at = never;;) {
    note_caller();
    const bool worked = poll_burst(awaited, crowded_ || drowsy);
    if (any_done(awaited))
      return true;
    const auto now = clock::now();
    if (worked || busy_at == never)
      busy_at = now;
    drowsy = drowsy && !worked;
    if (now >= limit ||
        (!worked && (drowsy || !keeps_spinning(now - busy_at, clock::duration::max()))))
      return false;
  }
}

void progress::sleep(condition over, clock::time_point limit) noexcept {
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

/// Sleeps until a poller has something, the alarm is due, or the bell rings.
void progress::watch(condition over, clock::time_point limit) noexcept {
  lane& home = known_.home;
  if (!home.enter(limit))
    return;
  // From here on, whoever leaves the lane arms the pollers again, and rings if there is work.
  dozing_ = true;
  const auto until = std::min(limit, arm_pollers());
  watched_descriptors_ = descriptors_;
  for (const auto& each : collective_pollers_)
    watched_descriptors_.push_back({each.second, POLLIN, 0});
  watched_descriptors_.push_back({bell_.get(), POLLIN, 0});
  asleep_until_ = until;
  home.set_chores_due(true);
  home.leave();

  for (clock::duration nap = first_nap; !over(); nap = std::min<clock::duration>(32 * nap, 10s)) {
    const auto left = until - clock::now();
    if (left <= 0s || drivers::await_any(watched_descriptors_, std::min(left, nap)) ||
        !home.enter())
      break;
    home.leave();
  }
  dozing_ = false;
  bell_.clear();

  if (!home.enter())
    return;
  asleep_until_.reset();
  for (poller* const each : pollers_)
    home.deliver(*each, disarm{});
  tell_collective_pollers(disarm{});
  home.leave();
}

/// Returns the time by which the lane must be polled even if no descriptor says so.
progress::clock::time_point progress::arm_pollers() noexcept {
  wake_by_ = never;
  known_.home.settle();
  for (poller* const each : pollers_)
    known_.home.deliver(*each, arm{});
  if (polls_collectives_)
    tell_collective_pollers(arm{});
  tell_channels_and_gate(arm{});
  // Mail that is still on its way may hold the pollers' answers.
  return known_.home.settle() && !known_.users.due() && !known_.calls.due()
             ? std::min({wake_by_, alarm_, patrol_})
             : clock::now();
}

void progress::nudge() noexcept {
  if (!standing_by_)
    return;
  const std::lock_guard lock{mutex_};
  nudged_ = true;
  standby_.notify_one();
}

void progress::wake_watcher() noexcept {
  if (dozing_)
    bell_.ring();
}

void progress::run() noexcept {
  pool::keep_few();
  own_thread_ = std::this_thread::get_id();
  std::unique_lock lock{mutex_};
  while (!stopping_) {
    const std::uint32_t polls = caller_polls_.load(std::memory_order_relaxed);
    standby_.wait_for(lock, known_.settings.takeover_time, [&] { return nudged_ || stopping_; });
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
void progress::take_over() noexcept {
  const std::uint32_t polls = caller_polls_.load(std::memory_order_relaxed);
  const auto relieved = [&] {
    return stopping_ || caller_polls_.load(std::memory_order_relaxed) != polls;
  };
  standing_by_ = false;
  for (auto busy_at = clock::now(); !relieved();) {
    // This thread usually shares a core with the application, so it spins only briefly, unless the
    // application's actors live on it.
    clock::duration patience = crowded_ ? 0s : courteous_after;
    if (known_.users.any_pinned())
      patience = clock::duration::max();
    if (poll_burst({}, true))
      busy_at = clock::now();
    else if (!keeps_spinning(clock::now() - busy_at, patience))
      sleep(relieved, never);
  }
  standing_by_ = true;
}

} // namespace troupe::actors
