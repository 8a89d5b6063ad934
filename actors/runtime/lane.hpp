#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <vector>

#include <absl/functional/function_ref.h>
#include <troupe/options.hpp>

#include "actors/runtime/pinned_actor.hpp"
#include "actors/runtime/tracer.hpp"
#include "drivers/biased_lock.hpp"
#include "protocols/keyed_list.hpp"

namespace troupe::detail {
struct operation;
} // namespace troupe::detail

namespace troupe::actors {

/// Whether a message gives its recipient an operation that nobody else then knows of.
template <class Message>
concept starts_operation = Message::starts;

/// Runs its actors on whichever thread has entered it, one thread at a time.
class lane final : public seam::executor {
public:
  using lease = drivers::biased_lock::lease;

  /// With `mailboxes_only`, every message goes through its recipient's CAF mailbox.
  lane(caf::actor_system& system, bool mailboxes_only)
      : executor{system}, system_{system}, mailboxes_only_{mailboxes_only} {
    if (mailboxes_only)
      lock_.forbid_leases();
  }

  /// Must be called before the first actor is spawned.
  void trace_with(std::unique_ptr<tracer> recorder) noexcept {
    tracer_ = std::move(recorder);
    lock_.forbid_leases();
  }

  /// `supervisor` is called from the catch block when a handler throws. It gets the operation that
  /// the message was starting, or null if that operation may have finished.
  void supervise_with(std::function<void(pinned_actor&, detail::operation*)> supervisor) {
    supervisor_ = std::move(supervisor);
  }

  // Any thread may call these.

  /// Sends a message from outside. Returns false if the lane has stopped. If this thread has itself
  /// handled the message and nothing else waits, it calls `then` before it leaves the lane.
  template <class Actor, class Message, class... Then>
  bool post(Actor& to, Message message, Then... then) noexcept {
    static_assert(Actor::template accepts<Message>);
    if (!try_enter()) [[unlikely]] {
      if (is_served())
        return post_from_inside(to, std::move(message));
      if (!enter_soon())
        return post_by_mail([&] { return envelope{to, std::move(message)}; });
    }
    deliver_in_order(to, std::move(message));
    if (queue_.empty() && !has_mail())
      (then(), ...);
    leave();
    return true;
  }

  /// As `ask`, from outside. It also returns false unless the whole lane is idle, so each handler
  /// may `pass_on` the message as the last thing that it does.
  template <class Actor, class Message>
  [[gnu::always_inline]] bool ask_idle(Actor& to, const Message& message) noexcept {
    return ask_leased(to, message, true, [&](lease* entered) {
      return entered == nullptr ? ask_unleased(to, message) : back_out(*entered);
    });
  }

  /// As `ask_idle`, for a thread that has the lease, and returns `done`. If not, it returns
  /// `otherwise(entered)`, which must first `back_out` of any lease that it is given. So nothing is
  /// called before the last step, and its caller need hardly save a register.
  template <class Actor, class Message, class Result, class Otherwise>
  [[gnu::always_inline]] Result ask_leased(Actor& to, const Message& message, Result done,
                                           Otherwise otherwise) {
    lease* const entered = lock_.step_in();
    if (entered == nullptr || !lock_.still_holds(*entered) || has_mail() || !pass_on(to, message))
        [[unlikely]]
      return otherwise(entered);
    if (is_work_due_after<Message>()) [[unlikely]]
      return leave_lease(*entered, done);
    entered->leave();
    return lock_.still_holds(*entered) ? done : leave_lease(*entered, done);
  }

  /// Leaves a lease that `ask_leased` has entered. Returns false, for a caller that declines.
  [[gnu::noinline]] bool back_out(lease& entered) noexcept;

  /// Only for a message that has come by `ask_idle`. A handler that sends any other message must
  /// see to it that deferred work is due.
  template <class Actor, class Message>
  [[gnu::always_inline]] static bool pass_on(Actor& to, const Message& message) noexcept {
    static_assert(noexcept(to.on(message)), "the supervisor would know of no operation to fail");
    return to.on(message);
  }

  /// As `post`, but runs nothing: the message waits for the next thread that enters.
  template <class Actor, class Message>
  bool post_for_later(Actor& to, Message message) noexcept {
    static_assert(Actor::template accepts<Message>);
    return mail_unless_stopped([&] { return envelope{to, std::move(message)}; });
  }

  /// Runs `work` inside the lane, where it may `deliver_and_settle`. Returns false if the lane has
  /// stopped; or if another thread runs it, unless `waits`.
  template <class Work>
  bool visit(bool waits, Work work) noexcept {
    if (is_served()) [[unlikely]] {
      if (!std::exchange(hosting_, false))
        return false;
      work();
      return hosting_ = true;
    }
    if (!try_enter() && (!may_wait(waits) || !enter())) [[unlikely]]
      return false;
    work();
    leave();
    return true;
  }

  /// As `post`, but the message has been handled on return, so that no packet can overtake it. From
  /// a handler of another lane it is a plain `post`, since that must not wait.
  template <class Actor, class Message>
  bool post_now(Actor& to, Message message) noexcept {
    return visit(true, [&] { deliver_and_settle(to, message); }) || post(to, std::move(message));
  }

  bool has_stopped() const noexcept { return stopped_; }

  bool is_entered() const noexcept { return !stopped_ && lock_.is_locked(); }

  /// Stops the lane in a forked child, without clean-up: its actors and drivers are the parent's.
  void freeze() noexcept {
    lock_.seize();
    stopped_ = true;
  }

  /// The lane that this thread is polling, if any. Only then may it run users' code there.
  static const lane*& served() noexcept {
    [[gnu::tls_model("initial-exec")]] static constinit thread_local const lane* current = nullptr;
    return current;
  }

  /// A handler never waits for another lane, since two lanes could then deadlock.
  static bool may_wait(bool wants_to) noexcept { return wants_to && served() == nullptr; }

  bool is_served() const noexcept { return served() == this; }

  bool try_enter() noexcept { return lock_.try_lock(); }

  /// Waits for the lane. Returns false if it has stopped, or at `limit`.
  bool enter(deadline limit = {}) noexcept;

  /// Waits for the lane until `gives_up`. Each attempt may interrupt the holder, so a thread that
  /// `backs_off` tries ever more rarely.
  bool enter_unless(absl::FunctionRef<bool()> gives_up, bool backs_off = false) noexcept;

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
    handle(to, std::move(message));
    --actor.holds_;
  }

  /// Has `to` do something now or not at all, and returns whether it has. A busy actor declines, so
  /// nothing is overtaken. The sender must have a message for `deliver` to fall back on.
  template <class Actor, class Message>
  [[gnu::always_inline]] static bool ask(Actor& to, const Message& message) noexcept {
    pinned_actor& actor = to;
    if (actor.holds_ != 0) [[unlikely]]
      return false;
    actor.holds_ = 1;
    const bool is_done = pass_on(to, message);
    --actor.holds_;
    return is_done;
  }

  /// Runs a handler, and reports what it throws.
  template <class Actor, class Message>
  [[gnu::always_inline]] void handle(Actor& to, Message&& message) noexcept {
    detail::operation* brought = nullptr;
    if constexpr (starts_operation<std::remove_cvref_t<Message>>)
      brought = message.op;
    try {
      to.on(std::forward<Message>(message));
    } catch (...) {
      report_failure(to, brought == starting_ ? brought : nullptr);
    }
  }

  /// Call before handling a message from outside or from a queue, but not one from a handler.
  template <class Message>
  void note_arrival(const Message& message) noexcept {
    if constexpr (starts_operation<Message>)
      starting_ = message.op;
  }

  /// An operation has finished, and so may be freed at any moment.
  void note_finished() noexcept { starting_ = nullptr; }

  /// Sends a message from outside any actor, and handles all that follows from it.
  template <class Actor, class Message>
  void deliver_and_settle(Actor& to, Message message) noexcept {
    deliver_in_order(to, std::move(message));
    while (!settle()) {
    }
  }

  /// Starts an actor, which lives until it is dismissed or the lane stops.
  template <class Actor, class... Arguments>
  Actor& spawn(Arguments&&... arguments) {
    const seam::logger_returned afterwards;
    auto made =
        system_.spawn<Actor, caf::hidden + caf::lazy_init>(std::forward<Arguments>(arguments)...);
    auto& actor = *static_cast<Actor*>(caf::actor_cast<caf::abstract_actor*>(made));
    // An actor that never looks idle gets every message through `defer`, so tracing and
    // `mailboxes_only` add no test to `deliver`.
    static_cast<pinned_actor&>(actor).holds_ = mailboxes_only_ || tracer_ != nullptr ? 1 : 0;
    if (first_actor_ == nullptr)
      first_actor_ = &actor;
    actors_.push_back(caf::actor_cast<caf::strong_actor_ptr>(std::move(made)));
    return actor;
  }

  /// Ends an actor, other than the first, that will get no more messages than it has already.
  void dismiss(pinned_actor& actor);

  /// Keeps `state` alive until `collect`, for dismissed actors or waiting messages that use it.
  void discard(std::shared_ptr<void> state) { discarded_.push_back(std::move(state)); }

  /// Frees dismissed actors and discarded state, unless a message waits.
  void collect() noexcept;

  /// Handles waiting messages. Returns whether none is left, in any mailbox.
  bool settle() noexcept {
    if (queue_.empty() && !has_mail()) [[likely]]
      return true;
    run_waiting();
    return !has_mail();
  }

  /// Lets go of the lane, once nothing waits for it.
  void leave() noexcept {
    if (!queue_.empty() || deferred_work_due_ || !lock_.try_unlock()) [[unlikely]]
      finish_and_leave();
  }

  /// Sets what a thread does before it leaves, while the pollers are armed or there is a chore.
  void set_deferred_work(std::function<void()> deferred_work) {
    deferred_work_ = std::move(deferred_work);
  }
  void set_deferred_work_due(bool is_armed, bool has_chore) noexcept {
    deferred_work_due_ = is_armed || has_chore;
    has_chore_ = has_chore;
  }
  void note_armed() noexcept { deferred_work_due_ = true; }

  void note_chore() noexcept { deferred_work_due_ = has_chore_ = true; }

  /// Handles a message that has come through a CAF mailbox.
  void open_mail(const envelope& sealed) noexcept;

  /// Says whether a user's actor is running, with no engine actor beneath it.
  void set_hosting(bool hosting) noexcept { hosting_ = hosting; }

private:
  /// An earlier message from this thread may still be in the mailbox.
  template <class Actor, class Message>
  [[gnu::always_inline]] void deliver_in_order(Actor& to, Message message) noexcept {
    note_arrival(message);
    if (has_mail()) [[unlikely]]
      mail(envelope{to, std::move(message)});
    else
      deliver(to, std::move(message));
  }

  /// While a thread sleeps on the lane, whoever leaves it arms the pollers again. That is needless
  /// after a message that sends nothing and starts nothing.
  template <class Message>
  bool is_work_due_after() const noexcept {
    if constexpr (requires { requires Message::makes_no_work; })
      return has_chore_;
    else
      return deferred_work_due_;
  }

  /// A lane that is traced, or delivers by mailboxes, has no leases and is never idle.
  template <class Actor, class Message>
  [[gnu::noinline, gnu::flatten]] bool ask_unleased(Actor& to, Message message) noexcept {
    if (mailboxes_only_ || !try_enter())
      return false;
    const bool is_done = tracer_ == nullptr && !has_mail() && pass_on(to, message);
    if (!queue_.empty() || is_work_due_after<Message>() || !lock_.try_unlock()) [[unlikely]]
      finish_and_leave();
    return is_done;
  }

  /// Returns `result`, so that its caller need keep nothing.
  template <class Result>
  [[gnu::noinline]] Result leave_lease(lease& entered, Result result) noexcept {
    back_out(entered);
    return result;
  }

  /// A pinned actor's post is handled at once, so that it leaves while that actor still runs.
  template <class Actor, class Message>
  [[gnu::noinline]] bool post_from_inside(Actor& to, Message message) noexcept {
    const bool outermost = std::exchange(hosting_, false);
    deliver_in_order(to, std::move(message));
    if (outermost)
      settle();
    hosting_ = outermost;
    return true;
  }

  template <class Actor, class Message>
  [[gnu::noinline]] void defer(Actor& to, Message message) noexcept {
    defer(envelope{to, std::move(message)});
  }

  [[gnu::cold, gnu::noinline]] void report_failure(pinned_actor& actor,
                                                   detail::operation* op) noexcept {
    supervisor_(actor, op);
  }

  bool has_mail() const noexcept { return mail_.load(std::memory_order_relaxed) != 0; }

  void run_later(seam::task job) override;
  [[gnu::noinline]] bool enter_soon() noexcept;
  [[gnu::noinline]] bool post_by_mail(absl::FunctionRef<envelope()> seal) noexcept;
  bool mail_unless_stopped(absl::FunctionRef<envelope()> seal) noexcept;
  [[gnu::noinline]] void mail(const envelope& sealed) noexcept;
  [[gnu::noinline]] void defer(const envelope& sealed) noexcept;
  void open(const envelope& sealed) noexcept;
  void run_queue() noexcept;
  [[gnu::noinline]] void run_waiting() noexcept;
  [[gnu::noinline]] void finish_and_leave() noexcept;

  drivers::biased_lock lock_;           ///< Flagged while `jobs_` has something.
  std::atomic<std::uint32_t> mail_ = 0; ///< Messages in CAF mailboxes.

  caf::actor_system& system_;
  bool mailboxes_only_;
  bool deferred_work_due_ = false;
  bool has_chore_ = false;
  bool hosting_ = false;
  /// The operation that has arrived last, or null if any operation has finished since.
  detail::operation* starting_ = nullptr;
  std::vector<envelope> queue_;
  std::unique_ptr<tracer> tracer_;
  protocols::keyed_list<caf::strong_actor_ptr, &caf::strong_actor_ptr::get> actors_;
  pinned_actor* first_actor_ = nullptr; ///< It is never dismissed.
  std::vector<caf::strong_actor_ptr> dismissed_;
  std::vector<std::shared_ptr<void>> discarded_;
  std::function<void()> deferred_work_;
  std::function<void(pinned_actor&, detail::operation*)> supervisor_;

  /// Held while mailing from outside, so that no mail comes after `retire`.
  std::mutex mail_mutex_;
  std::atomic<bool> stopped_ = false;

  std::mutex jobs_mutex_;
  std::vector<seam::task> jobs_;
};

} // namespace troupe::actors
