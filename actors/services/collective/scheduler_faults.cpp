// The collective scheduler's part in a call that stalls or fails.
#include <bit>

#include <fmt/format.h>

#include "actors/runtime/packet_free_list.hpp"
#include "actors/services/collective/driver_actors.hpp"
#include "actors/services/collective/schedule_actor.hpp"
#include "actors/services/collective/scheduler.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/small_track.hpp"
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

} // namespace

/// Nobody hears of its failure.
transfer& collective_scheduler::make_control(const partner& to, const call_id& id,
                                             const collective_header& word,
                                             std::string_view cause) const {
  return transport_.make_control(
      to, {id.stream, id.sequence}, bytes_of(word),
      detail::copy_of(std::as_bytes(std::span{cause.substr(0, protocols::max_cause_bytes)})));
}

template <class Message>
void collective_scheduler::tell_runner(const collective_operation& op, Message message) {
  message.session = op.call.group->driver.session;
  if (op.call.is == collective_call::place::driven) {
    retain(*message.op);
    tell(op.call.group->driver.actor, std::move(message));
  } else if (op.call.is == collective_call::place::scheduled) {
    retain(*message.op);
    tell(op.call.runner, std::move(message));
  }
}

/// Fails a new call if anything is known against it.
bool collective_scheduler::is_doomed(collective_operation& op) {
  const collective_call& call = op.call;
  const auto crash =
      op.failure() == nullptr ? failures_.crash_among(op.group->members) : std::nullopt;
  const auto revoked = revocation_of(op);
  const shared_failure retired =
      call.role == collective_call::part::ordered || call.role == collective_call::part::tagged
          ? retirement_of(op.group->context + 1)
          : nullptr;
  collectives::failure_tracker::objection found;
  if (call.role != collective_call::part::question)
    found = failures_.check({call.id(), call.sign, op.group->rank, nullptr},
                            op.failure() != nullptr || crash || revoked || retired != nullptr,
                            call.kind != collective_kind::load_driver);
  if (found.discards)
    tell(transport_.matcher, messages_of(call.id(), *found.discards));
  if (op.failure() != nullptr)
    condemn(op, fault{*op.failure()});
  else if (crash)
    condemn(op, std::make_shared<const fault>(*crash), false);
  else if (revoked)
    condemn(op, *revoked, false);
  else if (retired != nullptr || found.why != nullptr)
    condemn(op, retired != nullptr ? retired : found.why);
  else
    return false;
  return true;
}

collective_operation* collective_scheduler::find_unfinished(const call_id& id) {
  if (const auto found = undriven_.find(id); found != undriven_.end())
    return found->second;
  const auto group = driven_ != 0 ? teams_.find(id.stream) : teams_.end();
  protocols::queued* each = group != teams_.end() ? group->second.driven.front() : nullptr;
  while (each != nullptr && collective_of(*each).call.sequence < id.sequence)
    each = protocols::queue::after(*each);
  return each != nullptr && collective_of(*each).call.id() == id ? &collective_of(*each) : nullptr;
}

std::vector<collective_operation*> collective_scheduler::all_unfinished() {
  std::vector<collective_operation*> all{questions_.begin(), questions_.end()};
  for (const auto& each : undriven_)
    all.push_back(each.second);
  for (auto group = teams_.begin(); driven_ != 0 && group != teams_.end(); ++group)
    for (auto* each = group->second.driven.front(); each != nullptr;
         each = protocols::queue::after(*each))
      all.push_back(&collective_of(*each));
  // The order of a hash table differs from run to run.
  std::ranges::stable_sort(all, {}, [](const collective_operation* op) {
    return std::pair{op->call.stream, op->call.sequence};
  });
  return all;
}

bool collective_scheduler::has_started(const call_id& id) const {
  if (const auto group = teams_.find(id.stream); group != teams_.end())
    return id.sequence < group->second.next;
  if (const auto tagged = next_tagged_.find(id.stream); tagged != next_tagged_.end())
    return id.sequence < tagged->second;
  return std::ranges::count(dropped_, id.stream) != 0;
}

void collective_scheduler::on(control_arrived message) {
  const header_arrived word{
      message.from, {message.words.first, message.words.second}, message.body};
  const auto said = protocols::read_body<collective_header>(word.body);
  if (word.body.size() < sizeof said || said.what > collective_header::purpose::absent) [[unlikely]]
    return transport_.break_link(word.from->id, "a collective's header is malformed");
  if (!failures_.agrees(word.id, said)) [[unlikely]]
    said.what >= collective_header::purpose::roll_call ? hear_roll_call(word, said)
                                                       : react(word, said);
}

collectives::failure_tracker::own_call collective_scheduler::own_call_of(const call_id& id,
                                                                         peer speaker) {
  using progress = collectives::failure_tracker::own_call::progress;
  if (const collective_operation* const op = find_unfinished(id)) {
    const auto failed = failing_.find(op);
    return {progress::running, op->call.sign, op->group->rank, op->group->members.rank_of(speaker),
            failed != failing_.end() ? failed->second : nullptr};
  }
  if (has_started(id))
    return {progress::finished};
  is_plain_ = false;
  return {
      .is = progress::not_started, .failure = retirement_of(id.stream), .is_closing = is_closing_};
}

void collective_scheduler::react(const header_arrived& word, const collective_header& said) {
  const auto reaction = failures_.hear({word.id, said.sign, said.rank, failure_in(word.body)}, said,
                                       own_call_of(word.id, word.from->id));
  collective_operation* const op = find_unfinished(word.id);
  if (const auto& why = reaction.gives_up)
    tell_runner(*op, give_up_on{op, nullptr, *why->rank, *why});
  if (reaction.fails != nullptr)
    condemn(*op, reaction.fails);
  if (reaction.unnoticed != nullptr && !std::exchange(has_warned_, true))
    drivers::logger::error("rank {}: {} had finished here, but {}", failures_.recall(word.id)->rank,
                           collectives::describe(failures_.recall(word.id)->sign),
                           reaction.unnoticed->cause);
  if (reaction.fails_next && teams_.contains(word.id.stream))
    report_late(word.id, *reaction.unnoticed);
  // The track passes this on once it has given the message to the matcher.
  if (reaction.discards)
    tell(word.from->small, messages_of(word.id, said.sign));
  if (reaction.answer)
    transport_.start(make_control(word.from->id, word.id, *reaction.answer, reaction.cause));
}

/// Fails the stream's next call, in place of one that has finished.
void collective_scheduler::report_late(const call_id& id, const fault& why) {
  const auto late =
      std::make_shared<const fault>(fault{why.code, "in an earlier call, " + why.cause, why.rank});
  call_id next{id.stream, id.sequence + 1};
  while (has_started(next) && find_unfinished(next) == nullptr)
    ++next.sequence;
  if (collective_operation* const op = find_unfinished(next);
      op != nullptr && op->call.kind != collective_kind::load_driver)
    return condemn(*op, late);
  failures_.fail_next_call(id.stream, late);
  is_plain_ = false;
}

/// Whoever runs a call has found that it cannot go on.
void collective_scheduler::on(const call_failed& call) {
  const detail::group_state& group = *call.op->group;
  condemn(*call.op,
          std::make_shared<const fault>(failures_.true_cause(
              {call.why.code, call.why.cause, call.why.rank.value_or(group.rank)}, group.members)));
}

void collective_scheduler::on(cancel request) {
  // A cancel can cross the call's end.
  if (request.op->stage != operation::phase::finished)
    condemn(collective_of(*request.op), cancellation(request.why));
  release(*request.op);
}

void collective_scheduler::condemn(collective_operation& op, const fault& why, bool spreads) {
  condemn(
      op,
      std::make_shared<const fault>(fault{why.code, why.cause, why.rank.value_or(op.group->rank)}),
      spreads);
}

void collective_scheduler::condemn(collective_operation& op, const shared_failure& why,
                                   bool spreads) {
  using place = collective_call::place;
  collective_call& call = op.call;
  if (call.is == place::setting_up || !failing_.emplace(&op, why).second)
    return;
  if (call.role != collective_call::part::question) {
    failures_.note_failure({call.id(), call.sign, op.group->rank, why});
    if (spreads && !is_closing_)
      spread(op, why);
  }
  if (call.is == place::scheduled || call.is == place::driven)
    return tell_runner(op, stop_call{&op, nullptr});
  if (call.is == place::held)
    call.group->held.erase(op);
  end(op);
}

/// Tells other ranks of a call's failure.
void collective_scheduler::spread(const collective_operation& op, const shared_failure& why) {
  for (const int rank :
       collectives::failure_tracker::ranks_to_tell(op.group->rank, op.group->members.size))
    transport_.start(
        make_control({op.group, rank}, op.call.id(), word_of(op.call.sign, *why), why->cause));
}

/// The program may close as soon as the call has failed. Without this word, a partner would see
/// only that, and blame this rank.
void collective_scheduler::on(partner_forsaken partner) {
  const collective_operation* const op = find_unfinished(partner.id);
  const auto failed = failing_.find(op);
  if (failed == failing_.end() || is_closing_ || op->call.group->revoked)
    return;
  const fault& why = *failed->second;
  transport_.start(
      make_control({op->group, partner.rank}, partner.id, word_of(op->call.sign, why), why.cause));
}

/// All ranks learn of these reasons by themselves.
void collective_scheduler::condemn_all(
    absl::FunctionRef<std::optional<fault>(collective_operation&)> reason_for) {
  // The end of one may end others.
  const std::vector<collective_operation*> all = all_unfinished();
  for (collective_operation* const op : all)
    retain(*op);
  for (collective_operation* const op : all) {
    if (const auto why = op->stage != operation::phase::finished ? reason_for(*op) : std::nullopt)
      condemn(*op, *why, false);
    release(*op);
  }
}

void collective_scheduler::note_failure(collective_operation& op, const fault& why) {
  const bool is_own = why.rank == op.group->rank;
  const bool names_ranks = why.code == errc::mismatch || why.code == errc::peer_lost;
  note_fault(op,
             {why.code,
              is_own || names_ranks ? why.cause
                                    : fmt::format("it failed at rank {}: {}", *why.rank, why.cause),
              is_own || !op.group->members.has_rank(*why.rank) ? std::nullopt : why.rank});
  if (op.call.role != collective_call::part::question)
    tell(transport_.matcher, messages_of(op.call.id(), op.call.sign));
}

void collective_scheduler::on(const peer_down& peer) {
  failures_.lose(peer.id, *peer.why, known_.universe.contains(peer.id));
  is_plain_ = is_plain_ && failures_.is_clear();
  condemn_all([&](collective_operation& op) -> std::optional<fault> {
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

/// A call that stalls asks those that it awaits, ever more rarely.
void collective_scheduler::on(timeout /*watchdog*/) {
  constexpr std::uint32_t longest_pause = 64;
  has_watchdog_ = false;
  report_retired();
  end_roll_calls(1);
  for (collective_operation* const op : all_unfinished()) {
    collective_call& call = op->call;
    if (call.is != collective_call::place::scheduled && call.is != collective_call::place::driven)
      continue;
    keep_watch();
    if (++call.age > 1 && (std::has_single_bit(call.age) || call.age % longest_pause == 0))
      tell_runner(*op, name_awaited{op, nullptr});
  }
}

void collective_scheduler::on(call_stalled call) {
  const collective_operation* const op = find_unfinished(call.id);
  if (op == nullptr || !op->group->members.has_rank(call.rank))
    return;
  transport_.start(
      make_control({op->group, call.rank}, call.id,
                   {op->call.sign, collective_header::purpose::question, 0, op->group->rank})
          .report_to(this));
}

void collective_scheduler::on(transfer_done question) {
  const transfer_ptr sent{question.op};
  const fault* const why = sent->failure();
  if (why == nullptr || why->code != errc::peer_lost)
    return;
  if (collective_operation* const op =
          find_unfinished({sent->head.words.first, sent->head.words.second}))
    tell_runner(*op, give_up_on{op, nullptr, sent->rank, *why});
}
} // namespace troupe::actors
