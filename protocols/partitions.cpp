#include "protocols/partitions.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

namespace troupe::protocols {
namespace {

struct rank_run {
  int first;
  int size;
};

membership members_in(const membership& universe, const std::vector<rank_run>& runs) {
  if (runs.size() == 1)
    return {universe.peer_of(runs.front().first), runs.front().size};
  std::vector<peer_id> peers;
  for (const rank_run& run : runs)
    for (int rank = run.first; rank < run.first + run.size; ++rank)
      peers.push_back(universe.peer_of(rank));
  const auto size = static_cast<int>(peers.size());
  return {{}, size, std::make_shared<const peer_list>(std::move(peers))};
}

} // namespace

program_label program_label::named(std::string_view name, int ranks) noexcept {
  program_label made{ranks, -1, {}};
  name.copy(made.text.data(), max_partition_name);
  return made;
}

program_label program_label::unnamed(std::string_view path, int number, int ranks) noexcept {
  program_label made = named(path.substr(path.rfind('/') + 1), ranks);
  made.number = number;
  return made;
}

std::string_view program_label::name() const noexcept {
  return {text.data(), std::find(text.begin(), text.end(), '\0')};
}

partition_table::partition_table(const membership& universe, std::span<const program_label> labels)
    : universe_{universe} {
  std::map<std::pair<int, std::string_view>, std::size_t> places;
  std::vector<std::pair<const program_label*, std::vector<rank_run>>> found;
  std::set<std::string, std::less<>> taken;
  int rank = 0;
  for (const program_label& label : labels) {
    if (label.ranks < 1 || label.ranks > universe.size - rank)
      break;
    const auto [place, is_new] =
        places.try_emplace(label.is_named() ? std::pair{-1, label.name()}
                                            : std::pair{label.number, std::string_view{}},
                           found.size());
    if (is_new)
      found.push_back({&label, {{rank, 0}}});
    std::vector<rank_run>& runs = found[place->second].second;
    if (runs.back().first + runs.back().size != rank)
      runs.push_back({rank, 0});
    runs.back().size += label.ranks;
    rank += label.ranks;
    if (label.is_named())
      taken.emplace(label.name());
  }
  if (rank != universe.size)
    throw error{errc::cannot_join, "the programs of this job do not add up to its ranks"};
  for (const auto& [label, runs] : found) {
    std::string name{label->name()};
    for (int copy = 2; !label->is_named() && !taken.insert(name).second; ++copy)
      name = fmt::format("{}-{}", label->name(), copy);
    entries_.push_back({std::move(name), members_in(universe, runs)});
  }
}

const partition_table::entry& partition_table::of(peer_id peer) const noexcept {
  return *std::ranges::find_if(entries_,
                               [&](const entry& each) { return each.members.contains(peer); });
}

std::string partition_table::name_of(peer_id peer) const {
  if (universe_.size == 1 || !universe_.contains(peer))
    return fmt::format("node {}", to_string(peer));
  if (entries_.size() == 1)
    return fmt::format("rank {}", universe_.rank_of(peer));
  return fmt::format("rank {} of {}", of(peer).members.rank_of(peer), of(peer).name);
}

} // namespace troupe::protocols
