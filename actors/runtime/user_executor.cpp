#include "actors/runtime/user_executor.hpp"

#include "actors/runtime/blocking.hpp"
#include "actors/runtime/progress.hpp"

namespace troupe::actors {

user_executor::user_executor(caf::actor_system& system, lane& home, progress_engine& progress,
                             bool lends_threads)
    : system_{system}, home_{home}, progress_{progress},
      pinning_{std::make_shared<pinning_context>(system, *this)}, pinning_base_{pinning_},
      scheduling_{system, *this}, runner_{system, scheduling_,
                                          lends_threads && seam::has_several_workers(system)} {}

void user_executor::pinning_context::run_later(seam::task job) {
  // While this thread serves the lane, `stop` cannot run.
  if (lane::served() == home && owner != nullptr) {
    owner->awake_.push_back(job);
    owner->due_.store(true, std::memory_order_relaxed);
    return;
  }
  const std::lock_guard lock{mutex};
  if (owner == nullptr)
    return job.hand_back(host);
  from_outside.push_back(job);
  owner->any_pinned_ = true;
  owner->woken_from_outside_ = true;
  owner->due_ = true;
  owner->progress_.request_poll();
}

void user_executor::scheduling_context::run_later(seam::task job) {
  owner_.runner_.take(job);
}

void user_executor::expect_answer() noexcept {
  if (!home_.is_served())
    progress_.nudge();
}

void user_executor::await_response(std::uint32_t before) noexcept {
  constexpr std::chrono::microseconds patience{200};
  if (reasons_not_to_block != 0 || lane::served() != nullptr || has_blocking_poller_.exchange(true))
    return expect_answer();
  blocking_gauge_.note_short_sleep();
  if (blocking_gauge_.pays())
    blocking_gauge_.note_spin(progress_.poll_briefly(
        [&] { return responses() != before; }, [&] { return responses() == requests_; }, patience));
  else
    expect_answer();
  has_blocking_poller_ = false;
}

void user_executor::run() noexcept {
  constexpr std::size_t messages_per_turn = 256;
  due_ = false;
  if (woken_from_outside_) {
    const std::lock_guard lock{pinning_->mutex};
    woken_from_outside_ = false;
    awake_.insert(awake_.end(), pinning_->from_outside.begin(), pinning_->from_outside.end());
    pinning_->from_outside.clear();
  }
  running_.swap(awake_);
  // A scheduled actor must not wait for a pinned one.
  runner_.stop_collecting();
  const users_code inside;
  home_.set_hosting(true);
  for (const seam::task job : running_)
    job.run(scheduling_, messages_per_turn, *pinning_);
  home_.set_hosting(false);
  running_.clear();
  home_.settle();
}

void user_executor::stop() noexcept {
  const std::lock_guard lock{pinning_->mutex};
  pinning_->owner = nullptr;
  for (auto* const jobs : {&awake_, &pinning_->from_outside})
    for (const seam::task job : std::exchange(*jobs, {}))
      job.hand_back(system_);
}

} // namespace troupe::actors
