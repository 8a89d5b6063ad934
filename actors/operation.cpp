#include "actors/operation.hpp"

#include <set>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <troupe/options.hpp>

#include "actors/engine.hpp"
#include "actors/remote/call.hpp"
#include "collectives/signature.hpp"

namespace troupe::actors {
namespace {

std::string describe_tag(const operation& op) {
  if (op.mask == protocols::whole_tag)
    return fmt::format("tag {}", op.tag);
  return op.mask == 0 ? "any tag" : fmt::format("tag {:#x} under mask {:#x}", op.tag, op.mask);
}

std::string describe_collective(const operation& op) {
  if (op.call.role == collective_call::part::question)
    return "question about the group's collectives";
  if (op.call.kind == collective_kind::load_driver)
    return fmt::format("load of the collective driver {:?}", op.more.collective->driver_name);
  return collectives::describe(op.call.sign);
}

std::string describe_stream_call(const operation& op) {
  constexpr std::array calls{"write to",         "wait for a buffer of",
                             "wait for room in", "flush of",
                             "close of",         "question about",
                             "read of",          "read of",
                             "search for",       "timer of"};
  return fmt::format("{} the stream {:?}",
                     calls.at(static_cast<std::size_t>(op.more.streaming.what)), op.handler_text);
}

/// The numbers that follow "rank" or "ranks", as in "ranks 1, 4 and 6". Causes come from other
/// nodes as text, so that is all there is to go by.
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

std::string name_of_request(const operation& op) {
  const std::string peer = op.rank == any_source ? "any rank" : fmt::format("rank {}", op.rank);
  const std::string at = op.rank == any_source ? "" : " at " + peer;
  switch (op.kind) {
  case operation::type::send:
  case operation::type::signed_send:
  case operation::type::notice:
    return fmt::format("send of {} bytes to {} ({})", op.where.size, peer, describe_tag(op));
  case operation::type::receive:
  case operation::type::receive_new:
    return fmt::format("receive from {} ({})", peer, describe_tag(op));
  case operation::type::probe:
    return fmt::format("probe of {} ({})", peer, describe_tag(op));
  case operation::type::collective:
    return describe_collective(op);
  case operation::type::multicast:
    return fmt::format("multicast of {} bytes ({})", op.where.size, describe_tag(op));
  case operation::type::copy:
    return op.bytes == 0 ? "copy" : fmt::format("copy of {} bytes", op.bytes);
  case operation::type::stream:
    return describe_stream_call(op);
  case operation::type::shrink:
    return "shrink";
  case operation::type::agree:
    return "agree";
  case operation::type::call:
    return op.more.asked->purpose;
  case operation::type::region:
    return fmt::format("exposure of {} bytes", op.where.size);
  case operation::type::active:
    return fmt::format("active message {:?} of {} bytes to {}", op.handler_text, op.where.size,
                       peer);
  case operation::type::rpc:
    return fmt::format("remote call {:?} to {}", op.handler_text, peer);
  case operation::type::put:
    return fmt::format("put of {} bytes{}", op.where.size, at);
  case operation::type::get:
    return fmt::format("get of {} bytes{}", op.where.size, at);
  case operation::type::fetch_add:
    return "fetch_add" + at;
  case operation::type::compare_swap:
    return "compare_swap" + at;
  case operation::type::flush:
  case operation::type::errand:
    return "flush" + at;
  case operation::type::close:
    break;
  }
  return "close of the node";
}

std::string legend_for(const detail::group_state& group, std::string_view sentence) {
  if (group.name.empty() || group.owner == nullptr)
    return {};
  std::vector<std::string> aliases;
  for (const int rank : ranks_named_in(sentence)) {
    if (!group.members.has_rank(rank))
      continue;
    const std::string name = group.owner->known().partitions.name_of(group.members.peer_of(rank));
    if (name != fmt::format("rank {}", rank))
      aliases.push_back(
          fmt::format("rank {} is {}{}", rank, name.starts_with("rank ") ? "world " : "", name));
  }
  return fmt::format(" (in {}{}{})", group.name, aliases.empty() ? "" : ", whose ",
                     fmt::join(aliases, " and "));
}

error error_of(const operation& op) {
  const fault& why = *op.failure();
  const bool ranked = op.kind != operation::type::call || op.group->members.size > 1;
  const std::string sentence =
      fmt::format("{}{} failed: {}", ranked ? fmt::format("rank {}: ", op.group->rank) : "",
                  name_of_request(op), why.cause);
  const std::optional<int> rank = why.rank || op.rank == any_source ? why.rank : op.rank;
  return {why.code,
          sentence + legend_for(*op.group, sentence),
          {why.blames_nobody ? std::nullopt : rank, op.bytes, op.where.size}};
}

} // namespace troupe::actors
