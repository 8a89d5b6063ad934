#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <thread>

#include "drivers/standby.hpp"
#include "protocols/spin_gauge.hpp"

namespace troupe::actors {

class actor_runner;
class progress_engine;

/// The threads that run a lane while no caller does. There are two if they also run the users'
/// actors that they wake, so that one is always free for the lane.
class progress_threads {
public:
  using clock = std::chrono::steady_clock;

  progress_threads(progress_engine& engine, actor_runner& runner)
      : engine_{engine}, runner_{runner} {}
  progress_threads(const progress_threads&) = delete;
  progress_threads& operator=(const progress_threads&) = delete;
  ~progress_threads() { join(); }

  void start();

  /// Waits for all but a thread that is in a user's actor, which may be waiting for the caller.
  void stop() noexcept;

  /// Comes after `stop`, and also waits for the thread that was in an actor.
  void join() noexcept;

  /// Whether the calling thread is a progress thread, of any lane.
  static bool is_own() noexcept;

  drivers::standby& standby() noexcept { return standby_; }

  /// Has a progress thread check, after `takeover_time`, that some caller has polled the lane.
  void set_takeover_timer() noexcept;

  /// Whether a progress thread will look for work before it sleeps.
  bool is_polling() const noexcept { return is_polling_; }

  /// Whether a progress thread polls, or has left the lane only to run some quick actors.
  bool is_active() const noexcept { return is_polling_ || is_between_polls_; }

  /// When the thread that is polling began to. Only that thread may ask.
  clock::time_point woke_at() const noexcept { return woke_at_; }

  /// A peer on this host is about to copy a long message, which this end can help with if it is
  /// awake. Only the thread that is polling may call it.
  void expect_work() noexcept {
    gauge_.note_spin(true);
    allowance_.note_work(protocols::spin_allowance::least);
  }

private:
  void run() noexcept;
  bool timer_finds_work() noexcept;
  void serve() noexcept;
  bool keeps_spinning(clock::time_point now) noexcept;
  bool run_actors() noexcept;
  void give_way() noexcept;

  progress_engine& engine_;
  actor_runner& runner_;
  drivers::standby standby_;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> is_polling_ = false;
  std::atomic<bool> is_between_polls_ = false;
  std::atomic<std::uint32_t> seen_polls_ = 0; ///< `caller_polls` at the last timeout.
  std::atomic<clock::time_point> ran_until_;  ///< The end of the last batch of actors.

  // Only the thread that has set `is_polling_` touches these.
  protocols::spin_gauge gauge_;
  protocols::spin_allowance allowance_;
  protocols::yield_gauge yields_;
  clock::time_point woke_at_;
  clock::time_point idle_since_;

  std::mutex joining_;
  std::array<std::thread, 2> threads_;
};

} // namespace troupe::actors
