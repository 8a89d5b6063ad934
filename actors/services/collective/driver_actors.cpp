#include "actors/services/collective/driver_actors.hpp"

#include "actors/services/collective/scheduler.hpp"
#include "actors/services/collective/team_setup.hpp"
#include "collectives/signature.hpp"

namespace troupe::actors {

bool collective_driver_actor::takes(const collective_call& call,
                                    const session_entry& session) const {
  return (!collectives::has_counts(call.kind) || driver_->takes_counts()) &&
         driver_->available(session.places->topology, call.kind, call.bytes);
}

/// As `takes`, but it remembers the answer.
bool collective_driver_actor::takes_cached(const collective_call& call,
                                           session_entry& session) const noexcept {
  if (session.taken == std::pair{call.kind, call.bytes})
    return true;
  if (!takes(call, session))
    return false;
  session.taken = {call.kind, call.bytes};
  return true;
}

void collective_driver_actor::on(start_request start) {
  if (takes_cached(start.op->call, *start.session))
    start.session->instance->start(start.op->call);
  else
    tell(scheduler_, call_declined{start.op});
}

/// Ranks that run in step come within a fraction of a microsecond, which is less than it costs to
/// leave the call and wait for it. So the driver spins briefly, as long as recent spins have seen
/// their calls finish.
bool collective_driver_actor::on(const run_request& run) noexcept {
  constexpr int looks_in_a_microsecond = 40;
  const collective_call& call = run.call.op->call;
  session_entry& session = *run.session;
  if (!takes_cached(call, session)) [[unlikely]]
    return false;
  const bool lingers = session.lingering.pays();
  const bool has_finished = session.instance->run(call, lingers ? looks_in_a_microsecond : 1);
  if (lingers)
    session.lingering.note_spin(has_finished);
  else if (!has_finished && !known_.progress.is_crowded())
    session.lingering.note_short_sleep();
  *run.call.has_finished = has_finished;
  return true;
}

void collective_driver_actor::on(ask_available question) {
  tell(scheduler_, availability{question.op, takes(question.op->call, *question.session)});
}

void collective_driver_actor::on(stop_call request) {
  if (request.session->instance->abandon(request.op->call))
    tell(scheduler_, call_ended{request.op});
  release(*request.op);
}

void collective_driver_actor::on(name_awaited request) {
  const collective_call& call = request.op->call;
  if (const auto rank = request.session->instance->awaited(call))
    tell(scheduler_, call_stalled{call.id(), *rank});
  release(*request.op);
}

void collective_driver_actor::on(give_up_on request) {
  collective_session& session = *request.session->instance;
  if (session.awaited(request.op->call) == request.rank) {
    if (std::string cause = session.difference(request.op->call, request.rank);
        !cause.empty() && !request.has_died)
      request.why = {errc::mismatch, std::move(cause), request.rank};
    if (session.abandon(request.op->call)) {
      tell(scheduler_, call_failed{request.op, std::move(request.why)});
      tell(scheduler_, call_ended{request.op});
    }
  }
  release(*request.op);
}

void collective_driver_actor::on(const take_step& step) {
  step_taken answer{step.group, step.session, {}, {}};
  try {
    if (step.which == session_step::offer) {
      auto entry = std::make_unique<session_entry>(session_entry{step.places});
      answer.session = entry.get();
      sessions_.emplace(answer.session, std::move(entry));
      answer.session->instance = driver_->open(step.places->topology);
      if (answer.session->instance == nullptr)
        throw std::runtime_error{"it has opened no session"};
      answer.offer = answer.session->instance->offer();
    } else if (step.which == session_step::connect) {
      step.session->instance->connect(step.offers);
    } else {
      step.session->instance->confirm();
    }
  } catch (const std::exception& failure) {
    answer.refusal = failure.what();
  }
  tell(setup_, std::move(answer));
}

void collective_driver_actor::on(close_session request) {
  sessions_.erase(request.session);
}

[[gnu::flatten]] void collective_poller::on(poll /*request*/) {
  if (!driver_->poll(finished_) && finished_.empty())
    return;
  known_.progress.note_work();
  known_.progress.note_demand();
  for (const collective_outcome& each : finished_) {
    collective_operation& op = *static_cast<const collective_call*>(each.request)->op;
    if (each.failure || each.is_declined) [[unlikely]]
      report_unfinished(op, each);
    else
      tell(scheduler_, call_ended{&op});
  }
  finished_.clear();
}

void collective_poller::report_unfinished(collective_operation& op,
                                          const collective_outcome& outcome) {
  if (!outcome.failure)
    return tell(scheduler_, call_declined{&op});
  const collective_extras* const more = op.details.get();
  const bool has_thrown = more != nullptr && !more->thrown.empty();
  tell(
      scheduler_,
      call_failed{&op, {*outcome.failure, has_thrown ? more->thrown : std::string{outcome.cause}}});
  tell(scheduler_, call_ended{&op});
}

void collective_poller::on(arm /*request*/) {
  if (const auto soon = driver_->arm())
    known_.progress.sleep_at_most(*soon);
}

void collective_poller::on(disarm /*request*/) {
  driver_->disarm();
}

} // namespace troupe::actors
