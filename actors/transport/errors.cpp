#include "actors/transport/errors.hpp"

#include <fmt/format.h>
#include <troupe/options.hpp>

#include "actors/transport/environment.hpp"
#include "protocols/rank_text.hpp"

namespace troupe::actors {

std::string legend_for(const detail::group_state& group, std::string_view sentence) {
  if (group.name.empty())
    return {};
  std::vector<std::string> aliases;
  for (const int rank : protocols::ranks_named_in(sentence)) {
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
  error_details details{
      why.blames_nobody ? std::nullopt : rank, op.bytes, op.where.size, {}, op.tag};
  if (details.rank && op.group->members.has_rank(*details.rank))
    details.identity = op.group->members.peer_of(*details.rank);
  return {why.code, sentence + legend_for(*op.group, sentence), details};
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
