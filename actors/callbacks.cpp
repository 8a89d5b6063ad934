#include "actors/callbacks.hpp"

#include <fmt/format.h>

#include "actors/access.hpp"
#include "actors/blocking.hpp"
#include "actors/one_sided/dispatcher.hpp"
#include "actors/progress.hpp"

namespace troupe::actors {
namespace {

/// Nobody could catch it, so each handler's first is printed.
[[gnu::cold]] void report_exception(int rank, const std::string& thrower, bool& has_thrown) {
  if (std::exchange(has_thrown, true))
    return;
  std::string what = "an unknown exception";
  try {
    throw;
  } catch (const std::exception& thrown) {
    what = thrown.what();
  } catch (...) {
  }
  drivers::logger::error("rank {}: {} has thrown, and the lane goes on: {}", rank, thrower, what);
}

} // namespace

event event_of(operation& op, bool takes_container) {
  event made;
  made.result = status_of(op);
  made.context = op.more.cookie;
  if (op.failure() != nullptr)
    made.failure = error_of(op);
  if (takes_container)
    detail::access::holder_of(made) = std::move(op.more.owner);
  return made;
}

void callbacks::signal(std::shared_ptr<detail::sink> target, event happened) {
  pending_signal next{std::move(target), std::move(happened)};
  detail::sink* const to = next.first.get();
  if (stopped_) {
    give(next);
  } else if (to->runs_users_code()) {
    signals_.push_back(std::move(next));
    due_ = true;
  } else if (refused_.contains(to) || !to->offer(next.second, &known_.owner)) {
    refused_[to].push_back(std::move(next));
  }
}

void callbacks::retry() {
  for (auto& [target, waiting] : refused_)
    while (!waiting.empty() &&
           target->offer(waiting.front().second, stopped_ ? nullptr : &known_.owner))
      waiting.pop_front();
  std::erase_if(refused_, [](const auto& each) { return each.second.empty(); });
}

void callbacks::call(detail::arrived_call& arrived) noexcept {
  handler_entry& to = *arrived.to;
  rpc message = detail::access::make_call(arrived);
  try {
    to.on_message ? to.on_message(message) : to.on_call(message);
  } catch (...) {
    report_exception(to.group->rank, fmt::format("the handler {:?}", to.name), to.has_thrown);
  }
  // The sender waits until the body has gone somewhere.
  if (arrived.body != 0) [[unlikely]]
    message.receive(borrow(std::span<std::byte>{})).detach();
}

void callbacks::give(pending_signal& pending) noexcept {
  try {
    pending.first->offer(pending.second, nullptr);
  } catch (...) {
    report_exception(known_.partitions.of(known_.self).members.rank_of(known_.self),
                     "a completion handler", has_thrown_);
  }
}

void callbacks::run() noexcept {
  due_ = false;
  const users_code inside;
  known_.home.set_hosting(true);
  running_calls_.swap(calls_);
  for (detail::arrived_call& each : running_calls_)
    call(each);
  running_calls_.clear();
  if (!signals_.empty()) {
    running_signals_.swap(signals_);
    for (pending_signal& each : running_signals_)
      give(each);
    running_signals_.clear();
  }
  known_.home.set_hosting(false);
  if (std::exchange(reports_, false))
    known_.home.deliver(*known_.dispatching, calls_made{});
  known_.home.settle();
  known_.pace.announce();
}

void callbacks::stop() noexcept {
  const lane* const outer = std::exchange(lane::served(), &known_.home);
  while (due_)
    run();
  lane::served() = outer;
  stopped_ = true;
  retry();
}

} // namespace troupe::actors
