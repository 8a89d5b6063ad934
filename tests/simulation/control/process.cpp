#include "tests/simulation/control/process.hpp"

#include <thread>

namespace troupe::simulation {
namespace {

process* running_process = nullptr;

} // namespace

process* process::running() noexcept {
  return running_process;
}

std::size_t process::start_thread(std::function<void()> body) {
  ++living_;
  wake(threads_.emplace_back([this, body = std::move(body)] {
    try {
      body();
    } catch (const std::exception& thrown) {
      failure_ = thrown.what();
    }
  }),
       time_.now());
  return threads_.size() - 1;
}

void process::sleep(duration limit, std::function<bool()> is_over) {
  thread_state& own = *active_;
  wake(own, time_.now() + std::min<duration>(limit, 1h) * 1200 / (1200 + drift_));
  own.is_over = std::move(is_over);
  own.steps.suspend();
}

void process::join(std::size_t thread) {
  const fiber& other = threads_.at(thread).steps;
  while (!other.has_ended())
    sleep(1h, [&other] { return other.has_ended(); });
}

void process::notify() {
  for (thread_state& each : threads_) {
    if (each.is_over && each.is_over()) {
      each.is_over = nullptr;
      wake(each, time_.now());
    }
  }
}

void process::wake(thread_state& sleeper, moment earliest) {
  time_.at(earliest + 1us + time_.up_to(100us), [this, &sleeper, turn = sleeper.turn] {
    if (sleeper.turn == turn)
      is_frozen() ? wake(sleeper, thaws_) : run(sleeper);
  });
}

void process::run(thread_state& sleeper) {
  ++sleeper.turn;
  ++turns_;
  sleeper.is_over = nullptr;
  active_ = &sleeper;
  running_process = this;
  time_.set_drift(drift_);
  sleeper.steps.resume();
  time_.set_drift(0);
  running_process = nullptr;
  living_ -= sleeper.steps.has_ended() ? 1 : 0;
  notify();
}

void process::kill() {
  is_killed_ = true;
  thaws_ = {};
  for (const auto& each : descriptors_.all())
    each->close_socket();
  for (thread_state& each : threads_)
    if (!each.steps.has_ended())
      wake(each, time_.now());
}

} // namespace troupe::simulation

// These take the place of libstdc++'s, so that the engine's threads are a simulated process's.

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
void std::thread::_M_start_thread(_State_ptr state, void (* /*unused*/)()) {
  const std::shared_ptr<_State> body = std::move(state);
  _M_id = id{1 + troupe::simulation::process::running()->start_thread([body] { body->_M_run(); })};
}

void std::thread::join() {
  troupe::simulation::process::running()->join(native_handle() - 1);
  _M_id = id{};
}

std::chrono::system_clock::time_point std::chrono::system_clock::now() noexcept {
  const auto* const own = troupe::simulation::process::running();
  return time_point{own != nullptr ? own->wires().time().now().time_since_epoch() : duration{}};
}
