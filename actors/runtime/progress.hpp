#pragma once

#include <poll.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "actors/runtime/operation.hpp"
#include "actors/runtime/poll_source.hpp"
#include "actors/runtime/timers.hpp"
#include "actors/runtime/user_tasks.hpp"
#include "drivers/doorbell.hpp"
#include "protocols/settings.hpp"

namespace troupe::actors {

class user_executor;

/// Decides which thread polls a lane, and when it sleeps.
///
/// Whoever waits, polls. When nobody has for a while, the progress thread takes over. Of the
/// threads that sleep, one watches the pollers' descriptors and the others wait for it.
class progress_engine {
public:
  using clock = std::chrono::steady_clock;
  using condition = absl::FunctionRef<bool()>;

  /// If `crowded`, others need the processor: a waiter yields between polls, and soon sleeps.
  progress_engine(lane& home, user_executor& users, user_tasks& tasks,
                  const protocols::settings& settings, bool crowded)
      : home_{home}, users_{users}, tasks_{tasks}, settings_{settings}, crowded_{crowded} {}
  ~progress_engine() { stop(); }

  /// Without the progress thread, only callers run the lane. `wake_when_done` must arrange for
  /// `wake_sleepers` at the end of an operation.
  void start(bool with_thread, std::function<void(operation&)> wake_when_done);

  void stop() noexcept;

  // For callers.

  /// Runs the lane until one of `awaited` is done, or until `limit`. Returns whether one is.
  bool wait(std::span<operation* const> awaited, clock::time_point limit) noexcept;

  /// Briefly polls only the source that will finish `op`, if `source_of` names one. `source_of` is
  /// called inside the lane. Returns whether `op` is done.
  template <class Source>
  bool poll_directly(const operation& op, Source source_of) noexcept {
    constexpr std::uint32_t calls_per_full_poll = 32;
    if (!home_.try_enter())
      return false;
    note_caller();
    if (const poll_source* const source = source_of();
        source != nullptr && ++hastened_ % calls_per_full_poll != 0) {
      int rounds = crowded_ ? 1 : burst_rounds;
      do
        source->actor.send(poll{});
      while (!op.is_done() && --rounds > 0 && home_.settle() && source == source_of());
    }
    home_.leave();
    return op.is_done();
  }

  /// As `wait`, until `over` holds or the lane stops. Whoever makes it hold must call `announce`.
  bool wait_until(condition over, clock::time_point limit) noexcept;

  /// Has those who sleep in `wait_until` look again.
  void announce() noexcept;

  /// Polls for as long as that finds work and `op` is unfinished, within a bound.
  void advance(operation& op) noexcept;

  /// Has the progress thread take over now, since no caller is going to wait.
  void nudge() noexcept;

  /// Wakes the thread that sleeps on the pollers, if there is one.
  void wake_watcher() noexcept;

  /// Polls as a caller while that finds work, within a bound. Returns whether it found any.
  bool serve_once() noexcept;

  /// Whether a thread that has been `idle` should poll on, up to `most`. It may yield first.
  bool keeps_spinning(clock::duration idle, clock::duration most) const noexcept;

  bool is_own_thread() const noexcept { return std::this_thread::get_id() == own_thread_; }

  // For actors.

  /// Lists a polling actor. Its entry stays where it is until it is removed.
  poll_source& add_source(poll_source source);
  void remove_source(const poll_source& source);

  /// Says that a source has gained a peer, and whether its driver prefers sleeping to spinning.
  void note_link(bool prefers_sleep) noexcept;

  timers& clocks() noexcept { return timers_; }
  std::uint64_t polls() const noexcept { return polls_; }
  /// Whether the handlers will run before the next poll, and so can be lent a packet.
  bool lends() const noexcept { return lends_; }
  void note_work() noexcept { worked_ = true; }
  void poll_before_leaving() noexcept { request(poll_due_); }

  /// Counts a post that has needed no wait. A caller that makes many polls in between.
  void note_quick_post() noexcept {
    if (++quick_posts_ >= quick_posts_per_poll) [[unlikely]]
      poll_before_leaving();
  }

  void wake_sleepers() noexcept { request(wake_due_); }

  /// A poller's answer to `arm`.
  void sleep_at_most(clock::duration time) noexcept {
    wake_by_ = std::min(wake_by_, clock::now() + time);
  }

private:
  static constexpr std::uint32_t quick_posts_per_poll = 256;
  static constexpr int burst_rounds = 64; ///< The polls for which a thread keeps the lane.

  void request(bool& chore) noexcept {
    chore = true;
    home_.set_deferred_work_due(true);
  }

  void poll_once(bool lends = false) noexcept;
  [[gnu::noinline]] void expire_timers() noexcept;
  template <class Message>
  void tell_sources(Message message) noexcept;
  void do_deferred_work() noexcept;
  void relieve_own_thread() noexcept;
  bool poll_burst(std::span<operation* const> awaited, bool while_busy,
                  const condition* over = nullptr) noexcept;
  void note_caller() noexcept;
  bool spin(std::span<operation* const> awaited, clock::time_point limit,
            bool ends_when_idle) noexcept;
  void listen(condition over, clock::time_point limit) noexcept;
  void sleep(condition over, clock::time_point limit) noexcept;
  void watch(condition over, clock::time_point limit) noexcept;
  clock::time_point arm_pollers() noexcept;
  void run() noexcept;
  void take_over() noexcept;

  lane& home_;
  user_executor& users_;
  user_tasks& tasks_;
  const protocols::settings& settings_;
  std::function<void(operation&)> wake_when_done_;
  bool crowded_;

  // The lane guards these.
  std::vector<std::unique_ptr<poll_source>> sources_;
  timers timers_;
  std::uint32_t quick_waits_ = 0;
  std::uint32_t hastened_ = 0;
  std::uint64_t polls_ = 0;
  std::uint32_t quick_posts_ = 0;
  bool worked_ = false;
  bool lends_ = false;
  bool poll_due_ = false;
  bool wake_due_ = false;
  clock::time_point wake_by_;
  std::optional<clock::time_point> asleep_until_; ///< While the watcher relies on armed pollers.

  std::atomic<std::uint32_t> caller_polls_ = 0; ///< Only whether it has changed matters.
  std::atomic<std::uint32_t> listeners_ = 0;    ///< Threads that sleep in `wait_until`.
  std::atomic<std::uint32_t> wakeups_ = 0;
  std::atomic<bool> prefers_sleep_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> standing_by_ = true;
  std::atomic<bool> dozing_ = false; ///< A watcher is going to sleep, or sleeps.
  std::atomic<std::thread::id> own_thread_;

  std::mutex mutex_; ///< Guards the two flags below.
  bool watched_ = false;
  bool nudged_ = false;
  std::condition_variable sleepers_;
  std::condition_variable standby_;
  drivers::doorbell bell_;                  ///< Wakes the watcher.
  std::vector<pollfd> watched_descriptors_; ///< Only the watcher touches it.
  std::thread thread_;
};

} // namespace troupe::actors
