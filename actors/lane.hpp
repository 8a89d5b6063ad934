#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include <absl/functional/function_ref.h>

#include "actors/lane_lock.hpp"
#include "actors/pinned_actor.hpp"

namespace troupe::actors {

/// Runs its actors on whichever thread has entered it, one thread at a time.
class lane final : public seam::executor {
public:
  /// With `mailboxes_only`, every message goes through its recipient's CAF mailbox.
  lane(caf::actor_system& system, bool mailboxes_only)
      : executor{system}, system_{system}, mailboxes_only_{mailboxes_only} {}

  // Any thread may call these.

  /// Sends a message from outside. Returns false if the lane has stopped.
  template <class Actor, class Message>
  bool post(Actor& to, Message message) noexcept {
    static_assert(Actor::template accepts<Message>);
    if (!try_enter() && !enter_soon()) [[unlikely]]
      return post_by_mail([&] { return envelope{to, std::move(message)}; });
    // An earlier message from this thread may still be in the mailbox.
    if (has_mail()) [[unlikely]]
      mail(envelope{to, std::move(message)});
    else
      deliver(to, std::move(message));
    leave();
    return true;
  }

  bool try_enter() noexcept { return lock_.try_lock(); }

  /// Waits for the lane. Returns false if it has stopped.
  bool enter() noexcept;

  /// Handles what is left, and ends every actor.
  void retire() noexcept;

  // Only the thread that has entered may call these.

  /// Sends a message between actors: by a call if `to` is idle, and otherwise later. No actor is
  /// entered twice, and peers reach each other only through the few shared ones: that bounds the
  /// depth.
  template <class Actor, class Message>
  [[gnu::always_inline]] void deliver(Actor& to, Message message) noexcept {
    static_assert(Actor::template accepts<Message>, "the actor does not list this message");
    pinned_actor& actor = to;
    if (actor.holds_ != 0) [[unlikely]]
      return defer(to, std::move(message));
    actor.holds_ = 1;
    to.on(std::move(message));
    --actor.holds_;
  }

  /// Starts an actor, which lives until the lane stops.
  template <class Actor, class... Arguments>
  Actor& spawn(Arguments&&... arguments) {
    const seam::logger_returned afterwards;
    auto made =
        system_.spawn<Actor, caf::hidden + caf::lazy_init>(std::forward<Arguments>(arguments)...);
    auto& actor = *static_cast<Actor*>(caf::actor_cast<caf::abstract_actor*>(made));
    // An actor that is never idle is never called.
    static_cast<pinned_actor&>(actor).holds_ = mailboxes_only_ ? 1 : 0;
    actors_.push_back(caf::actor_cast<caf::strong_actor_ptr>(std::move(made)));
    return actor;
  }

  /// Handles waiting messages. Returns whether none is left, in any mailbox.
  bool settle() noexcept {
    if (queue_.empty() && !has_mail()) [[likely]]
      return true;
    run_waiting();
    return !has_mail();
  }

  /// Lets go of the lane, once nothing waits for it.
  void leave() noexcept {
    if (!queue_.empty() || chores_due_ || !lock_.try_unlock()) [[unlikely]]
      finish_and_leave();
  }

  /// Sets what a thread does before it leaves, while `set_chores_due` holds.
  void set_chores(std::function<void()> chores) { chores_ = std::move(chores); }
  void set_chores_due(bool due) noexcept { chores_due_ = due; }

  /// Handles a message that has come through a CAF mailbox.
  void open_mail(const envelope& letter) noexcept;

private:
  template <class Actor, class Message>
  [[gnu::noinline]] void defer(Actor& to, Message message) noexcept {
    defer(envelope{to, std::move(message)});
  }

  bool has_mail() const noexcept { return mail_.load(std::memory_order_relaxed) != 0; }

  void run_later(caf::resumable* job) override;
  [[gnu::noinline]] bool enter_soon() noexcept;
  [[gnu::noinline]] bool post_by_mail(absl::FunctionRef<envelope()> seal) noexcept;
  [[gnu::noinline]] void mail(const envelope& letter) noexcept;
  [[gnu::noinline]] void defer(const envelope& letter) noexcept;
  void run_queue() noexcept;
  [[gnu::noinline]] void run_waiting() noexcept;
  [[gnu::noinline]] void finish_and_leave() noexcept;

  lane_lock lock_;                      ///< Flagged while `jobs_` has something.
  std::atomic<std::uint32_t> mail_ = 0; ///< Messages in CAF mailboxes.

  caf::actor_system& system_;
  bool mailboxes_only_;
  bool chores_due_ = false;
  std::vector<envelope> queue_;
  std::vector<caf::strong_actor_ptr> actors_;
  std::function<void()> chores_;

  std::mutex gate_; ///< Held while mailing from outside, so that no mail comes after `retire`.
  std::atomic<bool> stopped_ = false;

  std::mutex jobs_mutex_;
  std::vector<caf::resumable*> jobs_;
};

} // namespace troupe::actors
