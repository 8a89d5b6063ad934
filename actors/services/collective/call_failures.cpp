#include "actors/services/collective/call_failures.hpp"

#include <bit>

#include <fmt/format.h>

#include "actors/services/collective/driver_actors.hpp"
#include "actors/services/collective/schedule_actor.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/small_track.hpp"
#include "collectives/signature.hpp"
#include "drivers/control/frame.hpp"

namespace troupe::actors {
namespace {

using collectives::word_of;
using protocols::collective_header;

collectives::shared_failure failure_in(std::span<const std::byte> body) {
  const auto word = protocols::read_body<collective_header>(body);
  if (word.what != collective_header::purpose::failure)
    return nullptr;
  const auto cause =
      body.subspan(sizeof word, std::min(body.size() - sizeof word, protocols::max_cause_bytes));
  return std::make_shared<const fault>(fault{
      protocols::errc_from(word.code),
      drivers::printable({reinterpret_cast<const char*>(cause.data()), cause.size()}), word.rank});
}

discard messages_of(const protocols::call_id& id, const protocols::signature& sign) {
  return {protocols::context_of(protocols::fingerprint_of(id, sign))};
}

std::optional<fault> revocation_of(const collective_operation& op) {
  const team_state& group = *op.call.group;
  if (!group.revoked)
    return std::nullopt;
  // The calls that are spared may wait for the group's first bootstrap.
  const bool is_spared = op.call.role == collective_call::role_kind::bootstrap
                             ? group.revoked->spared != 0 && group.places == nullptr
                             : op.call.role == collective_call::role_kind::ordered &&
                                   op.call.sequence < group.revoked->spared;
  return is_spared ? std::nullopt : std::optional{fault_of(*group.revoked, *op.group)};
}

} // namespace

call_failures::call_failures(const service_context& transport, actors::address<transfer_done> owner,
                             team_table& teams, std::function<void(collective_operation&)> end)
    : actor_part{transport.known},
      transport_{transport}, owner_{owner}, teams_{teams}, end_{std::move(end)} {
  teams.on_dropped = [this](std::uint64_t stream) { tracker_.forget(stream); };
}

template <class Message>
void call_failures::tell_runner(const collective_operation& op, Message message) {
  message.session = op.call.group->driver.session;
  if (op.call.is == collective_call::place::driven) {
    retain(*message.op);
    tell(op.call.group->driver.actor, std::move(message));
  } else if (op.call.is == collective_call::place::scheduled) {
    retain(*message.op);
    tell(op.call.runner, std::move(message));
  }
}

bool call_failures::fail_at_once(collective_operation& op) {
  const collective_call& call = op.call;
  if (is_closing_ && op.has(follow_up::release))
    needed_bootstraps_.insert(bootstrap_stream_of(*op.group));
  if (call.role == collective_call::role_kind::bootstrap && is_closed_to(call.stream))
    note_fault(op, node_closed());
  const auto crash =
      op.failure() == nullptr ? tracker_.crash_among(op.group->members) : std::nullopt;
  if (op.failure() == nullptr && !crash)
    call.group->crashes_outside = tracker_.crashes();
  const auto revoked = revocation_of(op);
  const bool has_turn = call.role == collective_call::role_kind::ordered ||
                        call.role == collective_call::role_kind::tagged;
  const shared_failure retired = has_turn && call.group->retired_by
                                     ? retirement_of(untagged_stream_of(op.group->context))
                                     : nullptr;
  collectives::failure_tracker::objection found;
  if (call.role != collective_call::role_kind::question)
    found = tracker_.check({call.id(), call.sign, op.group->rank, nullptr},
                           op.failure() != nullptr || crash || revoked || retired != nullptr,
                           call.kind != collective_kind::load_driver);
  is_clear_ = tracker_.is_clear();
  if (found.discards)
    tell(transport_.matcher, messages_of(call.id(), *found.discards));
  if (op.failure() != nullptr)
    fail_call(op, fault{*op.failure()});
  else if (crash)
    fail_call(op, std::make_shared<const fault>(*crash), false);
  else if (revoked)
    fail_call(op, *revoked, false);
  else if (retired != nullptr || found.why != nullptr)
    fail_call(op, retired != nullptr ? retired : found.why);
  else
    return false;
  return true;
}

call_failures::shared_failure call_failures::retirement_of(std::uint64_t stream) const {
  const team_state* const group = teams_.find(stream);
  if (group == nullptr || !group->retired_by)
    return nullptr;
  const int rank = *group->retired_by;
  return std::make_shared<const fault>(
      fault{errc::peer_lost, fmt::format("rank {} has called shrink on this group", rank), rank});
}

collectives::failure_tracker::own_call call_failures::own_call_of(const call_id& id, peer speaker) {
  using progress = collectives::failure_tracker::own_call::progress;
  if (const collective_operation* const op = teams_.find_unfinished(id)) {
    const auto failed = failing_.find(op);
    return {progress::running, op->call.sign, op->group->rank, op->group->members.rank_of(speaker),
            failed != failing_.end() ? failed->second : nullptr};
  }
  if (teams_.has_started(id))
    return {progress::finished};
  is_clear_ = false;
  return {.is = progress::not_started,
          .failure = retirement_of(id.stream),
          .is_closing = is_closed_to(id.stream)};
}

void call_failures::react(const route& from, const call_id& id, std::span<const std::byte> body) {
  const auto said = protocols::read_body<collective_header>(body);
  const auto reaction =
      tracker_.hear({id, said.sign, said.rank, failure_in(body)}, said, own_call_of(id, from.id));
  collective_operation* const op = teams_.find_unfinished(id);
  if (const auto& why = reaction.gives_up)
    tell_runner(*op, give_up_on{op, nullptr, *why->rank, *why});
  if (reaction.fails != nullptr)
    fail_call(*op, reaction.fails);
  if (reaction.unnoticed != nullptr && !std::exchange(has_warned_, true))
    drivers::logger::error("rank {}: {} had finished here, but {}", tracker_.recall(id)->rank,
                           collectives::describe(tracker_.recall(id)->sign),
                           reaction.unnoticed->cause);
  if (reaction.fails_next && teams_.find(id.stream) != nullptr)
    report_late(id, *reaction.unnoticed);
  // The track passes this on once it has given the message to the matcher.
  if (reaction.discards)
    tell(from.small, messages_of(id, said.sign));
  if (reaction.answer)
    transport_.start(make_header(transport_, from.id, id, *reaction.answer, reaction.cause));
}

/// Fails the stream's next call, since the call that `why` is about has finished here.
void call_failures::report_late(const call_id& id, const fault& why) {
  const auto late =
      std::make_shared<const fault>(fault{why.code, "in an earlier call, " + why.cause, why.rank});
  call_id next{id.stream, id.sequence + 1};
  while (teams_.has_started(next) && teams_.find_unfinished(next) == nullptr)
    ++next.sequence;
  if (collective_operation* const op = teams_.find_unfinished(next);
      op != nullptr && op->call.kind != collective_kind::load_driver)
    return fail_call(*op, late);
  tracker_.fail_next_call(id.stream, late);
  is_clear_ = false;
}

/// The driver or the schedule actor has found that the call cannot go on.
void call_failures::on(const call_failed& call) {
  const detail::group_state& group = *call.op->group;
  fail_call(*call.op, std::make_shared<const fault>(tracker_.true_cause(
                          {call.why.code, call.why.cause, call.why.rank.value_or(group.rank)},
                          group.members)));
}

void call_failures::on(cancel request) {
  // A cancel can cross the call's end.
  if (request.op->stage != operation::phase::finished)
    fail_call(collective_of(*request.op), cancellation(request.why));
  release(*request.op);
}

void call_failures::fail_call(collective_operation& op, const fault& why, bool spreads) {
  fail_call(
      op,
      std::make_shared<const fault>(fault{why.code, why.cause, why.rank.value_or(op.group->rank)}),
      spreads);
}

void call_failures::fail_call(collective_operation& op, const shared_failure& why, bool spreads) {
  using place = collective_call::place;
  collective_call& call = op.call;
  if (call.is == place::setting_up || !failing_.emplace(&op, why).second)
    return;
  if (call.role != collective_call::role_kind::question) {
    tracker_.note_failure({call.id(), call.sign, op.group->rank, why});
    if (spreads && !is_closing_)
      spread(op, why);
  }
  if (call.is == place::scheduled || call.is == place::driven)
    return tell_runner(op, stop_call{&op, nullptr});
  if (call.is == place::held)
    call.group->held.erase(op);
  end_(op);
}

/// Tells other ranks of a call's failure.
void call_failures::spread(const collective_operation& op, const shared_failure& why) {
  for (const int rank :
       collectives::failure_tracker::ranks_to_tell(op.group->rank, op.group->members.size))
    send_failure(op, rank, *why);
}

void call_failures::send_failure(const collective_operation& op, int rank, const fault& why) {
  transport_.start(make_header(transport_, {op.group, rank}, op.call.id(),
                               word_of(op.call.sign, why), why.cause));
}

/// The program may close as soon as the call has failed. Without this message, a partner would see
/// only the close, and blame this rank.
void call_failures::on(partner_stranded partner) {
  const collective_operation* const op = teams_.find_unfinished(partner.id);
  const auto failed = failing_.find(op);
  if (failed == failing_.end() || is_closing_ || op->call.group->revoked)
    return;
  send_failure(*op, partner.rank, *failed->second);
}

/// Tells no other rank, since each learns of a loss, a revocation or a close by itself.
void call_failures::fail_calls(
    absl::FunctionRef<std::optional<fault>(collective_operation&)> reason_for) {
  // Ending a call may end other calls, so all are retained first.
  const std::vector<collective_operation*> all = teams_.all_unfinished();
  for (collective_operation* const op : all)
    retain(*op);
  for (collective_operation* const op : all) {
    if (const auto why = op->stage != operation::phase::finished ? reason_for(*op) : std::nullopt)
      fail_call(*op, *why, false);
    release(*op);
  }
}

void call_failures::conclude(collective_operation& op) {
  const auto failure = failing_.empty() ? decltype(failing_)::node_type{} : failing_.extract(&op);
  if (!failure)
    return;
  const fault& why = *failure.mapped();
  const bool is_own = why.rank == op.group->rank;
  const bool names_ranks = why.code == errc::mismatch || why.code == errc::peer_lost;
  note_fault(op,
             {why.code,
              is_own || names_ranks ? why.cause
                                    : fmt::format("it failed at rank {}: {}", *why.rank, why.cause),
              is_own || !op.group->members.has_rank(*why.rank) ? std::nullopt : why.rank});
  if (op.call.role != collective_call::role_kind::question)
    tell(transport_.matcher, messages_of(op.call.id(), op.call.sign));
}

void call_failures::on(const peer_down& peer) {
  tracker_.lose(peer.id, *peer.why, known_.universe.contains(peer.id));
  fail_calls([&](collective_operation& op) -> std::optional<fault> {
    if (!op.group->members.contains(peer.id))
      return std::nullopt;
    fault why = fault_of(*peer.why, op.group->members.rank_of(peer.id));
    if (peer.why->how == protocols::loss::kind::crashed)
      return why;
    if (op.call.is == collective_call::place::driven)
      tell_runner(op, give_up_on{&op, nullptr, *why.rank, why,
                                 peer.why->how == protocols::loss::kind::vanished});
    return std::nullopt;
  });
}

/// A stalled call sends a question to the ranks that it awaits, at growing intervals.
bool call_failures::question_stalled() {
  constexpr std::uint32_t longest_pause = 64;
  bool is_any_running = false;
  for (collective_operation* const op : teams_.all_unfinished()) {
    collective_call& call = op->call;
    if (call.is != collective_call::place::scheduled && call.is != collective_call::place::driven)
      continue;
    is_any_running = true;
    if (++call.age > 1 && (std::has_single_bit(call.age) || call.age % longest_pause == 0))
      tell_runner(*op, name_awaited{op, nullptr});
  }
  return is_any_running;
}

void call_failures::on(call_stalled call) {
  const collective_operation* const op = teams_.find_unfinished(call.id);
  if (op == nullptr || !op->group->members.has_rank(call.rank))
    return;
  transport_.start(
      make_header(transport_, {op->group, call.rank}, call.id,
                  {op->call.sign, collective_header::purpose::question, 0, op->group->rank})
          .report_to(owner_));
}

void call_failures::on(transfer_done question) {
  const transfer_ptr sent{question.op};
  const fault* const why = sent->failure();
  if (why == nullptr || why->code != errc::peer_lost)
    return;
  if (collective_operation* const op =
          teams_.find_unfinished({sent->head.words.first, sent->head.words.second}))
    tell_runner(*op, give_up_on{op, nullptr, sent->rank, *why});
}

void call_failures::on(const group_revoked& group) {
  const team_state& its = teams_.revoke(group);
  fail_calls([&](const collective_operation& op) {
    return op.call.group == &its ? revocation_of(op) : std::nullopt;
  });
}

/// Other ranks count on a detached call, as on a detached send.
void call_failures::close() {
  is_closing_ = true;
  for (const collective_operation* const op : teams_.all_unfinished())
    if (op->has(follow_up::release))
      needed_bootstraps_.insert(bootstrap_stream_of(*op->group));
  fail_calls([&](const collective_operation& op) {
    const bool goes_on = op.has(follow_up::release) || !is_closed_to(op.call.stream);
    return goes_on ? std::nullopt : std::optional{node_closed()};
  });
}

} // namespace troupe::actors
