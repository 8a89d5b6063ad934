#include "actors/transport/errors.hpp"

#include <set>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <troupe/options.hpp>

#include "actors/transport/environment.hpp"

namespace troupe::actors {
namespace {

/// The numbers that follow "rank" or "ranks", as in "ranks 1, 4 and 6". Causes come from other
/// nodes as text, so the ranks must be parsed from it.
std::set<int> ranks_named_in(std::string_view sentence) {
  std::set<int> ranks;
  bool is_listing = false;
  for (const absl::string_view word :
       absl::StrSplit(absl::string_view{sentence.data(), sentence.size()}, absl::ByAnyChar(" ,:;"),
                      absl::SkipEmpty())) {
    if (int rank = 0; is_listing && absl::SimpleAtoi(word, &rank))
      ranks.insert(rank);
    else
      is_listing =
          word == "rank" || word == "ranks" || (is_listing && (word == "and" || word == "to"));
  }
  return ranks;
}

} // namespace

std::string legend_for(const detail::group_state& group, std::string_view sentence) {
  if (group.name.empty())
    return {};
  std::vector<std::string> aliases;
  for (const int rank : ranks_named_in(sentence)) {
    if (!group.members.has_rank(rank))
      continue;
    const std::string name = group.known->partitions.name_of(group.members.peer_of(rank));
    if (name != fmt::format("rank {}", rank))
      aliases.push_back(
          fmt::format("rank {} is {}{}", rank, name.starts_with("rank ") ? "world " : "", name));
  }
  return fmt::format(" (in {}{}{})", group.name, aliases.empty() ? "" : ", whose ",
                     fmt::join(aliases, " and "));
}

error error_of(const operation& op) {
  const fault& why = *op.failure();
  const std::string sentence = fmt::format(
      "{}{} failed: {}", op.traits().names_own_rank ? fmt::format("rank {}: ", op.group->rank) : "",
      op.describe(), why.cause);
  const std::optional<int> rank = why.rank || op.rank == any_source ? why.rank : op.rank;
  return {why.code,
          sentence + legend_for(*op.group, sentence),
          {why.blames_nobody ? std::nullopt : rank, op.bytes, op.where.size}};
}

void report_unobserved(const operation& op) noexcept {
  const fault* const why = op.failure();
  if (why == nullptr || !op.is_callers() || why->code == errc::cancelled ||
      (why->code == errc::closed && !op.traits().carries_data))
    return;
  const environment& known = *op.group->known;
  const std::uint64_t kind = std::uint64_t{1} << static_cast<unsigned>(why->code) % 64;
  if ((known.reported_errors.fetch_or(kind) & kind) == 0)
    known.log.warning("{} (nobody was waiting for it)", error_of(op).what());
}

} // namespace troupe::actors
