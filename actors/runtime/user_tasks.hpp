#pragma once

#include <utility>
#include <vector>

#include "actors/runtime/lane.hpp"

namespace troupe::actors {

/// Work that runs users' code. It must not run inside a post, nor beneath an engine actor.
class user_task {
public:
  virtual ~user_task() = default;

private:
  friend class user_tasks;

  virtual void run() noexcept = 0;

  bool is_due_ = false;
};

/// Holds `user_task`s until a thread polls the lane. Only the thread inside the lane may call.
class user_tasks {
public:
  explicit user_tasks(lane& home) noexcept : home_{home} {}

  /// Has `task` run once, however often this is called until then. It must outlive the lane.
  void schedule(user_task& task) {
    if (!std::exchange(task.is_due_, true))
      due_.push_back(&task);
  }

  bool any_due() const noexcept { return !due_.empty(); }
  bool has_stopped() const noexcept { return has_stopped_; }

  [[gnu::noinline]] void run() noexcept {
    running_.swap(due_);
    for (user_task* const each : running_) {
      each->is_due_ = false;
      each->run();
      home_.settle();
    }
    running_.clear();
  }

  /// Runs what is left, just before the lane retires.
  void stop() noexcept {
    const lane* const outer = std::exchange(lane::served(), &home_);
    while (any_due())
      run();
    lane::served() = outer;
    has_stopped_ = true;
  }

private:
  lane& home_;
  std::vector<user_task*> due_;
  std::vector<user_task*> running_;
  bool has_stopped_ = false;
};

} // namespace troupe::actors
