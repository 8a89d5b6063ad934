// The conductor's part in a call that stalls or fails.
//
// Messages of calls that disagree never match. The ranks find out from the word that leads each
// message, or from the question of one that has stalled.

#include <bit>

#include <fmt/format.h>

#include "actors/runtime/packet_stock.hpp"
#include "actors/services/collective/conductor.hpp"
#include "actors/services/collective/driver_actors.hpp"
#include "actors/services/collective/schedule_actor.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/small_track.hpp"
#include "drivers/control/frame.hpp"

namespace troupe::actors {
namespace {

using collectives::call_failure;
using collectives::ledger;
using protocols::call_word;

call_word word_of(const protocols::signature& sign, const call_failure& why) {
  return {sign, call_word::purpose::failure, static_cast<std::uint16_t>(why.code), why.rank};
}

collectives::shared_failure failure_in(std::span<const std::byte> body) {
  const auto word = protocols::read_body<call_word>(body);
  if (word.what != call_word::purpose::failure)
    return nullptr;
  const auto cause = body.subspan(sizeof word);
  return std::make_shared<const call_failure>(call_failure{
      protocols::errc_from(word.code), word.rank,
      drivers::printable({reinterpret_cast<const char*>(cause.data()), cause.size()})});
}

discard messages_of(const protocols::call_id& id, const protocols::signature& sign) {
  return {protocols::context_of(protocols::fingerprint_of(id, sign))};
}

} // namespace

/// Nobody hears of its failure.
transfer& conductor::make_word(const partner& to, const call_id& id, const call_word& word,
                               std::string_view cause) const {
  return transport_.make_control(
      to, {id.stream, id.sequence}, bytes_of(word),
      detail::copy_of(std::as_bytes(std::span{cause.substr(0, protocols::max_cause_bytes)})));
}

template <class Message>
void conductor::tell_runner(const collective_operation& op, Message message) {
  message.session = op.call.group->seat.session;
  if (op.call.is == collective_call::place::driven) {
    retain(*message.op);
    tell(op.call.group->seat.actor, std::move(message));
  } else if (op.call.is == collective_call::place::scheduled) {
    retain(*message.op);
    tell(op.call.runner, std::move(message));
  }
}

/// Fails a new call if anything is known against it.
bool conductor::is_doomed(collective_operation& op) {
  const collective_call& call = op.call;
  const bool is_question = call.role == collective_call::part::question;
  const auto early =
      !is_question && ledger_.expects_any() ? ledger_.take_expected(call.id()) : std::nullopt;
  if (early && (op.failure() != nullptr || !early->sign.agrees_with(call.sign)))
    tell(transport_.matching, messages_of(call.id(), early->sign));
  if (op.failure() != nullptr) {
    condemn(op, fault{*op.failure()});
    return true;
  }
  for (const auto& [id, why] : crashed_) {
    if (op.group->members.contains(id)) {
      condemn(op, fault_of(*why, op.group->members.rank_of(id)), false);
      return true;
    }
  }
  if (const auto why = revocation_of(op)) {
    condemn(op, *why, false);
    return true;
  }
  if (is_question)
    return false;
  shared_failure why =
      call.role != collective_call::part::meeting ? retirement_of(op.group->context + 1) : nullptr;
  if (early && why == nullptr)
    why = early->failure != nullptr
              ? early->failure
              : collectives::disagreement({call.id(), call.sign, op.group->rank, nullptr}, *early);
  if (why == nullptr && !for_next_call_.empty() && call.kind != collective_kind::load_driver)
    if (auto late = for_next_call_.extract(call.stream))
      why = std::move(late.mapped());
  if (why != nullptr)
    condemn(op, why);
  return why != nullptr;
}

collective_operation* conductor::find_unfinished(const call_id& id) {
  if (const auto found = undriven_.find(id); found != undriven_.end())
    return found->second;
  const auto group = driven_ != 0 ? assemblies_.find(id.stream) : assemblies_.end();
  protocols::queued* each = group != assemblies_.end() ? group->second.driven.front() : nullptr;
  while (each != nullptr && collective_of(*each).call.sequence < id.sequence)
    each = protocols::queue::after(*each);
  return each != nullptr && collective_of(*each).call.id() == id ? &collective_of(*each) : nullptr;
}

std::vector<collective_operation*> conductor::all_unfinished() {
  std::vector<collective_operation*> all{questions_.begin(), questions_.end()};
  for (const auto& each : undriven_)
    all.push_back(each.second);
  for (auto group = assemblies_.begin(); driven_ != 0 && group != assemblies_.end(); ++group)
    for (auto* each = group->second.driven.front(); each != nullptr;
         each = protocols::queue::after(*each))
      all.push_back(&collective_of(*each));
  // The order of a hash table differs from run to run.
  std::ranges::stable_sort(all, {}, [](const collective_operation* op) {
    return std::pair{op->call.stream, op->call.sequence};
  });
  return all;
}

bool conductor::has_started(const call_id& id) const {
  if (const auto group = assemblies_.find(id.stream); group != assemblies_.end())
    return id.sequence < group->second.next;
  if (const auto tagged = next_tagged_.find(id.stream); tagged != next_tagged_.end())
    return id.sequence < tagged->second;
  return std::ranges::count(dropped_, id.stream) != 0;
}

void conductor::on(control_arrived message) {
  const word_arrived word{message.from, {message.words.first, message.words.second}, message.body};
  const auto said = protocols::read_body<call_word>(word.body);
  if (word.body.size() < sizeof said || said.what > call_word::purpose::absent) [[unlikely]]
    return transport_.break_link(word.from->id, "a collective's header is malformed");
  if (said.what == call_word::purpose::data && ledger_.is_latest(word.id, said.sign)) [[likely]]
    return;
  if (said.what >= call_word::purpose::roll_call)
    return hear_roll_call(word, said);
  const ledger::record heard{word.id, said.sign, said.rank, failure_in(word.body)};
  shared_failure why;
  if (collective_operation* const op = find_unfinished(word.id)) {
    why = hear_of_unfinished(*op, said, heard, word.from->id);
  } else if (has_started(word.id)) {
    why = hear_of_finished(word, heard);
  } else if (is_closing_ && said.what == call_word::purpose::question) {
    // The close may be waiting for a receive that the asker posts only after this call.
    const call_word never{said.sign, call_word::purpose::forgotten,
                          static_cast<std::uint16_t>(errc::closed)};
    transport_.start(make_word(word.from->id, word.id, never));
  } else {
    is_plain_ = false;
    why = retirement_of(word.id.stream);
    if (why == nullptr)
      why = ledger_.expect(heard).failure;
  }
  if (why == nullptr || said.what > call_word::purpose::question)
    return;
  if (said.what == call_word::purpose::data)
    tell(word.from->small, messages_of(word.id, said.sign));
  if (said.what == call_word::purpose::question || why->code == errc::mismatch)
    answer(*word.from, word.id, said.sign, why);
}

/// Returns why the call fails, if it does.
conductor::shared_failure conductor::hear_of_unfinished(collective_operation& op,
                                                        const call_word& word,
                                                        const ledger::record& heard,
                                                        protocols::peer_id from) {
  if (const auto known = failing_.empty() ? failing_.end() : failing_.find(&op);
      known != failing_.end())
    return known->second;
  if (word.what == call_word::purpose::forgotten) {
    const int rank = op.group->members.rank_of(from);
    fault why = word.code == static_cast<std::uint16_t>(errc::closed)
                    ? fault{errc::peer_lost, fmt::format("rank {} has closed its node", rank), rank}
                    : fault{errc::mismatch,
                            fmt::format("rank {} has long finished another call in its place, "
                                        "or failed in this one",
                                        rank),
                            rank};
    tell_runner(op, give_up_on{&op, nullptr, rank, std::move(why)});
  }
  shared_failure why =
      heard.failure != nullptr
          ? heard.failure
          : collectives::disagreement({heard.id, op.call.sign, op.group->rank, nullptr}, heard);
  if (why != nullptr)
    condemn(op, why);
  return why;
}

conductor::shared_failure conductor::hear_of_finished(const word_arrived& word,
                                                      const ledger::record& heard) {
  const auto said = protocols::read_body<call_word>(word.body);
  const ledger::record* const mine = ledger_.recall(word.id);
  if (mine == nullptr) {
    if (said.what == call_word::purpose::data)
      tell(word.from->small, messages_of(word.id, said.sign));
    else if (said.what == call_word::purpose::question)
      answer(*word.from, word.id, said.sign, nullptr);
    return nullptr;
  }
  if (mine->failure != nullptr)
    return mine->failure;
  shared_failure why =
      heard.failure != nullptr ? heard.failure : collectives::disagreement(*mine, heard);
  if (why == nullptr || why->code != errc::mismatch)
    return nullptr;
  // A sender of data may have finished too, and then no request has failed anywhere.
  if (said.what == call_word::purpose::data && assemblies_.contains(word.id.stream))
    report_late(word.id, *why);
  if (!std::exchange(has_warned_, true))
    drivers::logger::error("rank {}: {} had finished here, but {}", mine->rank,
                           collectives::describe(mine->sign), why->cause);
  ledger_.note(word.id, protocols::signature{mine->sign}, mine->rank).failure = why;
  return why;
}

/// Fails the stream's next call, in place of one that has finished.
void conductor::report_late(const call_id& id, const call_failure& why) {
  const auto late = std::make_shared<const call_failure>(
      call_failure{why.code, why.rank, "in an earlier call, " + why.cause});
  call_id next{id.stream, id.sequence + 1};
  while (has_started(next) && find_unfinished(next) == nullptr)
    ++next.sequence;
  if (collective_operation* const op = find_unfinished(next);
      op != nullptr && op->call.kind != collective_kind::load_driver)
    return condemn(*op, late);
  for_next_call_.emplace(id.stream, late);
  is_plain_ = false;
}

/// Without a failure, it says that the call has been forgotten.
void conductor::answer(const route& to, const call_id& id, const protocols::signature& sign,
                       const shared_failure& why) {
  transport_.start(why != nullptr ? make_word(to.id, id, word_of(sign, *why), why->cause)
                                  : make_word(to.id, id, {sign, call_word::purpose::forgotten}));
}
/// A rank often closes because it has seen another one die. The death is then the cause.
void conductor::on(const call_failed& call) {
  const protocols::membership& members = call.op->group->members;
  const auto is_member = [&](const auto& each) { return members.contains(each.first); };
  const auto is_blamed = [&](const auto& each) {
    return is_member(each) && members.rank_of(each.first) == call.why.rank;
  };
  const auto first = std::ranges::find_if(vanished_, is_member);
  if (call.why.code != errc::peer_lost || first == vanished_.end() ||
      std::ranges::any_of(vanished_, is_blamed))
    return condemn(*call.op, call.why);
  condemn(*call.op, fault_of(*first->second, members.rank_of(first->first)));
}

void conductor::on(cancel request) {
  // A cancel can cross the call's end.
  if (request.op->stage != operation::phase::finished)
    condemn(collective_of(*request.op), cancellation(request.why));
  release(*request.op);
}

void conductor::condemn(collective_operation& op, const fault& why, bool spreads) {
  condemn(op,
          std::make_shared<const call_failure>(
              call_failure{why.code, why.rank.value_or(op.group->rank), why.cause}),
          spreads);
}

void conductor::condemn(collective_operation& op, const shared_failure& why, bool spreads) {
  using place = collective_call::place;
  collective_call& call = op.call;
  if (call.is == place::convening || !failing_.emplace(&op, why).second)
    return;
  if (call.role != collective_call::part::question) {
    ledger_.note(call.id(), call.sign, op.group->rank).failure = why;
    if (spreads && !is_closing_)
      spread(op, why);
  }
  if (call.is == place::scheduled || call.is == place::driven)
    return tell_runner(op, stop_call{&op, nullptr});
  if (call.is == place::held)
    call.group->held.erase(op);
  end(op);
}

/// Each rank that fails tells those 2^k above it. One that this misses asks, once it stalls.
void conductor::spread(const collective_operation& op, const shared_failure& why) {
  const int size = op.group->members.size;
  for (int distance = 1; distance < size; distance *= 2)
    transport_.start(make_word({op.group, (op.group->rank + distance) % size}, op.call.id(),
                               word_of(op.call.sign, *why), why->cause));
}

/// The program may close as soon as the call has failed. Without this word, a partner would see
/// only that, and blame this rank.
void conductor::on(partner_forsaken partner) {
  const collective_operation* const op = find_unfinished(partner.id);
  const auto failed = failing_.find(op);
  if (failed == failing_.end() || is_closing_ || op->call.group->revoked)
    return;
  const call_failure& why = *failed->second;
  transport_.start(
      make_word({op->group, partner.rank}, partner.id, word_of(op->call.sign, why), why.cause));
}

/// All ranks learn of these reasons by themselves.
void conductor::condemn_all(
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

void conductor::note_failure(collective_operation& op, const call_failure& why) {
  const bool is_own = why.rank == op.group->rank;
  const bool names_ranks = why.code == errc::mismatch || why.code == errc::peer_lost;
  note_fault(
      op,
      {why.code,
       is_own || names_ranks ? why.cause
                             : fmt::format("it failed at rank {}: {}", why.rank, why.cause),
       is_own || !op.group->members.has_rank(why.rank) ? std::nullopt : std::optional{why.rank}});
  if (op.call.role != collective_call::part::question)
    tell(transport_.matching, messages_of(op.call.id(), op.call.sign));
}

void conductor::on(const peer_down& peer) {
  if (peer.why->how != protocols::loss::kind::left && known_.universe.contains(peer.id))
    vanished_.emplace_back(peer.id, peer.why);
  if (peer.why->how == protocols::loss::kind::crashed) {
    crashed_.emplace_back(peer.id, peer.why);
    is_plain_ = false;
  }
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
void conductor::on(timeout /*patrol*/) {
  constexpr std::uint32_t longest_pause = 64;
  is_patrolling_ = false;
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

void conductor::on(call_stalled call) {
  const collective_operation* const op = find_unfinished(call.id);
  if (op == nullptr || !op->group->members.has_rank(call.rank))
    return;
  transport_.start(make_word({op->group, call.rank}, call.id,
                             {op->call.sign, call_word::purpose::question, 0, op->group->rank})
                       .report_to(this));
}

void conductor::on(transfer_done question) {
  const transfer_ptr sent{question.op};
  const fault* const why = sent->failure();
  if (why == nullptr || why->code != errc::peer_lost)
    return;
  if (collective_operation* const op =
          find_unfinished({sent->head.words.first, sent->head.words.second}))
    tell_runner(*op, give_up_on{op, nullptr, sent->rank, *why});
}
} // namespace troupe::actors
