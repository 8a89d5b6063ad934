#include "mpi/communicators/process_group.hpp"

#include <unordered_map>

#include "implementations.hpp"
#include "mpi/environment/process.hpp"

namespace troupe::mpi {
namespace {

[[gnu::constructor]] void predefine_empty_group() {
  predefine(std::make_shared<process_group>(), MPI_GROUP_EMPTY);
}

std::size_t member_index(const process_group& within, std::int64_t rank) {
  if (rank < 0 || rank >= within.size())
    refuse(MPI_ERR_RANK, "there is no rank {} in a group of {}", rank, within.size());
  return static_cast<std::size_t>(rank);
}

/// The members of `from` that are in `sieve`; or without `has`, those that are not.
std::vector<peer> filtered(const process_group& from, const process_group& sieve, bool has) {
  std::vector<peer> kept;
  for (std::size_t index = 0; const int rank : sieve.ranks_of(from))
    if (const peer each = from.members[index++]; (rank != MPI_UNDEFINED) == has)
      kept.push_back(each);
  return kept;
}

MPI_Group select(const process_group& from, std::span<const int> ranks, bool includes) {
  std::vector<bool> is_listed(from.members.size());
  std::vector<peer> kept;
  for (const int rank : ranks) {
    const std::size_t index = member_index(from, rank);
    if (is_listed[index])
      refuse(MPI_ERR_RANK, "rank {} is listed twice", rank);
    is_listed[index] = true;
    if (includes)
      kept.push_back(from.members[index]);
  }
  for (std::size_t index = 0; !includes && index < is_listed.size(); ++index)
    if (!is_listed[index])
      kept.push_back(from.members[index]);
  return hand_out(*make_group(std::move(kept)));
}

std::vector<int> expand(const process_group& within, int count, const int* triples) {
  std::vector<int> ranks;
  for (auto left = array_of(triples, 3 * MPI_Count{count}, "ranges"); !left.empty();
       left = left.subspan(3)) {
    const std::int64_t first = left[0];
    const std::int64_t distance = left[1] - first;
    const std::int64_t stride = left[2];
    if (stride == 0 || distance * stride < 0)
      refuse(MPI_ERR_ARG, "a stride of {} does not lead from {} to {}", stride, first, left[1]);
    for (std::int64_t step = 0; step <= distance / stride; ++step)
      ranks.push_back(static_cast<int>(member_index(within, first + step * stride)));
    // Some rank is listed twice by now, and `select` says which.
    if (ranks.size() > within.members.size())
      break;
  }
  return ranks;
}

} // namespace

std::vector<int> process_group::ranks_of(const process_group& other) const {
  std::unordered_map<peer, int> by_peer{members.size()};
  for (int next = 0; const peer each : members)
    by_peer.emplace(each, next++);
  std::vector<int> ranks(other.members.size());
  std::ranges::transform(other.members, ranks.begin(), [&](peer each) {
    const auto found = by_peer.find(each);
    return found != by_peer.end() ? found->second : MPI_UNDEFINED;
  });
  return ranks;
}

std::vector<int> process_group::require_ranks_of(const process_group& other,
                                                 const char* what) const {
  std::vector<int> ranks = ranks_of(other);
  if (const auto lacking = std::ranges::find(ranks, MPI_UNDEFINED); lacking != ranks.end())
    refuse(MPI_ERR_GROUP, "rank {} of the group is not in the {}", lacking - ranks.begin(), what);
  return ranks;
}

std::shared_ptr<process_group> make_group(std::vector<peer> members) {
  if (members.empty())
    return share(find<process_group>(MPI_GROUP_EMPTY));
  auto made = make<process_group>();
  if (const auto own = std::ranges::find(members, this_process().host.id()); own != members.end())
    made->rank = static_cast<int>(own - members.begin());
  made->members = std::move(members);
  return made;
}

int compare(const process_group& one, const process_group& other) {
  if (one.members == other.members)
    return MPI_IDENT;
  return one.size() == other.size() && filtered(one, other, false).empty() ? MPI_SIMILAR
                                                                           : MPI_UNEQUAL;
}

void group_size(process_group& asked, int& size) {
  size = asked.size();
}

void group_rank(process_group& asked, int& rank) {
  rank = asked.rank;
}

void group_translate_ranks(process_group& from, int count, const int* ranks, process_group& to,
                           int* results) {
  // A few ranks are often translated in a loop, which must not build a table each time.
  constexpr int few = 8;
  const std::vector<int> table = count > few ? to.ranks_of(from) : std::vector<int>{};
  const auto translate = [&](int rank) {
    if (rank == MPI_PROC_NULL)
      return rank;
    const std::size_t index = member_index(from, rank);
    if (count > few)
      return table[index];
    const auto found = std::ranges::find(to.members, from.members[index]);
    return found != to.members.end() ? static_cast<int>(found - to.members.begin()) : MPI_UNDEFINED;
  };
  std::ranges::transform(array_of(ranks, count, "ranks1"),
                         array_of(results, count, "ranks2").begin(), translate);
}

void group_compare(process_group& one, process_group& other, int& result) {
  result = compare(one, other);
}

void group_union(process_group& one, process_group& other, MPI_Group& made) {
  std::vector<peer> all = one.members;
  std::ranges::copy(filtered(other, one, false), std::back_inserter(all));
  made = hand_out(*make_group(std::move(all)));
}

void group_intersection(process_group& one, process_group& other, MPI_Group& made) {
  made = hand_out(*make_group(filtered(one, other, true)));
}

void group_difference(process_group& one, process_group& other, MPI_Group& made) {
  made = hand_out(*make_group(filtered(one, other, false)));
}

void group_incl(process_group& from, int count, const int* ranks, MPI_Group& made) {
  made = select(from, array_of(ranks, count, "ranks"), true);
}

void group_excl(process_group& from, int count, const int* ranks, MPI_Group& made) {
  made = select(from, array_of(ranks, count, "ranks"), false);
}

void group_range_incl(process_group& from, int count, const int* triples, MPI_Group& made) {
  made = select(from, expand(from, count, triples), true);
}

void group_range_excl(process_group& from, int count, const int* triples, MPI_Group& made) {
  made = select(from, expand(from, count, triples), false);
}

/// `MPI_GROUP_EMPTY` may be freed, since constructors return it.
void group_free(MPI_Group& handle) {
  if (handle == MPI_GROUP_EMPTY)
    handle = MPI_GROUP_NULL;
  else
    free_handle<process_group>(handle);
}

} // namespace troupe::mpi
