#include "protocols/cluster/view.hpp"

#include <algorithm>

namespace troupe::clusters {

void member_set::add(std::size_t rank) {
  words.resize(std::max(words.size(), rank / 64 + 1));
  words[rank / 64] |= std::uint64_t{1} << rank % 64;
}

void member_set::merge(const member_set& others) {
  words.resize(std::max(words.size(), others.words.size()));
  std::transform(others.words.begin(), others.words.end(), words.begin(), words.begin(),
                 std::bit_or{});
}

std::optional<member_rank> view::rank_of(peer id) const noexcept {
  const auto found = std::ranges::find(members, id, &member_entry::id);
  return found != members.end() ? std::optional{static_cast<member_rank>(found - members.begin())}
                                : std::nullopt;
}

bool view::is_quorum(const member_set& some) const noexcept {
  std::size_t count = 0;
  for (std::size_t rank = 0; rank < members.size(); ++rank)
    count += some.contains(rank) ? 1U : 0U;
  return 2 * count > members.size() || (2 * count == members.size() && some.contains(0));
}

} // namespace troupe::clusters
