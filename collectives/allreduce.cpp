#include <bit>

#include "collectives/schedule.hpp"

namespace troupe::collectives {

schedule allreduce_schedule(int rank, int size) {
  constexpr auto send = transfer::direction::send;
  constexpr auto receive = transfer::direction::receive;
  constexpr auto reduce = computation::action::reduce;
  if (size == 1)
    return {{{}, {computation::action::copy, slot::input}}};

  // Doubling needs a power of two, so the lowest ranks pair up and the odd one acts for both.
  constexpr std::uint32_t pairing = 0;
  const auto doublers = static_cast<int>(std::bit_floor(static_cast<unsigned>(size)));
  const int pairs = size - doublers;
  const bool paired = rank < 2 * pairs;
  if (paired && rank % 2 == 0) {
    // In place this is safe: the answer comes only after the input has been received.
    return {{{{send, rank + 1, slot::input, pairing}, {receive, rank + 1, slot::result, pairing}}}};
  }

  schedule rounds;
  slot mine = slot::input;
  if (paired) {
    rounds.push_back(
        {{{receive, rank - 1, slot::scratch, pairing}}, {reduce, slot::scratch, mine}});
    mine = slot::result;
  }
  const int position = paired ? rank / 2 : rank - pairs;
  for (int distance = 1; distance < doublers; distance *= 2) {
    const int other = position ^ distance;
    const int partner = other < pairs ? 2 * other + 1 : other + pairs;
    const auto label = static_cast<std::uint32_t>(std::bit_width(static_cast<unsigned>(distance)));
    rounds.push_back({{{send, partner, mine, label}, {receive, partner, slot::scratch, label}},
                      partner < rank ? computation{reduce, slot::scratch, mine}
                                     : computation{reduce, mine, slot::scratch}});
    mine = slot::result;
  }
  if (paired)
    rounds.push_back({{{send, rank - 1, slot::result, pairing}}});
  return rounds;
}

} // namespace troupe::collectives
