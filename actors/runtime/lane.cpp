#include "actors/runtime/lane.hpp"

#include <algorithm>
#include <thread>
#include <tuple>

#include "drivers/spin_hint.hpp"

namespace troupe::actors {

bool lane::enter_soon() noexcept {
  // A poller lets go within about a microsecond, which is less than mail costs.
  for (int attempt = 0; attempt < 64; ++attempt) {
    drivers::spin_hint();
    if (try_enter())
      return true;
  }
  return false;
}

bool lane::enter(deadline limit) noexcept {
  return enter_unless([&] { return deadline::clock::now() >= limit.when(); });
}

bool lane::enter_unless(absl::FunctionRef<bool()> gives_up, bool backs_off) noexcept {
  constexpr int most_yields = 4;
  constexpr std::chrono::microseconds longest_nap{640};
  std::chrono::microseconds nap{20};
  for (int yields = 0; !enter_soon();) {
    if (stopped_ || gives_up())
      return false;
    // The holder may be waiting for this processor, which a yield need not give it.
    if (yields++ < most_yields) {
      std::this_thread::yield();
      continue;
    }
    std::this_thread::sleep_for(nap);
    nap = backs_off ? std::min(2 * nap, longest_nap) : nap;
  }
  return true;
}

bool lane::back_out(lease& entered) noexcept {
  if (lock_.stay_or_step_out(entered))
    leave();
  return false;
}

void lane::retire() noexcept {
  if (!enter())
    return;
  {
    const std::lock_guard lock{mail_mutex_};
    stopped_ = true;
  }
  run_waiting();
  if (deferred_work_due_)
    deferred_work_();
  if (tracer_ != nullptr)
    std::exchange(tracer_, nullptr)->flush(true);
  dismissed_.clear();
  actors_ = {};
}

void lane::dismiss(pinned_actor& actor) {
  dismissed_.push_back(*actors_.take(actor.ctrl()));
}

void lane::collect() noexcept {
  if ((dismissed_.empty() && discarded_.empty()) || !settle())
    return;
  dismissed_.clear();
  discarded_.clear();
}

bool lane::mail_unless_stopped(absl::FunctionRef<envelope()> seal) noexcept {
  // In a forked child, a thread that no longer exists may hold the mutex.
  if (stopped_)
    return false;
  const std::lock_guard lock{mail_mutex_};
  if (!stopped_)
    mail(seal());
  return !stopped_;
}

bool lane::post_by_mail(absl::FunctionRef<envelope()> seal) noexcept {
  if (!mail_unless_stopped(seal))
    return false;
  // Otherwise the holder has yet to leave, and will find the mail.
  if (try_enter())
    leave();
  return true;
}

void lane::mail(const envelope& sealed) noexcept {
  caf::mailbox_element_ptr element = seam::make_element(caf::make_message(sealed));
  ++mail_;
  // All mail takes one mailbox. With one for each recipient, a message that an actor passes on by a
  // call could overtake those that wait in another actor's mailbox.
  (mailboxes_only_ ? sealed.recipient() : *first_actor_).enqueue(std::move(element), nullptr);
}

void lane::open_mail(const envelope& sealed) noexcept {
  // The mailbox gives this order too, but inside CAF, where ThreadSanitizer cannot see it.
  std::ignore = mail_.load(std::memory_order_acquire);
  ++sealed.recipient().holds_;
  open(sealed);
  run_queue();
  --mail_;
}

void lane::defer(const envelope& sealed) noexcept {
  if (mailboxes_only_)
    return mail(sealed);
  if (++sealed.recipient().holds_ == 2 && tracer_ != nullptr) [[unlikely]]
    return open(sealed);
  queue_.push_back(sealed);
}

/// Handles the message, and takes it off its recipient's `holds_`.
void lane::open(const envelope& sealed) noexcept {
  tracer_ != nullptr ? tracer_->open(sealed) : sealed.open();
  --sealed.recipient().holds_;
}

void lane::run_later(seam::task job) {
  // CAF wakes an actor on its sender's context, so actors of other lanes or users can turn up here.
  const auto* const pinned = job.as<pinned_actor>();
  if (pinned == nullptr || &pinned->home() != this)
    return job.hand_back(system_);
  const std::lock_guard lock{jobs_mutex_};
  jobs_.push_back(job);
  lock_.flag();
}

void lane::run_queue() noexcept {
  // NOLINTNEXTLINE(modernize-loop-convert): handlers add to the queue.
  for (std::size_t i = 0; i < queue_.size(); ++i) {
    const envelope sealed = queue_[i];
    open(sealed);
  }
  queue_.clear();
}

void lane::run_waiting() noexcept {
  constexpr std::size_t messages_per_turn = 64;
  run_queue();
  while (lock_.flagged()) {
    std::vector<seam::task> jobs;
    {
      const std::lock_guard lock{jobs_mutex_};
      jobs.swap(jobs_);
      lock_.clear_flag();
    }
    for (const seam::task job : jobs)
      job.run(*this, messages_per_turn, *this);
  }
}

void lane::finish_and_leave() noexcept {
  do {
    run_waiting();
    if (deferred_work_due_)
      deferred_work_();
  } while (!queue_.empty() || !lock_.try_unlock());
}

} // namespace troupe::actors
