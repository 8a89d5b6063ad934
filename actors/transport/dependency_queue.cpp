#include "actors/transport/dependency_queue.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/runtime/blocking.hpp"
#include "actors/runtime/operation_pool.hpp"
#include "actors/runtime/progress.hpp"
#include "actors/transport/completion.hpp"
#include "actors/transport/errors.hpp"
#include "actors/transport/node_actor.hpp"
#include "drivers/gpu/gpu_task.hpp"

namespace troupe::actors {
namespace {

/// Returns false if `op` must keep waiting. Notes a fault if its precondition has failed.
bool may_pass(operation& op) {
  precondition* const awaited = op.extras().awaits.get();
  if (awaited == nullptr)
    return true;
  if (awaited->request != nullptr && !awaited->request->is_done())
    return false;
  if (awaited->request != nullptr && awaited->request->failure() != nullptr) {
    // In a chain of dependencies, each error would otherwise quote all the earlier ones.
    constexpr std::string_view opening = "a request that it waited for has failed: ";
    const fault& why = *awaited->request->failure();
    note_fault(op,
               {why.code, why.cause.starts_with(opening)
                              ? why.cause
                              : fmt::format("{}{}", opening, error_of(*awaited->request).what())});
    return true;
  }
  try {
    return awaited->event == nullptr ||
           awaited->gpus->has_happened(awaited->device, awaited->event);
  } catch (const drivers::gpu_failure& failure) {
    note_fault(op, {errc::gpu_failed,
                    fmt::format("the stream that it waited for has failed: {}", failure.what())});
    return true;
  }
}

} // namespace

void dependency_queue::on(hold request) {
  queues_[request.domain].push_back(request.op);
  watch_head(request.domain);
}

void dependency_queue::on(await_gpu request) {
  tasks_.push_back(request);
  source_.demand = 1;
}

bool dependency_queue::answer_if_finished(const await_gpu& request) {
  gpu_finished answer{request.cookie, {}};
  try {
    if (!request.task->has_finished())
      return false;
  } catch (const drivers::gpu_failure& failure) {
    answer.failure = staging_failure(failure.what());
  }
  known_.progress.note_work();
  request.waiter.send(std::move(answer));
  return true;
}

void dependency_queue::watch_head(const ordering_domain& domain) {
  polled_.insert(domain);
  has_news_ = true;
  source_.demand = 1;
}

void dependency_queue::on(cancel request) {
  operation& op = *request.op;
  const auto domain =
      op.stage == operation::phase::held ? queues_.find(*op.domain()) : queues_.end();
  // If `op` is not here, it has just been let go, and reaches the node ahead of this cancel.
  if (domain == queues_.end() || !domain->second.take(&op))
    return tell(node_, request);
  note_fault(op, cancellation(request.why));
  watch_head(domain->first);
  let_go(op);
  release(op);
}

void dependency_queue::on(request_ended request) {
  for (auto next = parked_.lower_bound({request.op, {}});
       next != parked_.end() && next->first == request.op; next = parked_.erase(next))
    watch_head(next->second);
}

void dependency_queue::on(poll /*request*/) {
  has_news_ = false;
  std::erase_if(polled_, [&](const ordering_domain& domain) { return !advance(domain); });
  std::erase_if(tasks_, std::bind_front(&dependency_queue::answer_if_finished, this));
  source_.demand = polled_.size() + tasks_.size();
  if (queues_.empty() && tasks_.empty() && std::exchange(is_closing_, false))
    tell(node_, drained{});
}

/// Returns whether the domain must still be polled.
bool dependency_queue::advance(const ordering_domain& domain) {
  auto& held = queues_[domain];
  while (!held.empty() && may_pass(*held.front()))
    let_go(*held.pop_front());
  if (held.empty()) {
    queues_.erase(domain);
    return false;
  }
  operation* const awaited = held.front()->extras().awaits->request.get();
  if (awaited == nullptr || awaited->is_done() || awaited->group->known != &known_)
    return true;
  parked_.emplace(awaited, domain);
  tell(node_, follow{retain(*awaited), static_cast<std::uint8_t>(follow_up::wake)});
  return false;
}

void dependency_queue::let_go(operation& op) {
  if (op.extras().awaits != nullptr) {
    const users_code containers;
    parked_.erase({op.extras().awaits->request.get(), *op.domain()});
    op.edit_extras().awaits.reset();
  }
  known_.progress.note_work();
  tell(node_, pass{&op});
}

/// Nothing wakes the lane for a GPU's event or another lane's request, so it only naps.
void dependency_queue::on(arm /*request*/) {
  known_.progress.sleep_at_most(std::chrono::microseconds{has_news_ ? 0 : 50});
}

/// A stream or a copy will finish, but any other request might only fail when the node has closed.
void dependency_queue::on(close_dependencies request) {
  if (!request.gives_up && queues_.empty() && tasks_.empty())
    return tell(node_, drained{});
  is_closing_ = is_closing_ || !request.gives_up;
  std::erase_if(tasks_, [&](const await_gpu& each) {
    const bool is_given_up = request.gives_up && each.task->is_on_users_stream();
    if (is_given_up)
      each.waiter.send(gpu_finished{each.cookie, node_closed()});
    return is_given_up;
  });
  for (auto& [domain, held] : queues_) {
    watch_head(domain);
    held.erase_if([&](operation* op) {
      const operation* const awaited =
          op->extras().awaits != nullptr ? op->extras().awaits->request.get() : nullptr;
      if (!request.gives_up &&
          (awaited == nullptr || awaited->is_done() || awaited->traits().ends_by_itself))
        return false;
      note_fault(*op, node_closed());
      let_go(*op);
      return true;
    });
  }
}

} // namespace troupe::actors
