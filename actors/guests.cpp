#include "actors/guests.hpp"

#include <thread>

#include "actors/blocking.hpp"
#include "actors/engine.hpp"
#include "actors/remote/postmaster.hpp"

namespace troupe::actors {
namespace {

/// The worker whose job is polling on this thread, until it has been given an actor to run next.
constinit thread_local seam::context* idle_worker = nullptr;

} // namespace

/// Polls from CAF's scheduler while traffic flows. An actor that it wakes runs next on the same
/// thread, which spares two hand-offs for each message.
class guests::poll_job final : public seam::job {
public:
  explicit poll_job(guests& owner) : owner_{owner}, engine_{owner.known_.owner.shared_from_this()} {
    turns_.store(0, std::memory_order_release);
  }

  resume_result resume(seam::context* worker, std::size_t /*most_messages*/) override {
    const std::uint32_t turn = turns_.load(std::memory_order_acquire);
    const resume_result result = poll_on(worker);
    turns_.store(turn + 1, std::memory_order_release);
    return result;
  }

private:
  resume_result poll_on(seam::context* worker) {
    using namespace std::chrono_literals;
    constexpr int polls_per_turn = 16;
    progress& pace = engine_->pace();
    bool worked = false;
    idle_worker = worker;
    for (int i = 0; i < polls_per_turn && !worked; ++i)
      worked = pace.serve_once();
    idle_worker = nullptr;
    if (worked) {
      idle_since_.reset();
      return resume_later;
    }
    const auto now = progress::clock::now();
    idle_since_ = idle_since_.value_or(now);
    if (pace.keeps_spinning(now - *idle_since_, 200us))
      return resume_later;
    owner_.job_polls_ = false;
    owner_.summon();
    return done;
  }

  /// The scheduler orders the turns too, but ThreadSanitizer cannot see into CAF.
  std::atomic<std::uint32_t> turns_;
  guests& owner_;
  std::shared_ptr<detail::engine> engine_;
  std::optional<progress::clock::time_point> idle_since_;
};

guests::guests(const directory& known)
    : known_{known}, pinning_{std::make_shared<pinning_context>(known.system, *this)},
      pinning_base_{pinning_}, scheduling_{known.system, *this} {}

void guests::pinning_context::run_later(caf::resumable* job) {
  // While this thread serves the lane, `stop` cannot run.
  if (lane::served() == home && owner != nullptr) {
    owner->awake_.push_back(job);
    owner->due_.store(true, std::memory_order_relaxed);
    return;
  }
  const std::lock_guard lock{mutex};
  if (owner == nullptr)
    return seam::hand_back(host, job);
  from_outside.push_back(job);
  owner->any_pinned_ = true;
  owner->woken_from_outside_ = true;
  owner->due_ = true;
  owner->summon();
}

void guests::scheduling_context::run_later(caf::resumable* job) {
  // Further actors go to other workers, which might not come and steal them for a long time.
  if (seam::context* const worker = std::exchange(idle_worker, nullptr))
    return seam::run_next(*worker, job);
  seam::hand_back(owner_.known_.system, job);
  // A thread that waits for a request polls by itself.
  if (owner_.known_.pace.is_own_thread())
    owner_.poll_from_scheduler(nullptr);
}

void guests::poll_from_scheduler(seam::context* worker) noexcept {
  if (job_polls_.load(std::memory_order_relaxed) || job_polls_.exchange(true))
    return;
  auto* const job = new poll_job{*this}; // NOLINT(bugprone-unhandled-exception-at-new)
  worker != nullptr ? seam::run_next(*worker, job) : seam::hand_back(known_.system, job);
}

void guests::summon() noexcept {
  // The job may be stuck behind a long handler, so a sleeper is woken regardless.
  known_.pace.wake_watcher();
  if (!job_polls_)
    known_.pace.nudge();
}

void guests::expect_answer(seam::context* sender) noexcept {
  if (lane::served() != nullptr || job_polls_.load(std::memory_order_relaxed))
    return;
  if (on_scheduler && sender != nullptr)
    poll_from_scheduler(sender);
  else
    known_.pace.nudge();
}

void guests::call_postmaster() noexcept {
  postmaster_due_ = true;
  due_ = true;
  if (!known_.home.is_served())
    summon();
}

void guests::run() noexcept {
  constexpr std::size_t messages_per_turn = 256;
  due_ = false;
  if (std::exchange(postmaster_due_, false)) {
    known_.home.deliver(*known_.post, open_waiting{});
    known_.home.settle();
  }
  if (woken_from_outside_) {
    const std::lock_guard lock{pinning_->mutex};
    woken_from_outside_ = false;
    awake_.insert(awake_.end(), pinning_->from_outside.begin(), pinning_->from_outside.end());
    pinning_->from_outside.clear();
  }
  running_.swap(awake_);
  const users_code inside;
  known_.home.set_hosting(true);
  for (caf::resumable* const job : running_) {
    if (job->resume(&scheduling_, messages_per_turn) == caf::resumable::resume_later)
      seam::run_next(*pinning_, job);
    else
      intrusive_ptr_release(job);
  }
  known_.home.set_hosting(false);
  running_.clear();
  known_.home.settle();
}

void guests::stop() noexcept {
  const std::lock_guard lock{pinning_->mutex};
  pinning_->owner = nullptr;
  for (auto* const jobs : {&awake_, &pinning_->from_outside})
    for (caf::resumable* const job : std::exchange(*jobs, {}))
      seam::hand_back(known_.system, job);
}

} // namespace troupe::actors
