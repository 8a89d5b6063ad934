#pragma once

#include <poll.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <span>
#include <vector>

#include "actors/runtime/operation.hpp"
#include "actors/runtime/poll_source.hpp"
#include "actors/runtime/progress_threads.hpp"
#include "actors/runtime/timers.hpp"
#include "actors/runtime/user_tasks.hpp"
#include "drivers/doorbell.hpp"
#include "protocols/settings.hpp"

namespace troupe::actors {

class user_executor;

/// Polls a lane for the threads that wait on it, and arms its pollers while none does.
///
/// Whoever waits, polls. Of the callers that sleep, one watches the pollers' descriptors and the
/// others wait for it. When no caller is there, the lane is handed over: its descriptors then wake
/// a progress thread. That takes system calls, so a caller that is soon back does without.
class progress_engine {
public:
  using clock = std::chrono::steady_clock;
  using condition = absl::FunctionRef<bool()>;

  /// If `crowded`, others need the processor: a waiter yields between polls, and soon sleeps.
  progress_engine(lane& home, user_executor& users, user_tasks& tasks,
                  const protocols::settings& settings, bool crowded, bool has_spare_processor)
      : home_{home}, users_{users}, tasks_{tasks}, settings_{settings}, crowded_{crowded},
        has_spare_processor_{has_spare_processor} {}
  ~progress_engine() { stop(); }

  /// Without threads, only callers run the lane. `wake_when_done` must arrange for `wake_sleepers`
  /// at the end of an operation.
  void start(bool with_threads, std::function<void(operation&)> wake_when_done);

  /// Afterwards no progress thread polls. One may still be in a user's actor, until `join`.
  void stop() noexcept;
  void join() noexcept;

  // For callers.

  /// Runs the lane until one of `awaited` is done, or until `limit`. Returns whether one is.
  bool wait(std::span<operation* const> awaited, clock::time_point limit) noexcept;

  /// Calls `poll_alone(rounds)` inside the lane, which polls only what will finish `op` for about
  /// so many rounds. Some calls do nothing, so that the lane's other sources get their turn.
  /// Returns whether `op` is done.
  template <class Poll>
  bool poll_directly(const operation& op, Poll poll_alone) noexcept {
    constexpr std::uint32_t calls_per_full_poll = 32;
    if (is_handed_over() || !home_.try_enter())
      return false;
    note_caller();
    if (++direct_polls_ % calls_per_full_poll != 0 &&
        transfer_posted_at_ == clock::time_point::max() && home_.settle())
      poll_alone(crowded_ ? 1 : burst_rounds);
    home_.leave();
    if (!op.is_done())
      return false;
    note_caller_gone();
    return true;
  }

  /// As `wait`, until `over` holds or the lane stops. Whoever makes it hold must call `announce`.
  bool wait_until(condition over, clock::time_point limit) noexcept;

  /// Polls until `over` holds, for at most `patience`, and returns `over()`. It then hands the lane
  /// over, unless `is_all` holds too, which says that no other answer is awaited.
  bool poll_briefly(condition over, condition is_all, clock::duration patience) noexcept;

  /// Has the threads that sleep in `wait_until` test their conditions again.
  void announce() noexcept;

  /// Polls for as long as that finds work and `op` is unfinished, within a bound.
  void advance(operation& op) noexcept;

  /// Polls as a caller while that finds work, within a bound. Returns whether it found any.
  bool serve_once() noexcept;

  /// As `serve_once`, for a caller that looks again and again. It yields if others need the
  /// processor.
  bool poll_as_caller() noexcept;

  /// Polls once unless another thread has the lane, and runs no user's code. It ends the packet
  /// that a handler has been lent, so a handler that calls it must never go on.
  void poll_engine_only() noexcept;

  /// Says that from now on users' code may be waiting for arrivals while no caller is.
  void expect_arrivals() noexcept;

  /// As `expect_arrivals`, and sees that the lane is attended now.
  void nudge() noexcept;

  /// Has the lane polled soon, for work that no descriptor will announce.
  void request_poll() noexcept;

  /// As `request_poll`, if the pollers are armed. If not, the next caller or takeover finds the
  /// work.
  void wake_sleeper() noexcept;

  /// A peer has said, over the control socket, that it waits for this lane.
  void hear_knock() noexcept;

  // For actors.

  /// For a source that has nothing to sleep on: from now on a knock wakes the lane. Returns how
  /// many have come.
  std::uint32_t listen_for_knocks() noexcept {
    wakes_on_knock_.store(true, std::memory_order_relaxed);
    return knocks_.load(std::memory_order_relaxed);
  }

  /// Lists a polling actor. Its entry stays where it is until it is removed.
  poll_source& add_source(poll_source source);
  void remove_source(const poll_source& source);

  /// Says that a source has gained a peer, and whether its driver prefers sleeping to spinning.
  void note_link(bool prefers_sleep) noexcept;

  /// Sends `asker` one `unanswered`, when a waiting thread next finds no work. An actor must call
  /// `forget` before it ends.
  void expect_answer(address<unanswered> asker) { awaiting_answers_.push_back(asker); }
  void forget(address<unanswered> asker) noexcept { std::erase(awaiting_answers_, asker); }

  /// Says that a message which needs several steps of this lane has been posted.
  void note_long_transfer(const rail_traits& over) noexcept;

  bool is_crowded() const noexcept { return crowded_; }
  timers& clocks() noexcept { return timers_; }
  std::uint64_t polls() const noexcept { return polls_; }
  /// Whether the handlers will run before the next poll, and so can be lent a packet.
  bool lends() const noexcept { return lends_; }
  void note_work() noexcept { worked_ = true; }
  /// Says that a peer was waiting for the work in hand, which could not have been left for later.
  void note_demand() noexcept { has_met_demand_ = true; }
  void poll_before_leaving() noexcept { request(poll_due_); }

  /// Counts a post that has needed no wait, so that a caller which only posts still polls at times.
  void note_quick_post() noexcept {
    if (++quick_posts_ >= quick_posts_per_poll) [[unlikely]]
      poll_before_leaving();
  }

  /// As `note_quick_post`, for an access to mapped memory. It needs no poll, so a lane that has
  /// been handed over stays so.
  void note_mapped_access() noexcept {
    if (++quick_posts_ >= quick_posts_per_poll) [[unlikely]]
      is_handed_over() ? void(quick_posts_ = 0) : poll_before_leaving();
  }

  void wake_sleepers() noexcept { request(wake_due_); }

  /// A poller's answer to `arm`.
  void sleep_at_most(clock::duration time) noexcept {
    wake_by_ = std::min(wake_by_, clock::now() + time);
  }

  // For progress threads.

  /// As `serve_once`, but it ends early once `over` holds, and does not count as a caller.
  bool serve(condition over) noexcept;

  /// Arms the pollers, and has their descriptors wake a progress thread. Returns false if the lane
  /// is still another thread's at `limit`, or if a progress thread finds a caller polling it.
  bool hand_over(deadline limit = {}) noexcept;
  bool is_handed_over() const noexcept { return is_handed_over_.load(std::memory_order_relaxed); }

  /// Looks at a lane that has been handed over, without disarming it. Returns whether it has work.
  bool look_again() noexcept;

  /// Changes whenever a caller polls. Its value means nothing.
  std::uint32_t caller_polls() const noexcept {
    return caller_polls_.load(std::memory_order_relaxed);
  }

  bool is_waited_on() const noexcept { return is_waited_on_.load(std::memory_order_relaxed); }
  bool is_watcher_asleep() const noexcept { return is_watcher_asleep_; }
  bool has_due_users() const noexcept;
  bool may_spin() const noexcept;

  /// How long a lane that has not been handed over may go without a poll.
  clock::duration takeover_time() const noexcept;

private:
  /// A caller's polls since it last found work.
  struct idle_spell {
    clock::time_point since = clock::time_point::max();
    int turns = 0;
  };

  static constexpr std::uint32_t quick_posts_per_poll = 256;
  static constexpr int burst_rounds = 64; ///< The polls for which a thread keeps the lane.

  enum class poller_role : std::uint8_t {
    caller,
    tester, ///< A caller that only asks about one request.
    progress_thread,
  };

  void request(bool& is_due) noexcept {
    is_due = true;
    home_.note_chore();
  }

  void note_caller() noexcept {
    caller_polls_.store(caller_polls() + 1, std::memory_order_relaxed);
  }

  void note_caller_gone() noexcept {
    if (hand_overs_left_.load(std::memory_order_relaxed) != 0) [[unlikely]]
      hand_over_from_caller();
  }

  void poll_once(bool lends = false) noexcept;
  [[gnu::noinline]] void expire_timers() noexcept;
  template <class Message>
  void tell_sources(Message message) noexcept;
  void do_deferred_work() noexcept;
  void notice_posting_caller() noexcept;
  bool poll_burst(std::span<operation* const> awaited, bool while_busy,
                  const condition* over = nullptr, poller_role role = poller_role::caller) noexcept;
  [[gnu::noinline]] void run_users_code() noexcept;
  [[gnu::noinline]] void check_unanswered() noexcept;
  [[gnu::noinline]] void note_return() noexcept;
  bool has_caller_stayed_away() const noexcept;
  bool keeps_spinning(idle_spell& spell, clock::time_point now) const noexcept;
  bool spin(std::span<operation* const> awaited, clock::time_point limit,
            bool ends_when_idle) noexcept;
  void listen(condition over, clock::time_point limit) noexcept;
  [[gnu::noinline]] void sleep(condition over, clock::time_point limit) noexcept;
  void watch(condition over, clock::time_point limit) noexcept;
  clock::time_point arm_pollers() noexcept;
  [[gnu::noinline]] void hand_over_from_caller() noexcept;
  bool enter_unless_attended(deadline limit = {}) noexcept;
  void begin_hand_over() noexcept;
  void arm_for_threads() noexcept;
  [[gnu::noinline]] void take_back(poller_role role) noexcept;

  lane& home_;
  user_executor& users_;
  user_tasks& tasks_;
  const protocols::settings& settings_;
  std::function<void(operation&)> wake_when_done_;
  bool crowded_;
  bool has_spare_processor_; ///< For a progress thread, beside a caller that computes.

  // The lane guards these.
  std::vector<std::unique_ptr<poll_source>> sources_;
  timers timers_;
  std::uint32_t quick_waits_ = 0;
  std::uint32_t direct_polls_ = 0;
  std::uint64_t polls_ = 0;
  std::uint32_t quick_posts_ = 0;
  bool worked_ = false;
  bool has_met_demand_ = false;
  bool is_progress_thread_polling_ = false;
  bool lends_ = false;
  bool poll_due_ = false;
  bool wake_due_ = false;
  std::vector<address<unanswered>> awaiting_answers_;
  std::vector<address<unanswered>> being_checked_;
  clock::time_point next_check_;
  /// When the first long transfer was posted since a caller last polled, if any was.
  clock::time_point transfer_posted_at_ = clock::time_point::max();
  clock::time_point posts_counted_at_;
  clock::time_point handed_over_at_;
  clock::time_point wake_by_;
  clock::time_point threads_due_;                 ///< When a lane that is handed over needs a poll.
  std::optional<clock::time_point> asleep_until_; ///< While the watcher relies on armed pollers.

  std::atomic<std::uint32_t> caller_polls_ = 0;
  std::atomic<std::uint32_t> listeners_ = 0; ///< Threads that sleep in `wait_until`.
  std::atomic<std::uint32_t> wakeups_ = 0;
  /// How many more times callers hand the lane over as they leave, unless that proves useful again.
  std::atomic<int> hand_overs_left_ = 0;
  std::atomic<bool> is_handed_over_ = false;
  std::atomic<bool> expects_arrivals_ = false;
  std::atomic<bool> is_waited_on_ = false; ///< With several callers, it is only a hint.
  std::atomic<bool> prefers_sleep_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> wakes_on_knock_ = false;
  std::atomic<std::uint32_t> knocks_ = 0;
  std::atomic<bool> is_watcher_asleep_ = false; ///< Or it is about to be.

  std::mutex mutex_; ///< Guards `has_watcher_`.
  bool has_watcher_ = false;
  std::condition_variable sleepers_;
  drivers::doorbell bell_;                  ///< Wakes the watcher.
  std::vector<pollfd> watched_descriptors_; ///< Only the watcher touches it.
  std::optional<progress_threads> threads_;
};

} // namespace troupe::actors
