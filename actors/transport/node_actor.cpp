#include "actors/transport/node_actor.hpp"

#include <troupe/options.hpp>

#include "actors/runtime/blocking.hpp"
#include "actors/transport/dependency_queue.hpp"
#include "actors/transport/errors.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/rendezvous_receiver.hpp"
#include "actors/transport/small_track.hpp"
#include "actors/transport/staging.hpp"
#include "drivers/gpu/gpu_task.hpp"

namespace troupe::actors {

bool node_actor::ask_track(const route& to, const send_now& send) noexcept {
  return lane::pass_on(*to.small, send);
}

bool node_actor::ask_track(const route& to, const send_tiny& send) noexcept {
  return lane::pass_on(*to.small, send);
}

bool node_actor::on(const receive_now& receive) noexcept {
  if (is_slow(receive.context) || (receive.from && !links_.is_recent(*receive.from))) [[unlikely]]
    return false;
  receive.op->link = receive.from ? links_.recent_route(*receive.from).link : protocols::any_link;
  return lane::pass_on(*matcher_, receive);
}

void node_actor::on(post_send send) {
  operation& op = *send.op;
  if (!admit(op))
    return;
  const route& to = links_.route_for(op);
  op.link = to.link;
  tell(to.small, send);
}

void node_actor::on(post_receive receive) {
  operation& op = *receive.op;
  if (!admit(op))
    return;
  op.link = op.rank == any_source ? protocols::any_link : links_.route_for(op).link;
  tell(matcher_, receive);
}

/// A control message can still take a link that exists, since a peer may be waiting for an answer.
void node_actor::on(start_transfer request) {
  transfer& op = *request.op;
  if (op.framed == operation::framing::control ? !links_.can_route_to(peer_of(op))
                                               : !links_.makes_links())
    return fail(known_, op, node_closed());
  const route& to = links_.route_for(peer_of(op));
  op.link = to.link;
  op.via = &to;
  if (op.is_receive())
    tell(matcher_, post_receive{&op});
  else if (op.framed == operation::framing::message)
    tell(to.small, post_send{&op});
  else
    tell(to.small, post_framed{&op});
}

void node_actor::submit_slowly(operation& op) {
  if (!admit_slowly(op))
    return;
  if (op.rank != any_source)
    op.link = links_.route_for(op).link;
  // Without parts it may finish at once, and its caller may free it.
  const std::span parts{op.extras().parts};
  op.owner.send(start_operation{&op});
  for (const auto& part : parts)
    on(post_send{part.get()});
}

void node_actor::on(pass held) {
  operation& op = *held.op;
  if (const auto count = held_.find(*op.domain()); --count->second == 0)
    held_.erase(count);
  update_slow_contexts();
  op.stage = operation::phase::posted;
  op.edit_extras().has_passed = true;
  const operation_traits traits = op.traits();
  const bool ends_by_close = traits.starts_when_failed && !op.has(follow_up::release);
  if (op.failure() == nullptr && closing_.has_begun() && (ends_by_close || !links_.makes_links()))
    note_fault(op, node_closed());
  if (op.failure() != nullptr && (closing_.has_begun() || !traits.starts_when_failed))
    return finish(known_, op);
  if (traits.is_collective)
    deadlines_.start(op);
  if (op.kind != operation::type::service)
    op.is_receive() ? on(post_receive{&op}) : on(post_send{&op});
  else
    submit_slowly(op);
}

void node_actor::on(reconsider request) {
  const operation& op = *request.op;
  if (op.stage == operation::phase::held)
    return;
  if (op.kind == operation::type::send)
    tell(links_.route_for(op).small, request);
  else if (op.kind == operation::type::service)
    op.owner.send(request);
}

/// On a revoked group, the matcher and the services judge what may go on. Sends are refused here.
bool node_actor::admit_slowly(operation& op) {
  if (const auto revoked = revoked_.empty() ? revoked_.end() : revoked_.find(op.context);
      revoked != revoked_.end() && op.traits().is_revocable) {
    fail(known_, op, fault_of(revoked->second, *op.group));
    return false;
  }
  if (op.extras().has_passed)
    return stage_data(op);
  if (closing_.has_begun() && (!links_.makes_links() || !op.has(follow_up::reply))) {
    fail(known_, op, node_closed());
    return false;
  }
  const auto domain = op.extras().awaits != nullptr || !held_.empty() ? op.domain() : std::nullopt;
  const bool waits = domain && (op.extras().awaits != nullptr || held_.contains(*domain));
  // A collective cannot leave its place in the queue, so its deadline starts once it has passed.
  if (!waits || !op.traits().is_collective)
    deadlines_.start(op);
  if (!waits)
    return stage_data(op);
  ++held_[*domain];
  update_slow_contexts();
  op.stage = operation::phase::held;
  op.edit_extras();
  tell(dependencies_, hold{&op, *domain});
  return false;
}

bool node_actor::stage_data(operation& op) {
  auto why = op.where.form != nullptr ? stage_from_gpu(op) : std::nullopt;
  if (why)
    fail(known_, op, std::move(*why));
  return !why;
}

/// A collective or a close ends early only at a deadline, when an exception unwinds past it, or
/// when an actor has thrown.
static bool has_effect(const cancel& request) noexcept {
  const operation& op = *request.op;
  if (op.stage == operation::phase::finished)
    return false;
  return (!op.traits().is_collective && op.kind != operation::type::close) ||
         request.why == errc::timed_out ||
         ((request.why == errc::would_deadlock || request.why == errc::internal) &&
          op.stage != operation::phase::held);
}

void node_actor::on(cancel request) {
  operation& op = *request.op;
  deadlines_.watch_overdue(op);
  if (!has_effect(request))
    return release(op);
  if (op.stage == operation::phase::held && !op.traits().is_collective)
    return tell(dependencies_, request);
  if (op.kind == operation::type::service)
    return op.owner.send(request);
  if (op.kind == operation::type::send)
    return tell(links_.route_for(peer_of(op)).small, request);
  if (op.is_receive())
    return tell(matcher_, request);
  closing_.give_up();
  release(op);
}

void node_actor::on(const follow& request) {
  operation& op = *request.op;
  if (op.is_done()) {
    do_follow_ups(op, request.follow_ups,
                  request.then != nullptr ? std::move(*request.then) : continuation{});
  } else {
    op.follow_ups |= request.follow_ups;
    if (request.then != nullptr && request.then->action)
      op.edit_extras().then.action = std::move(request.then->action);
    if (request.then != nullptr && request.then->listener != nullptr) {
      op.edit_extras().then.listener = std::move(request.then->listener);
      op.edit_extras().then.cookie = request.then->cookie;
    }
  }
  release(op); // NOLINT(clang-analyzer-cplusplus.NewDelete): the message holds a reference.
}

/// Returns whether `op` must wait for its GPU, which may still read or write its memory.
bool node_actor::lingers_for_gpu(operation& op) {
  drivers::gpu_task& task = *op.extras().on_gpu;
  task.release_stream();
  try {
    if (!closing_.has_begun() && !task.has_finished()) {
      on(await_gpu{&task, this, std::bit_cast<std::uint64_t>(&op)});
      return true;
    }
    // The lane may stop before it polls again. Only a user's own work could make this wait long.
    if (!task.is_on_users_stream() || op.failure() == nullptr)
      task.await();
  } catch (const drivers::gpu_failure& failure) {
    note_fault(op, staging_failure(failure.what()));
  }
  op.edit_extras().on_gpu = nullptr;
  return false;
}

void node_actor::on(await_gpu request) {
  tell(dependencies_, request);
}

void node_actor::on(gpu_finished task) {
  operation& op = *std::bit_cast<operation*>(task.cookie);
  if (task.failure && op.failure() == nullptr)
    note_fault(op, std::move(*task.failure));
  op.edit_extras().on_gpu = nullptr;
  on(finished{&op});
}

void node_actor::on(finished done) {
  operation& op = *done.op;
  if (op.extras().on_gpu != nullptr && lingers_for_gpu(op)) [[unlikely]]
    return;
  // Its request may let go as soon as it is done.
  retain(op);
  if (op.has(follow_up::deadline))
    deadlines_.stop(op);
  if (op.where.form != nullptr && !op.traits().only_lends_memory)
    note_device_failure(op);
  continuation then =
      op.has(follow_up::continuation) ? std::exchange(op.edit_extras().then, {}) : continuation{};
  op.mark_done();
  do_follow_ups(op, op.follow_ups, std::move(then));
  release(op); // NOLINT(clang-analyzer-cplusplus.NewDelete): it is retained above.
}

void node_actor::do_follow_ups(operation& op, std::uint8_t which, continuation then) {
  const auto wanted = [&](follow_up what) {
    return (which & static_cast<std::uint8_t>(what)) != 0;
  };
  if (wanted(follow_up::wake))
    known_.progress.wake_sleepers();
  if (wanted(follow_up::wake) && !held_.empty()) [[unlikely]]
    tell(dependencies_, request_ended{&op});
  // This may drop the last reference to a user's actor, and so run its destructor.
  const users_code inside;
  if (then.action)
    std::exchange(then.action, nullptr)();
  if (then.listener != nullptr) {
    if (const auto loss = loss_in(op))
      tell(matcher_, *loss);
    signals_.signal(std::move(then.listener),
                    event_of(op, then.cookie, wanted(follow_up::release)));
  } else if (wanted(follow_up::release)) {
    report_unobserved(op);
  }
  if (wanted(follow_up::release))
    release(op);
}

void node_actor::on(room_made queue) {
  signals_.retry();
  services_.broadcast(queue);
}

void node_actor::on(const group_revoked& group) {
  revoked_.try_emplace(group.group, group.terms).first->second.tighten(group.terms);
  revoked_contexts_.add(group.group);
  update_slow_contexts();
  links_.tell_each(&route::small, group);
  tell(matcher_, group);
  services_.broadcast(group);
}

void node_actor::on(timeout timer) {
  if (operation* const late = deadlines_.expire(timer))
    on(cancel{late, errc::timed_out});
}

void node_actor::on(post_close close) {
  closing_.add_caller(*close.op);
  update_slow_contexts();
}

void node_actor::on(inspect_link request) {
  if (closing_.has_begun())
    return request.answer.set_exception(
        std::make_exception_ptr(error{errc::closed, node_closed().cause}));
  peer_actor* const actor = links_.route_for(request.id).peer;
  tell(actor, std::move(request));
}

void node_actor::on(const report_waits& request) {
  for (operation* const op : closing_.callers())
    request.report->add(*op);
  links_.tell_each(&route::small, request);
  links_.tell_each(&route::receiver, request);
  tell(matcher_, request);
  services_.broadcast(request);
}

} // namespace troupe::actors
