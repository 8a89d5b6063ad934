#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <troupe/active.hpp>

#include "actors/transport/completion_signals.hpp"

namespace troupe::actors {
struct handler_entry;
} // namespace troupe::actors

namespace troupe::detail {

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
  detail::packet_free_list* free_list; ///< For what is kept; null for the heap.
  std::function<void(const active_message&)> on_message = {};
  std::function<void(rpc&)> on_call = {};
  std::shared_ptr<detail::sink> target = {};
  /// Of a function that only passes messages on. It counts one in, or makes it wait.
  std::function<bool(std::uint64_t bytes)> admit = {};
  bool has_thrown = false;
};

// clang-format off
struct add_handler { std::shared_ptr<handler_entry> entry; };
struct calls_made {}; ///< The handlers have had all that was added before `report_back`.
// clang-format on

/// Runs users' handlers once a thread polls the lane. Only the thread that has entered it may call.
class handler_calls final : user_task {
public:
  handler_calls(const environment& known, address<calls_made> owner) noexcept
      : known_{known}, owner_{owner} {}

  void add(detail::arrived_call call) {
    due_.push_back(std::move(call));
    known_.tasks.schedule(*this);
  }

  /// Sends its owner `calls_made` after the next run.
  void report_back() {
    reports_ = true;
    known_.tasks.schedule(*this);
  }

private:
  void run() noexcept override;

  const environment& known_;
  address<calls_made> owner_;
  bool reports_ = false;
  std::vector<detail::arrived_call> due_;
  std::vector<detail::arrived_call> running_;
};

} // namespace troupe::actors
