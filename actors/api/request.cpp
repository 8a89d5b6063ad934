#include <algorithm>
#include <exception>

#include <fmt/format.h>
#include <troupe/request.hpp>

#include "actors/api/continuations.hpp"
#include "actors/api/engine.hpp"
#include "actors/runtime/blocking.hpp"
#include "actors/runtime/operation_pool.hpp"
#include "actors/transport/completion.hpp"
#include "actors/transport/errors.hpp"
#include "actors/transport/matcher.hpp"

namespace troupe {
namespace {

using actors::status_of;
using detail::operation;

bool may_block() noexcept {
  return actors::reasons_not_to_block == 0;
}

[[gnu::cold]] error deadlock_in(const operation& op) {
  return {errc::would_deadlock,
          fmt::format("rank {}: waiting for a request would block an event-based actor; use then",
                      op.group->rank)};
}

[[gnu::cold, gnu::noinline]] bool end_abandoned(operation& op) noexcept {
  actors::reject(op, {errc::closed, op.group->owner->why_abandoned()});
  return true;
}

bool await(operation* op, deadline limit = {}) noexcept {
  if (op->is_done())
    return true;
  detail::engine& owner = *op->group->owner;
  return owner.is_abandoned() ? end_abandoned(*op) : owner.progress().wait({&op, 1}, limit.when());
}

[[gnu::cold, gnu::noinline]] void see_failure(operation& failed) noexcept {
  if (!std::exchange(failed.edit_extras().is_failure_seen, true))
    if (const auto loss = actors::loss_in(failed))
      failed.group->known->home.post(failed.group->owner->matching(), *loss);
}

[[gnu::noinline]] bool tell_any_result(operation& finished) noexcept {
  if (finished.failure() == nullptr)
    return true;
  see_failure(finished);
  return false;
}

/// Returns whether it has succeeded.
bool tell_result(operation& finished) noexcept {
  finished.told = operation::news::result;
  if (!finished.has_extras) [[likely]]
    return true;
  return tell_any_result(finished);
}

[[gnu::noinline]] bool succeeds_after_wait(operation& op) noexcept {
  return may_block() && await(&op) && tell_result(op);
}

[[gnu::noinline]] bool succeeds_after_haste(operation& op) noexcept {
  return may_block() && op.poll_directly() ? tell_result(op) : succeeds_after_wait(op);
}

[[gnu::noinline, gnu::flatten]] bool succeeds_after_look(operation& receive) noexcept {
  // A look at one track takes so much less than a round of polls does.
  constexpr int looks_per_round = 2;
  detail::engine& owner = *receive.group->owner;
  const auto look = [&](int rounds) {
    actors::lane::ask(owner.matching(), actors::await_match{&receive, rounds * looks_per_round});
  };
  return may_block() && owner.progress().poll_directly(receive, look)
             ? tell_result(receive)
             : succeeds_after_wait(receive);
}

[[noreturn, gnu::noinline]] void throw_failure(const operation& op) {
  throw op.told == operation::news::result ? actors::error_of(op) : deadlock_in(op);
}

/// Returns false if the lane has stopped, and so `op` has finished.
bool follow(operation& op, actors::follow_up what,
            std::shared_ptr<actors::continuation> then = {}) noexcept {
  if (op.group->owner->post(
          actors::follow{actors::retain(op), static_cast<std::uint8_t>(what), std::move(then)}))
    return true;
  actors::release(op);
  return false;
}

void post_cancel(operation& op, errc why = errc::cancelled) noexcept {
  if (!op.is_done() && !op.group->owner->post(actors::cancel{actors::retain(op), why}))
    actors::release(op);
}

/// Passes the request's reference to the engine, which prints a failure.
void let_go(operation& op) noexcept {
  if (follow(op, actors::follow_up::release))
    return;
  if (!op.group->owner->is_abandoned())
    actors::report_unobserved(op);
  actors::release(op);
}

bool is_unwound(const operation& op) noexcept {
  return std::uncaught_exceptions() > op.exceptions;
}

/// A worker of CAF's scheduler should not wait, but it can. Code that runs inside a lane cannot.
bool can_wait() noexcept {
  return actors::reasons_not_to_block == (actors::on_scheduler ? 1 : 0) &&
         actors::lane::served() == nullptr;
}

/// Whether `op` would consume a message, a block or a buffer that is lost with its request.
bool takes_in_vain(const operation& op) noexcept {
  if (op.kind == operation::type::service)
    return op.traits().takes_something;
  // The sender of a remote call waits until its body has been received.
  return op.is_receive() && op.context == op.group->context &&
         (!op.detachable || op.has_container || op.extras().moves_to != 0);
}

/// Returns once nobody uses the caller's buffer.
void await_buffer(operation& op) noexcept {
  if (!op.is_done() && !can_wait()) {
    drivers::logger::error(
        "rank {}: a handler or a pinned actor dropped an unfinished request that borrows its "
        "buffer; pass the container by value, wrap it in troupe::borrow, or keep the request",
        op.group->rank);
    std::terminate();
  }
  await(&op);
}

[[gnu::noinline]] void drop_slowly(operation& op) noexcept {
  const bool is_given_up = takes_in_vain(op) || (!op.detachable && is_unwound(op));
  // A collective ignores a plain cancel, but its ranks may be waiting for what will now never come.
  if (is_given_up)
    post_cancel(op, op.traits().is_collective ? errc::would_deadlock : errc::cancelled);
  if (!op.detachable)
    await_buffer(op);
  const bool is_known =
      op.is_done() && (is_given_up || op.failure() == nullptr ||
                       op.told == operation::news::result || op.extras().is_failure_seen);
  is_known ? actors::release(op) : let_go(op);
}

/// It goes through the lane all the same, since a handler must not run inside its own call.
void signal_early(detail::early_result result, const std::shared_ptr<detail::sink>& listener,
                  std::uint64_t context) {
  const auto happened = std::make_shared<event>();
  happened->result = result.tell();
  happened->context = context;
  const std::shared_ptr<detail::engine> owner = detail::process_hooks::find(result.lane);
  if (owner == nullptr || !owner->post(actors::signal_event{listener, happened}))
    listener->offer(*happened, nullptr);
  else if (listener->runs_users_code() && !owner->known().home.is_served())
    owner->progress().nudge();
}

} // namespace

void request::drop(operation* operation) noexcept {
  if (!operation->is_done()) [[unlikely]]
    return drop_slowly(*operation);
  if (!actors::pool::keep_plain(*operation))
    operation->failure() == nullptr ? actors::release(*operation) : drop_slowly(*operation);
}

void detail::finish_attempt(request& pending) noexcept {
  operation* const op = access::operation_of(pending);
  if (op == nullptr || is_unwound(*op) || (op->detachable && !can_wait()))
    return;
  await_buffer(*op);
  // The caller believes it done, so keep `drop` from cancelling it and hiding a failure.
  op->detachable = true;
}

bool request::is_done(const operation& operation) noexcept {
  return operation.is_done();
}

bool request::is_done_well(const operation& operation) noexcept {
  return operation.is_done() && operation.failure() == nullptr;
}

bool request::succeeds(operation& operation) noexcept {
  if (operation.is_done()) [[likely]]
    return tell_result(operation);
  if (operation.kind == operation::type::receive)
    return succeeds_after_look(operation);
  return operation.kind == operation::type::service ? succeeds_after_haste(operation)
                                                    : succeeds_after_wait(operation);
}

status request::wait(std::error_code& code) noexcept {
  code.clear();
  if (operation_ == nullptr)
    return early_.tell();
  if (!succeeds(*operation_))
    code = operation_->told == operation::news::result ? operation_->failure()->code
                                                       : errc::would_deadlock;
  return code != errc::would_deadlock ? status_of(*operation_) : status{};
}

status request::wait_for_operation(operation& operation) {
  if (!succeeds(operation)) [[unlikely]]
    throw_failure(operation);
  return status_of(operation);
}

bool request::wait_for(deadline limit) {
  if (operation_ == nullptr || operation_->is_done())
    return true;
  if (!may_block())
    throw deadlock_in(*operation_);
  return await(operation_, limit);
}

bool request::test() noexcept {
  if (operation_ == nullptr || operation_->is_done())
    return true;
  if (operation_->group->owner->is_abandoned()) [[unlikely]]
    return end_abandoned(*operation_);
  operation_->group->owner->progress().advance(*operation_);
  return operation_->is_done();
}

std::optional<error> request::failure() const {
  if (operation_ == nullptr || !operation_->is_done() || operation_->failure() == nullptr)
    return std::nullopt;
  see_failure(*operation_);
  return actors::error_of(*operation_);
}

void request::start_cancel() noexcept {
  if (operation_ != nullptr)
    post_cancel(*operation_);
}

bool request::cancel() {
  if (operation_ == nullptr || operation_->traits().is_collective ||
      operation_->kind == operation::type::close)
    return false;
  start_cancel();
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDelete): this request holds a reference.
  if (!operation_->is_done() && !may_block())
    throw deadlock_in(*operation_);
  await(operation_);
  const actors::fault* const why = operation_->failure();
  if (why == nullptr || (why->code != errc::cancelled && why->code != errc::timed_out))
    return false;
  operation_->edit_extras().is_failure_seen = true;
  return true;
}

void request::detach() {
  detail::require_detachable(*this, "detach");
  if (operation_ == nullptr) {
    early_ = {};
    return;
  }
  operation& op = *std::exchange(operation_, nullptr);
  op.is_done() || op.traits().takes_something ? drop(&op) : let_go(op);
}

void detail::when_finished(operation& op, std::function<void()> action) {
  if (op.is_done())
    return action();
  const std::shared_ptr<engine> owner = op.group->owner;
  const auto then = std::make_shared<actors::continuation>(actors::continuation{std::move(action)});
  follow(op, actors::follow_up::continuation, then) ? owner->progress().nudge() : then->action();
}

bool detail::listen(operation& op, std::shared_ptr<sink> listener, std::uint64_t cookie,
                    bool adopts) {
  // Other sinks have a waiter who polls, but a function may have none, so the progress thread must.
  const std::shared_ptr<engine> unattended =
      listener->runs_users_code() ? op.group->owner : nullptr;
  const auto also = adopts ? static_cast<unsigned>(actors::follow_up::release) : 0U;
  if (!follow(op,
              static_cast<actors::follow_up>(
                  static_cast<unsigned>(actors::follow_up::continuation) | also),
              std::make_shared<actors::continuation>(
                  actors::continuation{{}, std::move(listener), cookie})))
    return false;
  if (unattended != nullptr && !unattended->known().home.is_served())
    unattended->progress().nudge();
  return true;
}

void request::signal(const completion& target, std::uint64_t context) && {
  if (operation_ == nullptr && early_.is == detail::early_result::news::none)
    throw error{errc::invalid_argument, "this request is empty, so it has nothing to signal"};
  detail::require_detachable(*this, "signal");
  const std::shared_ptr<detail::sink>& listener = detail::access::sink_of(target);
  if (operation_ == nullptr)
    return signal_early(std::exchange(early_, {}), listener, context);
  operation& op = *std::exchange(operation_, nullptr);
  if (detail::listen(op, listener, context, true))
    return;
  event happened = actors::event_of(op, context, true);
  actors::release(op);
  listener->offer(happened, nullptr);
}

class detail::resumption::waker final : public sink {
public:
  explicit waker(std::coroutine_handle<> suspended) noexcept : coroutine{suspended.address()} {}

  bool runs_users_code() const noexcept override { return true; }

  bool offer(event& /*happened*/, const actors::environment* /*retrier*/) override {
    if (void* const address = coroutine.exchange(nullptr))
      std::coroutine_handle<>::from_address(address).resume();
    return true;
  }

  std::atomic<void*> coroutine;
};

detail::resumption::~resumption() {
  if (waker_ != nullptr)
    waker_->coroutine = nullptr;
}

bool detail::resumption::arrange(request& pending, std::coroutine_handle<> suspended) {
  operation* const op = access::operation_of(pending);
  if (op == nullptr || op->is_done())
    return false;
  waker_ = std::make_shared<waker>(suspended);
  return listen(*op, waker_, 0, false);
}

detail::holder& request::finished_holder() {
  if (operation_ == nullptr)
    throw error{errc::invalid_argument, "this request is empty, so it has no container to take"};
  if (operation_->told != operation::news::result)
    wait();
  return *operation_->extras().container;
}

void detail::require_detachable(request& pending, std::string_view call) {
  const operation* const op = access::operation_of(pending);
  const early_result& early = access::early_result_of(pending);
  if (op != nullptr ? !op->detachable : early.is != early_result::news::none && early.lane == 0)
    throw error{
        errc::invalid_argument,
        fmt::format("rank {}: {} needs a buffer that outlives the caller; pass the container "
                    "by value, or wrap it in troupe::borrow",
                    op != nullptr ? op->group->rank : early.source, call)};
}

std::optional<std::size_t> detail::wait_any(std::span<request* const> requests) {
  std::vector<operation*> pending;
  for (std::size_t index = 0; index < requests.size(); ++index) {
    operation* const op = access::operation_of(*requests[index]);
    if (early_result& early = access::early_result_of(*requests[index]);
        early.is == early_result::news::untold) {
      early.tell();
      return index;
    }
    if (op == nullptr || op->told != operation::news::none)
      continue;
    if (op->is_done()) {
      op->told = operation::news::finished;
      return index;
    }
    pending.push_back(op);
  }
  if (pending.empty())
    return std::nullopt;
  const auto engine_of = [](const operation* op) { return op->group->owner.get(); };
  const bool one_engine =
      std::ranges::count(pending, engine_of(pending[0]), engine_of) == std::ssize(pending);
  for (std::size_t turn = 0;; ++turn) {
    if (const auto done = std::ranges::find_if(pending, &operation::is_done);
        done != pending.end()) {
      (*done)->told = operation::news::finished;
      const auto held = [](request* each) { return access::operation_of(*each); };
      return std::ranges::find(requests, *done, held) - requests.begin();
    }
    if (!may_block())
      throw deadlock_in(*pending[0]);
    // A thread can sleep on one node only, so requests of several take turns.
    if (one_engine && !engine_of(pending[0])->is_abandoned())
      engine_of(pending[0])->progress().wait(pending, deadline{}.when());
    else
      await(pending[turn % pending.size()], std::chrono::microseconds{200});
  }
}

} // namespace troupe
