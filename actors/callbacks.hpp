#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <troupe/active.hpp>
#include <troupe/completion.hpp>

#include "actors/lane_actor.hpp"

namespace troupe::detail {

/// The engine's side of a completion object.
class sink {
public:
  virtual ~sink() = default;

  /// If so, only `callbacks` may offer it an event.
  virtual bool runs_users_code() const noexcept { return false; }

  /// Takes the event; or returns false if it is full, and later sends `patient` a `room_made`.
  /// Without one, it takes the event regardless.
  virtual bool offer(event& happened, engine* patient) = 0;

  /// The same for an active message. Nothing on this node bounds how many of those come.
  virtual bool offer_message(event& happened, engine* patient) { return offer(happened, patient); }
};

/// An active message or a remote call, on its way to a function.
struct arrived_call {
  actors::handler_entry* to;
  status about;
  std::span<const std::byte> data;
  std::uint64_t body = 0; ///< The tag of a body that has yet to be received; or 0.
  buffer kept = {};       ///< The memory of `data`, unless that is a packet's.
};

} // namespace troupe::detail

namespace troupe::actors {

/// A registered handler. It has one of the two functions, or a target.
struct handler_entry {
  std::uint64_t key;
  std::string name;
  std::shared_ptr<const detail::group_state> group;
  detail::packet_stock* stock; ///< For what is kept; null for the heap.
  std::function<void(const active_message&)> on_message = {};
  std::function<void(rpc&)> on_call = {};
  std::shared_ptr<detail::sink> target = {};
  /// Of a function that only passes messages on. It counts one in, or makes it wait.
  std::function<bool(std::uint64_t bytes)> admit = {};
  bool has_thrown = false;
};

/// Runs users' handlers, beneath no engine actor, once a thread serves the lane. Only the thread
/// that has entered the lane may call.
class callbacks {
public:
  explicit callbacks(const directory& known) noexcept : known_{known} {}

  bool due() const noexcept { return due_; }

  void add(detail::arrived_call call) {
    calls_.push_back(std::move(call));
    due_ = true;
  }

  /// Tells `target`: at once, unless it runs a user's code or is full.
  void signal(std::shared_ptr<detail::sink> target, event happened);

  /// Offers again what full queues have refused.
  void retry();

  /// Sends the dispatcher `calls_made` after the next run.
  void report_back() noexcept { due_ = reports_ = true; }

  [[gnu::noinline]] void run() noexcept;

  /// Comes just before the lane retires. From then on every signal is given at once.
  void stop() noexcept;

private:
  using pending_signal = std::pair<std::shared_ptr<detail::sink>, event>;

  static void call(detail::arrived_call& arrived) noexcept;
  void give(pending_signal& pending) noexcept;

  const directory& known_;
  bool due_ = false;
  bool reports_ = false;
  bool stopped_ = false;
  bool has_thrown_ = false;
  std::vector<detail::arrived_call> calls_;
  std::vector<detail::arrived_call> running_calls_;
  std::vector<pending_signal> signals_;
  std::vector<pending_signal> running_signals_;
  std::map<detail::sink*, std::deque<pending_signal>> refused_;
};

/// What a completion object is told of a finished operation.
event event_of(operation& op, bool takes_container);

} // namespace troupe::actors
