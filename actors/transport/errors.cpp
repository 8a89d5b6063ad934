#include "actors/transport/errors.hpp"

#include <fmt/format.h>
#include <troupe/options.hpp>

#include "actors/transport/environment.hpp"
#include "actors/transport/transfer.hpp"
#include "protocols/rank_text.hpp"

namespace troupe::actors {

fault fault_of(const protocols::revocation& terms, const detail::group_state& group) {
  const int rank = group.members.contains(terms.by) ? group.members.rank_of(terms.by) : group.rank;
  fault why{terms.code(),
            fmt::format("rank {} has {} this group", rank,
                        terms.is_shrink != 0 ? "called shrink on" : "revoked"),
            rank};
  why.blames_nobody = terms.is_shrink != 0;
  return why;
}

fault cancellation(errc why) {
  if (why == errc::would_deadlock)
    return {errc::cancelled, "an exception has unwound past its request"};
  if (why == errc::internal)
    return {why, "an actor of the engine has thrown, and the log says what"};
  if (why == errc::revoked)
    return {why, "a rank has revoked this group"};
  if (why == errc::peer_lost)
    return {.code = why, .cause = "a rank has called shrink on this group", .blames_nobody = true};
  return {why, why == errc::timed_out ? "its deadline passed" : "it was cancelled"};
}

fault fault_of(const protocols::loss& why, int rank) {
  return {why.code, fmt::format("rank {} {}", rank, why.cause), rank};
}

fault fault_of(const environment& known, const operation& op, const protocols::loss& why) {
  return op.group != nullptr ? fault_of(why, op.rank)
                             : fault{why.code, name_of_peer(known, op) + " " + why.cause};
}

std::string name_of_peer(const environment& known, const operation& op) {
  return op.group != nullptr ? fmt::format("rank {}", op.rank)
                             : known.partitions.name_of(peer_of(op));
}

protocols::loss unlinked_by_close() {
  return {protocols::loss::kind::left, "is no longer linked, since this node has closed",
          errc::closed};
}

fault staging_failure(const char* why) {
  return {errc::gpu_failed, fmt::format("a copy of its device memory has failed: {}", why)};
}

fault node_closed() {
  return {errc::closed, "this node has been closed"};
}

std::string current_failure() {
  try {
    throw;
  } catch (const std::exception& failure) {
    return failure.what();
  } catch (...) {
    return "it has thrown something that is no std::exception";
  }
}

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
