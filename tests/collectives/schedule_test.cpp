#include <array>
#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include <doctest/doctest.h>

#include "collectives/schedule.hpp"

namespace troupe::collectives {
namespace {

/// A buffer holds the ranks whose inputs it combines, in order.
using buffer = std::vector<int>;

struct simulated_rank {
  schedule rounds;
  std::array<buffer, 3> buffers = {};
  std::set<int> heard_of = {};
  std::size_t round = 0;
  bool sent = false;

  buffer& at(slot which) { return buffers.at(static_cast<std::size_t>(which)); }
};

class simulation {
public:
  simulation(schedule (*make)(int, int), int size) {
    for (int rank = 0; rank < size; ++rank)
      ranks.push_back({make(rank, size), {buffer{rank}}, {rank}});
    for (bool moved = true; std::exchange(moved, false);)
      for (int rank = 0; rank < size; ++rank)
        moved = step(rank) || moved;
    for (const simulated_rank& each : ranks)
      REQUIRE(each.round == each.rounds.size());
    CHECK(in_flight_.empty());
  }

  std::vector<simulated_rank> ranks;

private:
  bool step(int rank) {
    simulated_rank& self = ranks.at(static_cast<std::size_t>(rank));
    if (self.round == self.rounds.size())
      return false;
    const auto& [transfers, then] = self.rounds[self.round];
    const bool fresh = !std::exchange(self.sent, true);
    bool complete = true;
    for (const transfer& each : transfers) {
      if (each.way == transfer::direction::receive)
        complete = complete && in_flight_.contains({each.rank, rank, each.label});
      else if (fresh)
        in_flight_[{rank, each.rank, each.label}] = {self.at(each.buffer), self.heard_of};
    }
    if (!complete)
      return fresh;
    for (const transfer& each : transfers) {
      if (each.way == transfer::direction::receive) {
        auto [data, heard_of] = in_flight_.extract({each.rank, rank, each.label}).mapped();
        self.at(each.buffer) = data;
        self.heard_of.merge(heard_of);
      }
    }
    buffer result = self.at(then.left);
    if (then.what == computation::action::reduce)
      result.insert(result.end(), self.at(then.right).begin(), self.at(then.right).end());
    if (then.what != computation::action::none)
      self.at(slot::result) = result;
    ++self.round;
    self.sent = false;
    return true;
  }

  std::map<std::tuple<int, int, std::uint32_t>, std::pair<buffer, std::set<int>>> in_flight_;
};

TEST_CASE("no rank leaves a barrier before it has heard of all") {
  for (int size = 1; size <= 40; ++size)
    for (const simulated_rank& each : simulation{barrier_schedule, size}.ranks)
      REQUIRE(std::ssize(each.heard_of) == size);
}

TEST_CASE("allreduce combines every input once and in rank order, on every rank") {
  for (int size = 1; size <= 40; ++size) {
    buffer all(static_cast<std::size_t>(size));
    std::iota(all.begin(), all.end(), 0);
    for (simulated_rank& each : simulation{allreduce_schedule, size}.ranks)
      REQUIRE(each.at(slot::result) == all);
  }
}

} // namespace
} // namespace troupe::collectives
