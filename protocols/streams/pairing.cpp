#include "protocols/streams/pairing.hpp"

#include <algorithm>
#include <numeric>
#include <random>

namespace troupe::streams {

std::vector<std::size_t> partners_of(const sides& between, mapping how, std::uint64_t seed) {
  const auto [smaller, larger] = std::minmax(between.own_size, between.other_size);
  std::vector<std::size_t> turns(how == mapping::all_to_all ? between.other_size : larger);
  std::iota(turns.begin(), turns.end(), 0);
  if (how == mapping::all_to_all)
    return turns;
  // std::shuffle differs between standard libraries, and the two programs may too.
  std::mt19937_64 random{seed};
  for (std::size_t left = larger; how == mapping::random && left > 1; --left)
    std::swap(turns[left - 1], turns[random() % left]);
  if (smaller == larger ? between.leads : between.own_size == larger)
    return {turns[between.rank] % smaller};
  std::vector<std::size_t> partners;
  for (std::size_t rank = 0; rank < larger; ++rank)
    if (turns[rank] % smaller == between.rank)
      partners.push_back(rank);
  return partners;
}

} // namespace troupe::streams
