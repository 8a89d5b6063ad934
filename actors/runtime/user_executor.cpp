#include "actors/runtime/user_executor.hpp"

#include "actors/runtime/blocking.hpp"
#include "actors/runtime/progress.hpp"

namespace troupe::actors {
namespace {

/// The worker whose job is polling on this thread, until it has been given an actor to run next.
constinit thread_local seam::context* idle_worker = nullptr;

} // namespace

/// Polls from CAF's scheduler while traffic flows. An actor that it wakes runs next on the same
/// thread, which spares two hand-offs for each message.
class user_executor::poll_job final : public seam::job {
public:
  explicit poll_job(user_executor& owner) : owner_{owner}, keep_alive_{owner.keep_alive_} {
    turns_.store(0, std::memory_order_release);
  }

private:
  bool take_turn(seam::context& worker) override {
    const std::uint32_t turn = turns_.load(std::memory_order_acquire);
    const bool goes_on = poll_on(&worker);
    turns_.store(turn + 1, std::memory_order_release);
    return goes_on;
  }

  bool poll_on(seam::context* worker) {
    using namespace std::chrono_literals;
    constexpr int polls_per_turn = 16;
    progress_engine& progress = owner_.progress_;
    bool worked = false;
    idle_worker = worker;
    for (int i = 0; i < polls_per_turn && !worked; ++i)
      worked = progress.serve_once();
    idle_worker = nullptr;
    if (worked) {
      idle_since_.reset();
      return true;
    }
    const auto now = progress_engine::clock::now();
    idle_since_ = idle_since_.value_or(now);
    if (progress.keeps_spinning(now - *idle_since_, 200us))
      return true;
    owner_.job_polls_ = false;
    owner_.request_service();
    return false;
  }

  /// The scheduler orders the turns too, but ThreadSanitizer cannot see into CAF.
  std::atomic<std::uint32_t> turns_;
  user_executor& owner_;
  std::shared_ptr<void> keep_alive_;
  std::optional<progress_engine::clock::time_point> idle_since_;
};

user_executor::user_executor(caf::actor_system& system, lane& home, progress_engine& progress,
                             const std::weak_ptr<detail::engine>& keep_alive)
    : system_{system}, home_{home}, progress_{progress},
      keep_alive_{keep_alive}, pinning_{std::make_shared<pinning_context>(system, *this)},
      pinning_base_{pinning_}, scheduling_{system, *this} {}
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
  owner->request_service();
}

void user_executor::scheduling_context::run_later(seam::task job) {
  // Further actors go to other workers, which might not come and steal them for a long time.
  if (seam::context* const worker = std::exchange(idle_worker, nullptr))
    return job.pass_to(*worker);
  job.hand_back(owner_.system_);
  // A thread that waits for a request polls by itself.
  if (owner_.progress_.is_own_thread())
    owner_.poll_from_scheduler(nullptr);
}

void user_executor::poll_from_scheduler(seam::context* worker) noexcept {
  if (job_polls_.load(std::memory_order_relaxed) || job_polls_.exchange(true))
    return;
  const seam::task job =
      (new poll_job{*this})->as_task(); // NOLINT(bugprone-unhandled-exception-at-new)
  worker != nullptr ? job.pass_to(*worker) : job.hand_back(system_);
}

void user_executor::request_service() noexcept {
  // The job may be stuck behind a long handler, so a sleeper is woken regardless.
  progress_.wake_watcher();
  if (!job_polls_)
    progress_.nudge();
}

void user_executor::expect_answer(seam::context* sender) noexcept {
  if (lane::served() != nullptr || job_polls_.load(std::memory_order_relaxed))
    return;
  if (on_scheduler && sender != nullptr)
    poll_from_scheduler(sender);
  else
    progress_.nudge();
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
