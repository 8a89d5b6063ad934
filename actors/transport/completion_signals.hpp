#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <troupe/completion.hpp>

#include "actors/transport/environment.hpp"

namespace troupe::detail {

/// The engine's side of a completion object.
class sink {
public:
  virtual ~sink() = default;

  /// A sink that runs users' code may be offered an event only by a `user_task`.
  virtual bool runs_users_code() const noexcept { return false; }

  /// Takes the event; or returns false if the sink is full, and later sends `room_made` to the node
  /// of `retrier`. If `retrier` is null, it takes the event regardless.
  virtual bool offer(event& happened, const actors::environment* retrier) = 0;

  /// As `offer`, for an active message. Nothing on this node bounds how many of those come.
  virtual bool offer_message(event& happened, const actors::environment* retrier) {
    return offer(happened, retrier);
  }
};

} // namespace troupe::detail

namespace troupe::actors {

/// Signals finished requests to completion objects. Only the thread inside the lane may call.
class completion_signals final : user_task {
public:
  explicit completion_signals(const environment& known) noexcept : known_{known} {}

  /// Tells `target`: at once, unless it runs a user's code or is full.
  void signal(std::shared_ptr<detail::sink> target, event happened);

  /// Offers again what full queues have refused.
  void retry();

private:
  using pending_signal = std::pair<std::shared_ptr<detail::sink>, event>;

  void run() noexcept override;
  void give(pending_signal& pending) noexcept;

  const environment& known_;
  bool has_thrown_ = false;
  std::vector<pending_signal> due_;
  std::vector<pending_signal> running_;
  std::map<detail::sink*, std::deque<pending_signal>> refused_;
};

/// What a completion object is told of a finished operation.
event event_of(operation& op, std::uint64_t cookie, bool takes_container);

/// Prints the exception that is being handled, which nobody else could catch, unless `has_thrown`.
[[gnu::cold]] void report_exception(int rank, const std::string& thrower, bool& has_thrown);

} // namespace troupe::actors
