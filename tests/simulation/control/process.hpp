#pragma once

#include <deque>

#include "tests/simulation/control/descriptor_table.hpp"
#include "tests/simulation/control/fiber.hpp"
#include "tests/simulation/control/network.hpp"

namespace troupe::simulation {

/// A simulated process: threads, descriptors and a clock. One thread of all processes runs at a
/// time, until it sleeps, and the timeline chooses the next. It must outlast the timeline's steps.
class process {
public:
  /// Its clock gains `drift` 1,200ths.
  process(network& wires, std::size_t host, std::int64_t drift)
      : wires_{wires}, time_{wires.time()}, host_{host}, drift_{drift} {}

  /// The process whose thread is calling. Null outside all simulated processes.
  static process* running() noexcept;

  network& wires() const noexcept { return wires_; }
  std::size_t host() const noexcept { return host_; }
  moment clock() const noexcept { return drifted(time_.now(), drift_); }
  descriptor_table& descriptors() noexcept { return descriptors_; }

  /// Returns the new thread's number.
  std::size_t start_thread(std::function<void()> body);

  // Only its threads may call these two.

  /// Sleeps until `is_over`, or for `limit` by its own clock. Others may run even if that is now.
  void sleep(duration limit, std::function<bool()> is_over);
  void join(std::size_t thread);

  /// Wakes the threads whose sleep is over.
  void notify();

  /// Its threads stand still, while its clock and its sockets go on.
  void freeze(duration how_long) { thaws_ = std::max(thaws_, time_.now() + how_long); }
  bool is_frozen() const noexcept { return time_.now() < thaws_; }

  /// Closes its sockets for good. Its threads run on, unheard, so that they can free their memory.
  void kill();
  bool is_killed() const noexcept { return is_killed_; }
  bool has_ended() const noexcept { return living_ == 0; }

  /// How often its threads have run since the last call.
  std::uint64_t take_turns() noexcept { return std::exchange(turns_, 0); }

  /// What a thread has thrown; empty if none has.
  const std::string& failure() const noexcept { return failure_; }

private:
  struct thread_state {
    explicit thread_state(std::function<void()> body) : steps{std::move(body)} {}

    fiber steps;
    std::function<bool()> is_over;
    std::uint64_t turn = 0; ///< A wake-up counts only for the sleep in which it was planned.
  };

  void wake(thread_state& sleeper, moment earliest);
  void run(thread_state& sleeper);

  network& wires_;
  timeline& time_;
  std::size_t host_;
  std::int64_t drift_;
  descriptor_table descriptors_;
  std::deque<thread_state> threads_;
  thread_state* active_ = nullptr;
  std::size_t living_ = 0;
  std::uint64_t turns_ = 0;
  moment thaws_;
  bool is_killed_ = false;
  std::string failure_;
};

} // namespace troupe::simulation
