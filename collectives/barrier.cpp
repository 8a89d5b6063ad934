#include "collectives/schedule.hpp"

namespace troupe::collectives {

schedule barrier_schedule(int rank, int size) {
  schedule rounds;
  for (std::int64_t distance = 1; distance < size; distance *= 2) {
    const auto label = static_cast<std::uint32_t>(rounds.size());
    const auto above = static_cast<int>((rank + distance) % size);
    const auto below = static_cast<int>((rank - distance + size) % size);
    rounds.push_back({{{transfer::direction::send, above, slot::input, label},
                       {transfer::direction::receive, below, slot::scratch, label}}});
  }
  return rounds;
}

} // namespace troupe::collectives
