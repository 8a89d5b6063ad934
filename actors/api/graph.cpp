#include <exception>
#include <mutex>

#include <troupe/completion.hpp>

#include "actors/api/waiting.hpp"
#include "actors/blocking.hpp"

namespace troupe {

/// Hears of each step's request, under the step's number.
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
    const std::lock_guard lock{mutex_};
    require_idle("start");
    running_ = true;
    failure_ = nullptr;
    for (std::size_t i = 0; i < steps_.size(); ++i)
      if ((steps_[i].waits_for = steps_[i].predecessors) == 0)
        ready_.push_back(i);
    run_ready();
  }

  bool runs_users_code() const noexcept override { return true; }

  bool offer(event& happened, engine* /*patient*/) override {
    const std::lock_guard lock{mutex_};
    --in_flight_;
    settle(happened.context);
    run_ready();
    return true;
  }

  bool test() {
    if (running_)
      home_->pace().serve_once();
    return !running_;
  }

  void wait(deadline limit) {
    await_condition(
        *home_, [&] { return !running_; }, limit, "a graph");
    const std::lock_guard lock{mutex_};
    if (failure_ != nullptr)
      std::rethrow_exception(failure_);
  }

  void abandon() noexcept {
    {
      const std::lock_guard lock{mutex_};
      give_up(std::make_exception_ptr(error{errc::cancelled, "the graph has been destroyed"}));
    }
    if (actors::reasons_not_to_block == 0)
      home_->pace().wait_until([&] { return !running_; }, deadline{}.when());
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

  void run_ready() {
    ++in_flight_; // So that a call inside a step cannot take the graph for finished.
    while (!ready_.empty()) {
      const std::size_t index = ready_.front();
      ready_.pop_front();
      if (failure_ != nullptr)
        continue;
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
    if (--in_flight_ == 0) {
      running_ = false;
      home_->pace().announce();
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

  /// What is in flight may be waiting for a step that will now never start.
  void give_up(const std::exception_ptr& why) noexcept {
    if (failure_ != nullptr)
      return;
    failure_ = why;
    for (step_state& each : steps_)
      each.pending.start_cancel();
  }

  std::shared_ptr<engine> home_;
  std::atomic<bool> running_ = false;
  std::recursive_mutex mutex_; ///< A step may poll, and so end another on its own thread.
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
