#include "actors/transport/completion_signals.hpp"

#include "actors/runtime/access.hpp"
#include "actors/runtime/blocking.hpp"
#include "actors/transport/errors.hpp"

namespace troupe::actors {

void report_exception(int rank, const std::string& thrower, bool& has_thrown) {
  if (!std::exchange(has_thrown, true))
    drivers::logger::error("rank {}: {} has thrown, and the lane goes on: {}", rank, thrower,
                           current_failure());
}

event event_of(operation& op, std::uint64_t cookie, bool takes_container) {
  event made;
  made.result = status_of(op);
  made.context = cookie;
  if (op.failure() != nullptr)
    made.failure = error_of(op);
  if (takes_container && op.has_extras)
    detail::access::holder_of(made) = std::move(op.edit_extras().container);
  return made;
}

void completion_signals::signal(std::shared_ptr<detail::sink> target, event happened) {
  pending_signal next{std::move(target), std::move(happened)};
  detail::sink* const to = next.first.get();
  if (known_.tasks.has_stopped()) {
    give(next);
  } else if (to->runs_users_code()) {
    due_.push_back(std::move(next));
    known_.tasks.schedule(*this);
  } else if (refused_.contains(to) || !to->offer(next.second, &known_)) {
    refused_[to].push_back(std::move(next));
  }
}

void completion_signals::retry() {
  for (auto& [target, waiting] : refused_)
    while (!waiting.empty() &&
           target->offer(waiting.front().second, known_.tasks.has_stopped() ? nullptr : &known_))
      waiting.pop_front();
  std::erase_if(refused_, [](const auto& each) { return each.second.empty(); });
}

void completion_signals::give(pending_signal& pending) noexcept {
  try {
    pending.first->offer(pending.second, nullptr);
  } catch (...) {
    report_exception(known_.partitions.of(known_.self).members.rank_of(known_.self),
                     "a completion handler", has_thrown_);
  }
}

void completion_signals::run() noexcept {
  const users_code inside;
  known_.home.set_hosting(true);
  running_.swap(due_);
  for (pending_signal& each : running_)
    give(each);
  running_.clear();
  known_.home.set_hosting(false);
}

} // namespace troupe::actors
