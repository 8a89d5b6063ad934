#pragma once

#include <poll.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "actors/lane_actor.hpp"
#include "drivers/doorbell.hpp"

namespace troupe::actors {

/// Decides which thread polls a lane, and when it sleeps.
///
/// Whoever waits, polls. When nobody has for a while, a thread of its own takes over. Of the
/// threads that sleep, one watches the pollers' descriptors and the others wait for it.
class progress {
public:
  using clock = std::chrono::steady_clock;
  using condition = absl::FunctionRef<bool()>;

  /// If `crowded`, others need the processor: a waiter yields between polls, and soon sleeps.
  progress(const directory& known, bool crowded) : known_{known}, crowded_{crowded} {}
  ~progress() { stop(); }

  /// Without the progress thread, only callers run the lane.
  void start(bool with_thread);

  void stop() noexcept;

  // For callers.

  /// Runs the lane until one of `awaited` is done, or until `limit`. Returns whether one is.
  bool wait(std::span<operation* const> awaited, clock::time_point limit) noexcept;

  /// Briefly polls just the collective drivers, if they have the collective `op`. Returns whether
  /// it is done.
  bool hasten(const operation& op) noexcept;

  /// As `wait`, until `over` or until the lane stops. Whoever brings that about must `announce` it.
  bool wait_until(condition over, clock::time_point limit) noexcept;

  /// Has those who sleep in `wait_until` look again.
  void announce() noexcept;

  /// Polls for as long as that finds work and `op` is unfinished, within a bound.
  void advance(operation& op) noexcept;

  /// Has the progress thread take over now, since no caller is going to wait.
  void nudge() noexcept;

  /// Wakes the thread that sleeps on the pollers, if there is one.
  void wake_watcher() noexcept;

  /// Polls as a caller, for as long as that finds work, within a bound. Returns whether it did.
  bool serve_once() noexcept;

  /// Whether a thread that has been `idle` should poll on, up to `most`. It may yield first.
  bool keeps_spinning(clock::duration idle, clock::duration most) const noexcept;

  bool is_own_thread() const noexcept { return std::this_thread::get_id() == own_thread_; }

  // For actors.

  /// Says that a poller has a new link.
  void add_poller(poller& actor, int descriptor, bool prefers_sleep);
  void forget_descriptor(const poller& actor);
  void add_collective_poller(collective_poller& actor, int descriptor);
  void remove_collective_poller(const collective_poller& actor);
  /// Says whether any collective driver has requests.
  void poll_collectives(bool wanted) noexcept { polls_collectives_ = wanted; }
  /// A channel is polled while it has pieces, and the gate while it holds anything.
  void add_channel(channel& busy);
  void remove_channel(const channel& idle) noexcept;
  void poll_gate(bool wanted) noexcept;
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

  /// Sends the node an `alarm` once `when` has passed.
  void set_alarm(clock::time_point when) noexcept { alarm_ = when; }

  /// Sends the conductor and the relay a `patrol` in 50 ms, or when the next wait is not over at
  /// once.
  void patrol_soon() noexcept {
    if (patrol_ == clock::time_point::max())
      patrol_ = clock::now() + std::chrono::milliseconds{50};
  }

  /// A poller's answer to `arm`.
  void sleep_at_most(clock::duration time) noexcept {
    wake_by_ = std::min(wake_by_, clock::now() + time);
  }

private:
  static constexpr std::uint32_t quick_posts_per_poll = 256;

  void request(bool& chore) noexcept {
    chore = true;
    known_.home.set_chores_due(true);
  }

  void poll_once(bool lends = false) noexcept;
  [[gnu::noinline]] void ring_alarm() noexcept;
  [[gnu::noinline]] void send_patrol() noexcept;
  template <class Message>
  void tell_collective_pollers(Message message) noexcept;
  template <class Message>
  [[gnu::noinline]] void tell_channels_and_gate(Message message) noexcept;
  void do_chores() noexcept;
  void relieve_own_thread() noexcept;
  bool poll_burst(std::span<operation* const> awaited, bool while_busy,
                  const condition* over = nullptr) noexcept;
  void note_caller() noexcept;
  bool spin(std::span<operation* const> awaited, clock::time_point limit, bool drowsy) noexcept;
  void listen(condition over, clock::time_point limit) noexcept;
  void sleep(condition over, clock::time_point limit) noexcept;
  void watch(condition over, clock::time_point limit) noexcept;
  clock::time_point arm_pollers() noexcept;
  void run() noexcept;
  void take_over() noexcept;

  const directory& known_;
  bool crowded_;

  // The lane guards these.
  std::vector<poller*> pollers_;
  std::vector<pollfd> descriptors_;
  std::vector<std::pair<collective_poller*, int>> collective_pollers_; ///< With descriptors.
  bool polls_collectives_ = false;
  bool polls_others_ = false; ///< Either of the next two.
  bool polls_gate_ = false;
  std::vector<channel*> channels_;
  std::uint32_t hastened_ = 0;
  std::uint64_t polls_ = 0;
  std::uint32_t quick_posts_ = 0;
  bool worked_ = false;
  bool lends_ = false;
  bool poll_due_ = false;
  bool wake_due_ = false;
  clock::time_point alarm_ = clock::time_point::max();
  clock::time_point patrol_ = clock::time_point::max();
  clock::time_point wake_by_;
  std::optional<clock::time_point> asleep_until_; ///< While the watcher relies on armed pollers.

  std::atomic<std::uint32_t> caller_polls_ = 0; ///< Only its changing matters.
  std::atomic<std::uint32_t> listeners_ = 0;    ///< Threads that sleep in `wait_until`.
  std::atomic<std::uint32_t> announcements_ = 0;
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
  std::vector<pollfd> watched_descriptors_; ///< The watcher's.
  std::thread thread_;
};

} // namespace troupe::actors
