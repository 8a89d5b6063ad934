// A node's calls that concern the programs of its job, and maps between them.

#include <algorithm>

#include <fmt/format.h>

#include "actors/api/engine.hpp"
#include "actors/api/posting.hpp"
#include "protocols/streams/peer_map.hpp"

namespace troupe {
namespace {

std::vector<peer> peers_in(const protocols::membership& members) {
  std::vector<peer> peers(static_cast<std::size_t>(members.size));
  for (int rank = 0; peer & each : peers)
    each = members.peer_of(rank++);
  return peers;
}

partition partition_from(const protocols::partition_table::entry& found) {
  return {found.name, peers_in(found.members)};
}

} // namespace

std::vector<peer> group::peers() const {
  return peers_in(state_->members);
}

group node::universe() const {
  return detail::access::make_group(engine()->universe()).scope("universe").named("the universe");
}

std::vector<partition> node::partitions() const {
  const std::shared_ptr<detail::engine> runner = engine();
  const auto& entries = runner->known().partitions.all();
  std::vector<partition> all(entries.size());
  std::ranges::transform(entries, all.begin(), partition_from);
  return all;
}

partition node::own_partition() const {
  const std::shared_ptr<detail::engine> runner = engine();
  return partition_from(runner->known().partitions.of(runner->known().self));
}

partition node::find_partition(std::string_view name) const {
  std::vector<std::string_view> names;
  const std::shared_ptr<detail::engine> runner = engine();
  for (const auto& each : runner->known().partitions.all()) {
    if (each.name == name)
      return partition_from(each);
    names.push_back(each.name);
  }
  throw error{errc::unknown_name, fmt::format("there is no partition {:?}; this job has {:?}", name,
                                              fmt::join(names, ", "))};
}

peer_map node::map(std::string_view partition, mapping how, std::uint64_t seed) const {
  const std::vector<peer> others = find_partition(partition).peers;
  const troupe::partition own = own_partition();
  try {
    return map(own.peers, others, how, seed);
  } catch (const error& failure) {
    throw error{errc{static_cast<std::uint8_t>(failure.code().value())},
                fmt::format("cannot map {:?} to {:?}: {}", own.name, partition, failure.what())};
  }
}

peer_map node::map(const std::vector<peer>& own, const std::vector<peer>& others, mapping how,
                   std::uint64_t seed) const {
  return streams::map_between(id(), own, others, how, seed);
}

} // namespace troupe
