#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include <troupe/completion.hpp>

#include "actors/api/continuations.hpp"
#include "actors/api/waiting.hpp"
#include "actors/runtime/blocking.hpp"

namespace troupe {

/// A sink for the steps' requests. Each event's context is the number of its step.
class detail::graph_state final : public sink, public std::enable_shared_from_this<graph_state> {
public:
  explicit graph_state(const lane& home) : home_{access::engine_of(home)} {}

  graph::step add(std::function<request()> action, const std::vector<graph::step>& after) {
    const std::lock_guard lock{mutex_};
    require_idle("add a step to");
    const auto exists = [&](graph::step each) {
      return static_cast<std::size_t>(each) < steps_.size();
    };
    if (!action || !std::ranges::all_of(after, exists))
      throw error{errc::invalid_argument,
                  "a step needs an action, and can only come after steps of its own graph"};
    for (const graph::step each : after)
      steps_[static_cast<std::size_t>(each)].followers.push_back(steps_.size());
    steps_.push_back({std::move(action), after.size()});
    return graph::step{steps_.size() - 1};
  }

  void start() {
    std::unique_lock lock{mutex_};
    require_idle("start");
    running_ = true;
    failure_ = nullptr;
    for (std::size_t i = 0; i < steps_.size(); ++i)
      if ((steps_[i].waits_for = steps_[i].predecessors) == 0)
        ready_.push_back(i);
    work(lock);
  }

  bool runs_users_code() const noexcept override { return true; }

  bool offer(event& happened, const actors::environment* /*retrier*/) override {
    std::unique_lock lock{mutex_};
    finished_.push_back(happened.context);
    work(lock);
    return true;
  }

  bool test() {
    if (running_)
      home_->progress().poll_as_caller();
    return !running_;
  }

  void wait(deadline limit) {
    await_condition(
        *home_, [&] { return !running_; }, limit, "a graph");
    const std::lock_guard lock{mutex_};
    if (!running_ && failure_ != nullptr)
      std::rethrow_exception(failure_);
  }

  void abandon() noexcept {
    std::unique_lock lock{mutex_};
    abandoned_ = true;
    work(lock);
    // An action may be using what the caller is about to free.
    if (actors::lane::may_wait(worker_ != std::this_thread::get_id()))
      idle_.wait(lock, [&] { return !worker_; });
    lock.unlock();
    if (actors::reasons_not_to_block == 0)
      home_->progress().wait_until([&] { return !running_; }, deadline{}.when());
  }

private:
  struct step_state {
    std::function<request()> action;
    std::size_t predecessors;
    std::size_t waits_for = 0;
    std::vector<std::size_t> followers = {};
    request pending = {};
  };

  void require_idle(std::string_view verb) const {
    if (running_)
      throw error{errc::invalid_argument, fmt::format("cannot {} a graph that is running", verb)};
  }

  /// One thread at a time runs steps, and others only add to `finished_`. The worker drops the lock
  /// meanwhile, since an action may wait for a lane whose thread is reporting a finished step.
  void work(std::unique_lock<std::mutex>& lock) {
    if (worker_)
      return;
    worker_ = std::this_thread::get_id();
    do {
      const std::vector<std::size_t> news = std::exchange(finished_, {});
      lock.unlock();
      in_flight_ -= news.size();
      for (const std::size_t index : news)
        settle(index);
      for (; !stops() && !ready_.empty(); ready_.pop_front())
        run(ready_.front());
      ready_.clear();
      lock.lock();
    } while (!finished_.empty() || (abandoned_ && failure_ == nullptr));
    worker_.reset();
    idle_.notify_all();
    running_ = in_flight_ != 0;
    if (!running_)
      home_->progress().announce();
  }

  bool stops() {
    if (abandoned_)
      give_up(std::make_exception_ptr(error{errc::cancelled, "the graph has been destroyed"}));
    return failure_ != nullptr;
  }

  void run(std::size_t index) {
    try {
      const actors::users_code inside;
      steps_[index].pending = steps_[index].action();
      operation* const op = access::operation_of(steps_[index].pending);
      if (op != nullptr && !op->is_done() && listen(*op, shared_from_this(), index, false))
        ++in_flight_;
      else
        settle(index);
    } catch (...) {
      give_up(std::current_exception());
    }
  }

  void settle(std::size_t index) {
    request finished = std::move(steps_[index].pending);
    if (!succeeds(finished))
      give_up(std::make_exception_ptr(*finished.failure()));
    for (const std::size_t next : steps_[index].followers)
      if (--steps_[next].waits_for == 0)
        ready_.push_back(next);
  }

  /// Cancels the steps in flight, since they may be waiting for a step that will now never start.
  void give_up(const std::exception_ptr& why) noexcept {
    if (failure_ != nullptr)
      return;
    failure_ = why;
    for (step_state& each : steps_)
      each.pending.start_cancel();
  }

  std::shared_ptr<engine> home_;
  std::atomic<bool> running_ = false;
  std::atomic<bool> abandoned_ = false;
  std::mutex mutex_;
  std::optional<std::thread::id> worker_;
  std::condition_variable idle_;
  std::vector<std::size_t> finished_;

  // While there is a worker, only that thread touches these.
  std::vector<step_state> steps_;
  std::deque<std::size_t> ready_;
  std::size_t in_flight_ = 0;
  std::exception_ptr failure_;
};

graph::graph(const lane& home) : state_{std::make_shared<detail::graph_state>(home)} {}

graph::~graph() {
  if (state_ != nullptr)
    state_->abandon();
}

graph::step graph::add(std::function<request()> action, const std::vector<step>& after) {
  return state_->add(std::move(action), after);
}

void graph::start() {
  state_->start();
}

bool graph::test() const {
  return state_->test();
}

void graph::wait(deadline limit) const {
  state_->wait(limit);
}

} // namespace troupe
