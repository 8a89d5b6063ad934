#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>

namespace troupe::drivers {

/// The lock of a lane, and of a stream's record buffer. It never waits, and it tells a holder that
/// is about to let go whether work has been left for it.
///
/// An atomic exchange waits for the thread's earlier stores, which after a send takes a cache miss.
/// So a thread that takes the lock many times in a row gets a lease, under which plain stores
/// suffice. Another thread can end the lease, and pays for the barriers of both.
class biased_lock {
public:
  struct lease {
    const void* thread = nullptr;
    /// Equal to `thread` while that thread is outside the lock, and otherwise null. So a single
    /// load tells a thread whether it may enter.
    std::atomic<const void*> outside = nullptr;
    bool must_unlock = false; ///< The lease ended while its thread was inside the lock.

    bool is_inside() const noexcept { return outside.load() == nullptr; }
    void leave() noexcept { outside.store(this_thread(), std::memory_order_release); }
  };

  biased_lock() noexcept;

  bool try_lock() noexcept {
    lease* const current = step_in();
    if (current == nullptr) [[unlikely]]
      return try_lock_unleased();
    if (!still_holds(*current)) [[unlikely]]
      return inherit(*current);
    entered_by_ = current;
    return true;
  }

  /// Lets go, unless work has been flagged: then the caller still holds the lock.
  bool try_unlock() noexcept {
    lease* const current = entered_by_;
    if (current == nullptr || flagged()) [[unlikely]]
      return try_unlock_unleased();
    current->leave();
    return still_holds(*current) || !inherit(*current) || try_unlock_unleased();
  }

  /// Returns true if this thread has the lease and `work` returns true under it. Otherwise returns
  /// `rest(is_done, entered)`, which must `step_out` of any lease that it is given. Unlike
  /// `try_lock` and `try_unlock`, it makes no other call, so its caller need save no register.
  template <class Work, class Rest>
  bool under_lease(Work work, Rest rest) {
    lease* const current = step_in();
    if (current == nullptr) [[unlikely]]
      return rest(false, nullptr);
    if (!still_holds(*current) || !work()) [[unlikely]]
      return rest(false, current);
    current->leave();
    return still_holds(*current) || rest(true, current);
  }

  /// The first half of `try_lock`, which makes no call. If it returns a lease, the caller has the
  /// lock as long as `still_holds` is true, and must follow with `step_out` or `stay_or_step_out`
  /// either way.
  lease* step_in() noexcept {
    lease* const current = lease_.load(std::memory_order_acquire);
    // This lets the compiler fold the caller's test of the result into the next one.
    if (current == nullptr)
      __builtin_unreachable();
    if (current->outside.load(std::memory_order_relaxed) != this_thread()) [[unlikely]]
      return nullptr;
    current->outside.store(nullptr, std::memory_order_relaxed);
    return current;
  }

  /// Call after a store to `outside`. Either this thread sees the lease end, or the thread that
  /// ends the lease sees the store.
  bool still_holds(const lease& mine) const noexcept {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return lease_.load(std::memory_order_acquire) == &mine;
  }

  /// Completes a `step_in` as `try_lock` would. Returns whether the caller has the lock.
  bool stay_or_step_out(lease& entered) noexcept {
    if (!still_holds(entered))
      return step_out(entered);
    entered_by_ = &entered;
    return true;
  }

  void forbid_leases() noexcept { may_lease_ = false; }

  /// Leaves the lock. Returns true if the lease has ended and left the caller holding the lock.
  bool step_out(lease& entered) noexcept {
    entered.leave();
    return !still_holds(entered) && inherit(entered);
  }

  /// Whether some thread was inside a moment ago.
  bool is_locked() const noexcept {
    const lease* const current = lease_.load(std::memory_order_acquire);
    return current != &no_lease_ ? current->is_inside() : (state_.load() & held) != 0;
  }

  /// Locks it for good, in a process that has no other thread.
  void seize() noexcept {
    lease_ = &no_lease_;
    state_ |= held;
  }

  /// Any thread may flag work. If its `try_lock` then fails, the holder will see the flag.
  void flag() noexcept { state_ |= work; }

  bool flagged() const noexcept { return (state_.load() & work) != 0; }

  void clear_flag() noexcept { state_ &= ~work; }

private:
  static constexpr std::uint32_t held = 1; ///< Stays set for the whole of a lease.
  static constexpr std::uint32_t work = 2;

  static const void* this_thread() noexcept { return __builtin_thread_pointer(); }

  [[gnu::noinline]] bool try_lock_unleased() noexcept;
  [[gnu::noinline]] bool try_unlock_unleased() noexcept;
  bool end_lease() noexcept;
  [[gnu::noinline]] bool inherit(lease& ended) noexcept;

  std::atomic<lease*> lease_ = &no_lease_;
  std::atomic<std::uint32_t> state_ = 0;

  lease no_lease_; ///< Belongs to no thread. It spares `step_in` a test for null.

  // Only the lock's holder touches these.
  lease* entered_by_ = nullptr;
  const void* last_thread_ = nullptr;
  std::uint32_t streak_ = 0;
  bool may_lease_;
  std::map<const void*, lease> leases_; ///< Never freed, since a thread may be slow to see its end.

  std::mutex ending_; ///< Guards `must_unlock`, and is held while a lease ends.
};

} // namespace troupe::drivers
