// The node actor's part in a request: routing it, timing it, and following up its end.

#include <algorithm>

#include <troupe/options.hpp>

#include "actors/blocking.hpp"
#include "actors/callbacks.hpp"
#include "actors/collective/conductor.hpp"
#include "actors/collective/relay.hpp"
#include "actors/completion.hpp"
#include "actors/copies/orderer.hpp"
#include "actors/engine.hpp"
#include "actors/gate.hpp"
#include "actors/matcher.hpp"
#include "actors/node_actor.hpp"
#include "actors/one_sided/dispatcher.hpp"
#include "actors/one_sided/envoy.hpp"
#include "actors/operation_pool.hpp"
#include "actors/progress.hpp"
#include "actors/recovery/arbiter.hpp"
#include "actors/remote/postmaster.hpp"
#include "actors/remote/registrar.hpp"
#include "actors/small_track.hpp"
#include "actors/staging.hpp"

namespace troupe::actors {

void node_actor::on(post_send send) {
  operation& op = *send.op;
  if (!admit(op))
    return;
  const route& to = route_for(op);
  op.link = to.link;
  tell(to.small, send);
}

void node_actor::on(post_receive receive) {
  operation& op = *receive.op;
  if (!admit(op))
    return;
  op.link = op.rank == any_source ? protocols::any_link : route_for(op).link;
  tell(known_.matching, receive);
}

void node_actor::on(post_signed send) {
  if (!admit(*send.op))
    return;
  const route& to = route_for(*send.op);
  send.op->link = to.link;
  tell(to.small, send);
}

void node_actor::on(post_collective collective) {
  if (admit(*collective.op))
    tell(known_.conducting, collective);
}

/// Its parts start here, so that a later send cannot overtake them.
void node_actor::on(post_multicast multicast) {
  if (!admit(*multicast.op))
    return;
  // With no parts it finishes at once, and its caller may free it.
  const std::span parts{multicast.op->more.collective->parts};
  tell(known_.relaying, multicast);
  for (const auto& part : parts)
    on(post_send{part.get()});
}

void node_actor::on(post_copy copy) {
  if (admit(*copy.op))
    tell(known_.ordering, copy);
}

/// A collective that has failed must take its turn even so, unless the conductor has closed.
void node_actor::on(pass held) {
  operation& op = *held.op;
  if (const auto line = held_.find(*line_of(op)); --line->second == 0)
    held_.erase(line);
  update_wariness();
  op.stage = operation::phase::posted;
  op.more.has_passed = true;
  const bool is_collective = op.kind == operation::type::collective;
  if (op.failure() == nullptr && closing_ && (is_collective || !serves_))
    note_fault(op, node_closed());
  if (op.failure() != nullptr && (closing_ || !is_collective))
    return finish(known_, op);
  if (op.is_collective())
    start_deadline(op);
  if (is_collective) {
    if (op.more.collective != nullptr && op.more.collective->pack_input)
      op.more.collective->pack_input();
    on(post_collective{&op});
  } else if (op.kind == operation::type::multicast) {
    on(post_multicast{&op});
  } else if (op.kind == operation::type::copy) {
    on(post_copy{&op});
  } else if (op.goes_through_envoy()) {
    on(post_errand{&op});
  } else {
    op.kind == operation::type::send ? on(post_send{&op}) : on(post_receive{&op});
  }
}

void node_actor::on(post_stream call) {
  if (admit(*call.op))
    tell(known_.ushering, call);
}

void node_actor::on(post_call call) {
  if (admit(*call.op))
    call.op->more.asked->is_for_postmaster() ? tell(known_.post, call) : tell(known_.names, call);
}

void node_actor::on(post_errand errand) {
  operation& op = *errand.op;
  if (!admit(op))
    return;
  if (op.rank == any_source) [[unlikely]]
    return flush_all(op);
  const route& to = route_for(op);
  op.link = to.link;
  tell(to.asking, errand);
}

/// A peer without a route has had no access.
void node_actor::flush_all(operation& op) {
  // The order of a hash table differs from run to run.
  std::set<protocols::peer_id> members;
  for (const auto& each : routes_)
    if (op.group->members.contains(each.first))
      members.insert(each.first);
  for (const protocols::peer_id id : members) {
    const route& to = routes_.at(id);
    operation& part = make_operation(op.group, {op.kind, op.group->members.rank_of(id)});
    part.context = protocols::payload_context;
    part.add(follow_up::notify);
    part.add(follow_up::release);
    part.elaborate().due = op.more.deadline;
    part.more.notify = [this, &op, &part] {
      if (part.failure() != nullptr)
        note_fault(op, *part.failure());
      flush_parts_.at(&op).erase(&part);
      finish_if_flushed(op);
    };
    flush_parts_[&op].insert(&part);
    part.link = to.link;
    tell(to.asking, post_errand{&part});
  }
  finish_if_flushed(op);
}

void node_actor::finish_if_flushed(operation& op) {
  if (!flush_parts_[&op].empty())
    return;
  flush_parts_.erase(&op);
  finish(known_, op);
}

void node_actor::on(post_region region) {
  if (admit(*region.op))
    tell(known_.dispatching, region);
}

void node_actor::on(reconsider request) {
  const operation& op = *request.op;
  if (op.stage == operation::phase::held)
    return;
  if (op.kind == operation::type::send)
    tell(route_for(op).small, request);
  else if (op.goes_through_envoy())
    tell(route_for(op).asking, request);
}

bool node_actor::admit_slowly(operation& op) {
  if (!revoked_.empty() && refuse_if_revoked(op))
    return false;
  if (op.more.has_passed)
    return stage(op);
  if (closing_ && !(serves_ && op.more.serves)) {
    fail(known_, op, node_closed());
    return false;
  }
  const auto line = op.more.awaits != nullptr || !held_.empty() ? line_of(op) : std::nullopt;
  const bool waits = line && (op.more.awaits != nullptr || held_.contains(*line));
  // A collective cannot leave its line.
  if (!waits || !op.is_collective())
    start_deadline(op);
  if (!waits)
    return stage(op);
  ++held_[*line];
  update_wariness();
  op.stage = operation::phase::held;
  op.elaborate();
  tell(known_.gating, hold{&op, *line});
  return false;
}

bool node_actor::stage(operation& op) {
  auto why = op.where.form != nullptr ? stage_from_gpu(op) : std::nullopt;
  if (why)
    fail(known_, op, std::move(*why));
  return !why;
}

void node_actor::start_deadline(operation& op) {
  if (op.more.deadline == std::chrono::steady_clock::time_point::max())
    return;
  op.add(follow_up::deadline);
  op.more.due = op.more.deadline;
  deadlines_.emplace(op.more.deadline, &op);
  update_alarm();
}

void node_actor::update_alarm() {
  constexpr auto never = std::chrono::steady_clock::time_point::max();
  known_.pace.set_alarm(std::min({sweep_at_.value_or(never), trial_at_.value_or(never),
                                  overdue_.empty() ? never : overdue_.front().check_at,
                                  deadlines_.empty() ? never : deadlines_.begin()->first}));
}

void node_actor::on(sweep_after request) {
  sweep_at_ = std::chrono::steady_clock::now() + request.delay;
  update_alarm();
}

void node_actor::on(alarm /*ring*/) {
  const auto now = std::chrono::steady_clock::now();
  while (!deadlines_.empty() && deadlines_.begin()->first <= now)
    on(cancel{retain(*deadlines_.extract(deadlines_.begin()).value().second), errc::timed_out});
  check_overdue();
  if (sweep_at_ && *sweep_at_ <= now) {
    sweep_at_.reset();
    tell(known_.post, sweep{});
  }
  if (trial_at_ && *trial_at_ <= now)
    on(watch_for_stall{});
  update_alarm();
}

/// A collective and a close end early only at a deadline, or when an exception unwinds past them.
static bool has_effect(const cancel& request) noexcept {
  const operation& op = *request.op;
  if (op.stage == operation::phase::finished)
    return false;
  return (!op.is_collective() && op.kind != operation::type::close) ||
         request.why == errc::timed_out ||
         (request.why == errc::would_deadlock && op.stage != operation::phase::held);
}

void node_actor::on(cancel request) {
  operation& op = *request.op;
  if (op.has_extras) [[unlikely]]
    watch_overdue(op);
  if (!has_effect(request)) {
    // Too late, or it cannot be cancelled.
  } else if (op.stage == operation::phase::held && !op.is_collective()) {
    return tell(known_.gating, request);
  } else if (op.kind == operation::type::copy) {
    return tell(known_.ordering, request);
  } else if (op.kind == operation::type::shrink || op.kind == operation::type::agree) {
    return tell(known_.judging, request);
  } else if (op.kind == operation::type::stream) {
    return tell(known_.ushering, request);
  } else if (op.kind == operation::type::flush && op.rank == any_source) {
    for (operation* const part : flush_parts_.at(&op))
      on(cancel{retain(*part), request.why});
  } else if (op.goes_through_envoy()) {
    return tell(route_for(op).asking, request);
  } else if (op.kind == operation::type::region) {
    return tell(known_.dispatching, request);
  } else if (op.kind == operation::type::close) {
    abandon_peers();
  } else if (op.is_collective()) {
    return op.kind == operation::type::multicast ? tell(known_.relaying, request)
                                                 : tell(known_.conducting, request);
  } else if (op.kind == operation::type::call) {
    return op.more.asked->is_for_postmaster() ? tell(known_.post, request)
                                              : tell(known_.names, request);
  } else if (op.kind == operation::type::send || op.kind == operation::type::signed_send) {
    return tell(route_for(op).small, request);
  } else {
    return tell(known_.matching, request);
  }
  release(op);
}

void node_actor::on(follow request) {
  operation& op = *request.op;
  if (op.is_done())
    do_follow_ups(op, static_cast<std::uint8_t>(request.what));
  else
    op.add(request.what);
  release(op); // NOLINT(clang-analyzer-cplusplus.NewDelete): the message holds a reference.
}

void node_actor::on(finished done) {
  operation& op = *done.op;
  if (op.has(follow_up::deadline) && deadlines_.erase({op.more.deadline, &op}) != 0)
    update_alarm();
  if (op.where.form != nullptr && op.kind != operation::type::region)
    note_device_failure(op);
  // Its request may let go as soon as it is done.
  retain(op);
  op.mark_done();
  do_follow_ups(op, op.follow_ups);
  release(op); // NOLINT(clang-analyzer-cplusplus.NewDelete): it is retained above.
}

void node_actor::do_follow_ups(operation& op, std::uint8_t which) {
  const auto wanted = [&](follow_up what) {
    return (which & static_cast<std::uint8_t>(what)) != 0;
  };
  if (wanted(follow_up::wake))
    known_.pace.wake_sleepers();
  if (wanted(follow_up::wake) && !held_.empty()) [[unlikely]]
    tell(known_.gating, request_ended{&op});
  if (wanted(follow_up::notify)) {
    // This may drop the last reference to a user's actor, and so run its destructor.
    const users_code inside;
    std::exchange(op.more.notify, nullptr)();
  }
  if (wanted(follow_up::signal)) {
    if (const auto loss = loss_in(op))
      tell(known_.matching, *loss);
    const users_code inside;
    known_.calls.signal(std::move(op.more.listener), event_of(op, wanted(follow_up::release)));
  } else if (wanted(follow_up::release)) {
    known_.owner.report_unobserved(op);
  }
  if (wanted(follow_up::release))
    release(op);
}

} // namespace troupe::actors
