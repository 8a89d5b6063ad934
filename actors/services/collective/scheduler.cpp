#include "actors/services/collective/scheduler.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/services/collective/driver_actors.hpp"
#include "actors/services/collective/schedule_actor.hpp"
#include "actors/services/collective/team_setup.hpp"
#include "collectives/float_modes.hpp"
#include "drivers/gpu/gpu_task.hpp"

namespace troupe::actors {
namespace {

using call_role = collective_call::role_kind;
using call_place = collective_call::place;

constexpr std::size_t most_idle = 32;

/// A waitall must not wait for the bootstrap, so a group's first few do without it. Later ones are
/// held, which bounds how far a rank can run ahead.
bool is_early_waitall(const collective_call& call) {
  return call.kind == collective_kind::waitall && call.sequence < 16 && call.sign.algorithm == 0 &&
         (call.role == call_role::tagged || !call.group->has_loaded);
}

bool needs_no_bootstrap(const collective_call& call) {
  return call.role == call_role::bootstrap ||
         (call.role != call_role::question && call.kind == collective_kind::waitall &&
          call.sign.algorithm == collectives::number_of(collectives::flat));
}

[[gnu::always_inline]] inline bool fits_driver(const collective_call& call,
                                               const team_state& group) noexcept {
  return call.bytes <= group.places->longest_for_driver;
}

/// Whether the call is offered to its group's driver, which may still decline.
bool suits_driver(const collective_call& call) {
  constexpr std::uint32_t largest_element = 4096;
  return call.sign.algorithm == 0 &&
         (collectives::is_regular(call.kind) ? call.sign.counts == 0
                                             : collectives::has_counts(call.kind)) &&
         call.sign.element <= largest_element && fits_driver(call, *call.group);
}

collective_plan plan_of(const collective_call& call, bool by_driver) {
  const collectives::default_float_modes for_the_costs;
  const collectives::task job = collectives::task_of(call.sign, call.group->places->everyone());
  const collectives::algorithm& how = algorithm_for(call.sign, job);
  return {by_driver, std::string{how.name},
          std::chrono::nanoseconds{static_cast<std::int64_t>(std::min(*how.cost(job), 1e18))}};
}

/// The node waits for the copy before it lets the call end.
void upload_result(collective_operation& op) try {
  op.edit_extras().on_gpu = std::move(op.details->output_task);
  op.extras().on_gpu->leave_users_stream();
  op.extras().on_gpu->upload(op.details->staged_output, op.where, 0);
} catch (const drivers::gpu_failure& failure) {
  note_fault(op, staging_failure(failure.what()));
}

} // namespace

collective_scheduler::collective_scheduler(caf::actor_config& config,
                                           const service_context& transport,
                                           collectives::forced_algorithms forced,
                                           drivers::collective_maker default_maker)
    : service_actor{config, transport},
      setup_{&home().spawn<team_setup>(transport, this, std::move(default_maker))}, forced_{
                                                                                        forced} {}

void collective_scheduler::on(start_operation request) {
  collective_operation& op = collective_of(*request.op);
  collective_call& call = op.call;
  team_state& group = teams_.of(*op.group);
  call.group = &group;
  if (!is_routine(group) || op.has_extras || call.role != call_role::ordered ||
      call.kind == collective_kind::waitall || !suits_driver(call)) [[unlikely]]
    return admit(op);
  // The other ranks are waiting, so the bookkeeping comes afterwards.
  call.set_sequence(group.next++);
  drive(op);
  failures_.note(op);
  ++unfinished_;
}

/// Whether the group's driver can have a call at once: no failure, revocation or load is pending.
bool collective_scheduler::is_routine(const team_state& group) const noexcept {
  return !admits_all_ && failures_.is_clear(group) && group.is_ready && !group.revoked &&
         group.driver.actor != nullptr;
}

/// Only short, untagged calls with plain operands come this way, so the other conditions of
/// `suits_driver` hold.
bool collective_scheduler::on(const run_call& request) noexcept {
  collective_operation& op = *request.op;
  collective_call& call = op.call;
  team_state* const group = call.group = teams_.recall(*op.group);
  if (group == nullptr || !is_routine(*group) || !has_watchdog_ || !fits_driver(call, *group))
      [[unlikely]]
    return false;
  // The number is only used up if the driver takes the call.
  call.set_sequence(group->next);
  if (!lane::pass_on(*group->driver.actor, run_request{request, group->driver.session}))
      [[unlikely]]
    return false;
  ++group->next;
  failures_.note(op);
  known_.progress.note_quick_post();
  if (*request.has_finished)
    return true;
  op.owner = this;
  note_driven(op);
  ++unfinished_;
  return true;
}

/// The slow way in, which takes any call.
void collective_scheduler::admit(collective_operation& op) {
  collective_call& call = op.call;
  team_state& group = *call.group;
  ++unfinished_;
  if (op.details != nullptr && op.details->pack_input && op.failure() == nullptr)
    op.details->pack_input();
  call.is = call_place::nowhere;
  call.age = 0;
  if (call.role != call_role::bootstrap && call.sign.algorithm == 0)
    call.sign.algorithm = forced_[static_cast<std::size_t>(call.kind)];
  if (call.role != call_role::question)
    assign_sequence(call);
  teams_.add_undriven(op);
  begin_setup_once(group, op.group);
  if (!failures_.fail_at_once(op))
    route_call(op);
}

void collective_scheduler::begin_setup_once(
    team_state& group, const std::shared_ptr<const detail::group_state>& members) {
  if (!std::exchange(group.has_begun_setup, true))
    tell(setup_, set_up_team{&group, members, nullptr});
}

void collective_scheduler::assign_sequence(collective_call& call) {
  teams_.number(call);
  if (is_early_waitall(call))
    call.sign.algorithm = collectives::number_of(collectives::flat);
  call.group->has_loaded |= call.kind == collective_kind::load_driver;
  call.fingerprint = protocols::fingerprint_of(call.id(), call.sign);
  failures_.note(*call.op);
}

void collective_scheduler::route_call(collective_operation& op) {
  collective_call& call = op.call;
  team_state& group = *call.group;
  call.is = call_place::nowhere;
  if (needs_no_bootstrap(call))
    return run_by_schedule(op);
  if (group.broken)
    return failures_.fail_call(op, *group.broken);
  if (call.role == call_role::tagged ? group.places == nullptr : !group.is_ready) {
    call.is = call_place::held;
    return group.held.push_back(op);
  }
  if (call.role == call_role::question)
    return ask(op);
  if (call.kind == collective_kind::load_driver) {
    call.is = call_place::draining;
    group.is_ready = false;
    group.load = &op;
    return load_if_drained(group);
  }
  if (group.driver.actor == nullptr || call.role == call_role::tagged || !suits_driver(call))
    return run_by_schedule(op);
  teams_.remove_undriven(op);
  drive(op);
}

void collective_scheduler::drive(collective_operation& op) {
  const driver_session& driver = op.call.group->driver;
  tell(driver.actor, start_request{&op, driver.session});
  note_driven(op);
  keep_watch();
}

void collective_scheduler::note_driven(collective_operation& op) noexcept {
  op.call.is = call_place::driven;
  teams_.add_driven(op);
  op.call.source = op.call.group->driver.source;
  ++op.call.source->demand;
  op.call.age = 0;
}

void collective_scheduler::take_from_driver(collective_operation& op) noexcept {
  teams_.remove_driven(op);
  --std::exchange(op.call.source, nullptr)->demand;
}

void collective_scheduler::on(call_declined call) {
  collective_operation& op = *call.op;
  if (failures_.is_failing(op))
    return on(call_ended{&op});
  take_from_driver(op);
  teams_.add_undriven(op);
  run_by_schedule(op);
  load_if_drained(*op.call.group);
}

/// Prefers an idle actor that has run the same kind of call, since it has kept the schedule.
void collective_scheduler::run_by_schedule(collective_operation& op) {
  collective_call& call = op.call;
  auto idle = std::ranges::find_if(idle_schedules_, [&](const idle_schedule& each) {
    return each.context == op.group->context && each.sign == call.sign;
  });
  if (idle == idle_schedules_.end() && idle_schedules_.size() >= most_idle)
    idle = idle_schedules_.begin();
  if (idle != idle_schedules_.end()) {
    call.runner = idle->actor;
    idle_schedules_.erase(idle);
  } else {
    call.runner = &home().spawn<schedule_actor>(transport_, this);
  }
  call.is = call_place::scheduled;
  tell(call.runner,
       start_schedule{&op, needs_no_bootstrap(call) ? nullptr : call.group->places.get()});
  keep_watch();
}

void collective_scheduler::keep_watch() {
  if (!has_watchdog_) [[unlikely]]
    start_watchdog();
}

void collective_scheduler::start_watchdog() {
  has_watchdog_ = true;
  known_.progress.clocks().set(timers::clock::now() + std::chrono::milliseconds{50}, this);
}

void collective_scheduler::ask(collective_operation& op) {
  const driver_session& driver = op.call.group->driver;
  op.call.is = call_place::setting_up;
  if (driver.actor != nullptr && suits_driver(op.call))
    tell(driver.actor, ask_available{&op, driver.session});
  else
    on(availability{&op, false});
}

void collective_scheduler::on(availability answer) {
  collective_operation& op = *answer.op;
  op.details->answer(plan_of(op.call, answer.available), op.call.group->driver.name);
  end(op);
}

/// A load starts as a barrier, so that every rank is sure to come to the bootstrap.
void collective_scheduler::load_if_drained(team_state& group) {
  if (group.load != nullptr && group.load->call.is == call_place::draining && group.driven.empty())
    run_by_schedule(*group.load);
}

void collective_scheduler::on(team_set_up bootstrap) {
  team_state& group = *bootstrap.group;
  if (!bootstrap.why) {
    tell(setup_, release_session{std::exchange(group.driver, std::move(bootstrap.driver))});
    if (group.places == nullptr)
      group.places = std::move(bootstrap.places);
  }
  if (collective_operation* const load = group.load) {
    if (bootstrap.why)
      note_fault(*load, std::move(*bootstrap.why));
    return end(*load);
  }
  group.broken = std::move(bootstrap.why);
  release_held(group);
}

void collective_scheduler::release_held(team_state& group) {
  group.is_ready = !group.broken;
  for (protocols::queue held = std::exchange(group.held, {}); !held.empty();) {
    collective_operation& op = collective_of(*held.front());
    held.erase(op);
    route_call(op);
  }
}

void collective_scheduler::on(call_ended call) {
  collective_operation& op = *call.op;
  team_state& group = *op.call.group;
  if (op.call.is == call_place::driven) [[likely]] {
    take_from_driver(op);
    if (!op.has_extras && group.is_ready && !failures_.is_any_failing() && !is_closing_ &&
        !known_.settings.collective_trace) [[likely]] {
      --unfinished_;
      return finish(known_, op);
    }
  }
  end_slowly(op);
}

void collective_scheduler::end_slowly(collective_operation& op) {
  collective_call& call = op.call;
  team_state& group = *call.group;
  if (call.is == call_place::scheduled)
    idle_schedules_.push_back({call.runner, op.group->context, call.sign});
  if (idle_schedules_.size() > most_idle) {
    home().dismiss(*idle_schedules_.front().actor);
    idle_schedules_.erase(idle_schedules_.begin());
    known_.progress.poll_before_leaving();
  }
  if (&op == group.load && !failures_.is_failing(op)) {
    call.is = call_place::setting_up;
    return tell(setup_, set_up_team{&group, op.group, op.details->maker});
  }
  if (known_.settings.collective_trace && op.group->rank == 0 && call.role != call_role::bootstrap)
    trace(op);
  end(op);
  load_if_drained(group);
}

void collective_scheduler::end(collective_operation& op) {
  team_state& group = *op.call.group;
  if (op.call.is != call_place::driven)
    teams_.remove_undriven(op);
  failures_.conclude(op);
  const collective_extras* const more = op.details.get();
  if (more != nullptr && op.failure() == nullptr) {
    if (!more->packed_output.empty())
      op.where.scatter(0, more->packed_output);
    if (!more->staged_output.empty())
      upload_result(op);
    if (more->conclude)
      more->conclude(op);
  } else if (more != nullptr) {
    op.details->output_task = nullptr;
  }
  if (op.failure() != nullptr && op.call.role == call_role::ordered)
    group.failed.add(op.call.sequence, op.call.sequence + 1);
  const bool was_load = &op == group.load;
  finish(known_, op);
  if (--unfinished_ == 0 && std::exchange(is_draining_, false))
    transport_.report_drained();
  if (was_load) {
    group.load = nullptr;
    release_held(group);
  }
}

void collective_scheduler::trace(const collective_operation& op) {
  constexpr std::size_t most_lines = 1000;
  const collective_call& call = op.call;
  std::string how = "flat";
  if (call.is == call_place::driven) {
    how = "the driver " + call.group->driver.name;
  } else if (!needs_no_bootstrap(call)) {
    const collective_plan plan = plan_of(call, false);
    how = fmt::format("{}, {} to take {:.3g} us", plan.algorithm,
                      call.sign.algorithm == collectives::number_of(plan.algorithm)
                          ? "forced, and expected"
                          : "expected",
                      std::chrono::duration<double, std::micro>{plan.cost}.count());
  }
  const std::string line = fmt::format("{} among {} ranks: {}", collectives::describe(call.sign),
                                       op.group->members.size, how);
  if (traced_.size() < most_lines && traced_.insert(line).second)
    drivers::logger::error("{}", line);
}

/// The group makes no more calls. It still comes to its bootstrap, which others' calls may wait
/// for.
void collective_scheduler::on(const retire_group& request) {
  team_state& group = teams_.of(*request.group);
  if (!group.retired_by) {
    group.retired_by = request.group->rank;
    group.failed.add(group.next, protocols::gaps::endless);
  }

  // This rank's unfinished calls will never succeed, so only the calls before them are spared.
  std::uint64_t spared = group.next;
  for (const collective_operation* const op : teams_.all_unfinished())
    if (op->call.group == &group && op->call.role == call_role::ordered)
      spared = std::min(spared, op->call.sequence);
  const group_revoked own{request.group->context, {known_.self, spared, 1}, true};
  request.shrinker.send(calls_spared{request.group, own.terms});
  failures_.on(own);
  begin_setup_once(group, request.group);
  retiring_.push_back(request);
  report_retired();
}

void collective_scheduler::report_retired() {
  std::erase_if(retiring_, [&](const retire_group& request) {
    const team_state& group = *teams_.find(untagged_stream_of(request.group->context));
    const auto is_its = [&](const collective_operation* op) {
      return op->call.group == &group && op->call.role == call_role::ordered;
    };
    if (std::ranges::any_of(teams_.all_unfinished(), is_its))
      return false;
    request.shrinker.send(group_retired{request.group->context, group.failed});
    return true;
  });
  if (!retiring_.empty())
    keep_watch();
}

void collective_scheduler::on(control_arrived message) {
  using protocols::collective_header;
  const protocols::call_id id{message.words.first, message.words.second};
  const auto said = protocols::read_body<collective_header>(message.body);
  if (message.body.size() < sizeof said || said.what > collective_header::purpose::absent)
      [[unlikely]]
    transport_.break_link(message.from->id, "a collective's header is malformed");
  else if (said.is_of_a_roll_call()) [[unlikely]]
    roll_calls_.hear(message.from->id, id, said);
  else
    failures_.hear(*message.from, id, message.body);
}

void collective_scheduler::on(const head_arrived& message) {
  on(control_arrived{
      message.from, {message.head.name, message.head.count}, bytes_of(message.head.body.bytes)});
}

void collective_scheduler::on(timeout /*watchdog*/) {
  has_watchdog_ = false;
  report_retired();
  roll_calls_.advance(1);
  if (failures_.question_stalled() || !roll_calls_.empty())
    keep_watch();
}

void collective_scheduler::on(const report_waits& request) {
  roll_calls_.start(request.report);
  if (!roll_calls_.empty())
    keep_watch();
}

void collective_scheduler::on(node_closing /*news*/) {
  is_closing_ = true;
  roll_calls_.stop_waiting();
  roll_calls_.advance(0);
  retiring_.clear();
  failures_.close();
}

void collective_scheduler::on(drain /*request*/) {
  is_draining_ = unfinished_ != 0;
  if (!is_draining_)
    transport_.report_drained();
}

} // namespace troupe::actors
