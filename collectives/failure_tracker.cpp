#include "collectives/failure_tracker.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace troupe::collectives {

using protocols::collective_header;

collective_header word_of(const protocols::signature& sign, const fault& why) noexcept {
  return {sign, collective_header::purpose::failure, static_cast<std::uint16_t>(why.code),
          *why.rank};
}

failure_tracker::objection failure_tracker::check(const call_history::record& own, bool has_failed,
                                                  bool may_stand_in) {
  const auto early = history_.expects_any() ? history_.take_expected(own.id) : std::nullopt;
  objection found;
  if (early && (has_failed || !early->sign.agrees_with(own.sign)))
    found.discards = early->sign;
  if (has_failed)
    return found;
  if (early)
    found.why = early->failure != nullptr ? early->failure : disagreement(own, *early);
  if (found.why == nullptr && may_stand_in && !for_next_call_.empty())
    if (auto late = for_next_call_.extract(own.id.stream))
      found.why = std::move(late.mapped());
  return found;
}

failure_tracker::reaction failure_tracker::hear(const call_history::record& heard,
                                                const collective_header& header,
                                                const own_call& here) {
  using purpose = collective_header::purpose;
  reaction out;
  shared_failure why;
  if (here.is == own_call::progress::running) {
    why = hear_running(heard, header, here, out);
  } else if (here.is == own_call::progress::finished) {
    why = hear_finished(heard, header, out);
  } else if (here.is_closing && header.what == purpose::question) {
    // The close may be waiting for a receive that the asker posts only after this call.
    out.answer = {header.sign, purpose::forgotten, static_cast<std::uint16_t>(errc::closed)};
  } else {
    why = here.failure != nullptr ? here.failure : history_.expect(heard).failure;
  }
  if (why == nullptr || (header.what != purpose::data && header.what != purpose::question))
    return out;
  out.discards = header.what == purpose::data;
  if (header.what == purpose::question || why->code == errc::mismatch) {
    out.answer = word_of(header.sign, *why);
    out.cause = why->cause;
  }
  return out;
}

/// Returns why the call fails, if it does.
shared_failure failure_tracker::hear_running(const call_history::record& heard,
                                             const collective_header& header, const own_call& here,
                                             reaction& out) {
  if (here.failure != nullptr)
    return here.failure;
  if (header.what == collective_header::purpose::forgotten &&
      header.code == static_cast<std::uint16_t>(errc::closed))
    out.gives_up = {errc::peer_lost, fmt::format("rank {} has closed its node", here.speaker),
                    here.speaker};
  else if (header.what == collective_header::purpose::forgotten)
    out.gives_up = {
        errc::mismatch,
        fmt::format("rank {} has long finished another call in its place, or failed in this one",
                    here.speaker),
        here.speaker};
  return out.fails = heard.failure != nullptr
                         ? heard.failure
                         : disagreement({heard.id, here.sign, here.rank, nullptr}, heard);
}

/// Returns why the call has failed, or should have.
shared_failure failure_tracker::hear_finished(const call_history::record& heard,
                                              const collective_header& header, reaction& out) {
  const call_history::record* const own = history_.recall(heard.id);
  if (own == nullptr) {
    out.discards = header.what == collective_header::purpose::data;
    if (header.what == collective_header::purpose::question)
      out.answer = {header.sign, collective_header::purpose::forgotten};
    return nullptr;
  }
  if (own->failure != nullptr)
    return own->failure;
  shared_failure why = heard.failure != nullptr ? heard.failure : disagreement(*own, heard);
  if (why == nullptr || why->code != errc::mismatch)
    return nullptr;
  out.unnoticed = why;
  out.fails_next = header.what == collective_header::purpose::data;
  note_failure({heard.id, own->sign, own->rank, why});
  return why;
}

void failure_tracker::lose(peer id, const protocols::loss& why, bool is_of_the_job) {
  if (why.how != protocols::loss::kind::left && is_of_the_job)
    vanished_.emplace_back(id, why);
  if (why.how == protocols::loss::kind::crashed) {
    crashed_.emplace_back(id, why);
    ++crashes_;
  }
}

void failure_tracker::forget(peer id) {
  std::erase_if(crashed_, [&](const auto& each) { return each.first == id; });
}

std::optional<fault> failure_tracker::first_among(const losses& all,
                                                  const protocols::membership& members) {
  for (const auto& [id, why] : all)
    if (members.contains(id))
      return fault{why.code, fmt::format("rank {} {}", members.rank_of(id), why.cause),
                   members.rank_of(id)};
  return std::nullopt;
}

std::optional<fault> failure_tracker::crash_among(const protocols::membership& members) const {
  return first_among(crashed_, members);
}

fault failure_tracker::true_cause(fault why, const protocols::membership& members) const {
  const auto is_blamed = [&](const auto& each) {
    return members.contains(each.first) && members.rank_of(each.first) == why.rank;
  };
  if (why.code != errc::peer_lost || std::ranges::any_of(vanished_, is_blamed))
    return why;
  return first_among(vanished_, members).value_or(std::move(why));
}

std::vector<int> failure_tracker::ranks_to_tell(int rank, int size) {
  std::vector<int> ranks;
  for (int distance = 1; distance < size; distance *= 2)
    ranks.push_back((rank + distance) % size);
  return ranks;
}

} // namespace troupe::collectives
