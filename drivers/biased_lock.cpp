#include "drivers/biased_lock.hpp"

#include <utility>

#include "drivers/process_barrier.hpp"

namespace troupe::drivers {
namespace {

/// Enough turns to outweigh the cost of ending a lease.
constexpr std::uint32_t turns_before_lease = 1024;

} // namespace

biased_lock::biased_lock() noexcept : may_lease_{enable_process_barrier()} {}

bool biased_lock::try_lock_unleased() noexcept {
  // A thread that is inside under its lease must not end its own lease.
  if (lease_.load(std::memory_order_acquire)->thread == this_thread())
    return false;
  // The plain read spares the holder's cache line. It is ordered after `flag`, like the exchange.
  if (((state_.load() & held) != 0 || (state_.fetch_or(held) & held) != 0) && !end_lease())
    return false;
  entered_by_ = nullptr;
  streak_ = std::exchange(last_thread_, this_thread()) == this_thread() ? streak_ + 1 : 0;
  if (streak_ >= turns_before_lease && may_lease_) {
    streak_ = 0;
    entered_by_ = &leases_[this_thread()];
    // Written only once: whoever ended this thread's last lease may be reading the field.
    if (entered_by_->thread == nullptr)
      entered_by_->thread = this_thread();
    entered_by_->outside = nullptr;
    lease_ = entered_by_;
  }
  return true;
}

bool biased_lock::try_unlock_unleased() noexcept {
  std::uint32_t unflagged = held;
  return entered_by_ == nullptr && state_.compare_exchange_strong(unflagged, 0);
}

/// Returns whether ending the lease has given the caller the lock.
bool biased_lock::end_lease() noexcept {
  if (lease_.load() == &no_lease_)
    return false;
  const std::lock_guard lock{ending_};
  lease* const ended = lease_.exchange(&no_lease_);
  if (ended == &no_lease_)
    return false;
  process_barrier();
  ended->must_unlock = ended->is_inside();
  return !ended->must_unlock;
}

/// Returns whether the thread whose lease has ended is left holding the lock.
bool biased_lock::inherit(lease& ended) noexcept {
  const std::lock_guard lock{ending_};
  ended.leave();
  if (!std::exchange(ended.must_unlock, false))
    return false;
  entered_by_ = nullptr;
  return true;
}

} // namespace troupe::drivers
