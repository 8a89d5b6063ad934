// Which reader gets a block, which block is read next, and who is paired with whom.

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "protocols/streams/inflow.hpp"
#include "protocols/streams/outflow.hpp"
#include "protocols/streams/pairing.hpp"
#include "tests/support/checks.hpp"

namespace troupe::streams {
namespace {

using places = std::vector<std::size_t>;

outflow granted_flow(balance how, const places& credits, std::uint64_t seed = 0) {
  outflow flow{credits.size(), how, 9, seed};
  for (std::size_t output = 0; output < credits.size(); ++output)
    REQUIRE(flow.grant(output, credits[output], 0));
  return flow;
}

/// Adds a block for each key, and returns the outputs of those that leave.
places departures(outflow& flow, const places& keys) {
  for (const std::size_t key : keys)
    flow.add({0, 0, key});
  places outputs;
  while (const auto left = flow.next())
    outputs.push_back(*left->output);
  return outputs;
}

TEST_CASE("a writer's balance picks the reader") {
  auto none = granted_flow(balance::none, {3, 3});
  CHECK(departures(none, {0, 0, 0, 0}) == places{0, 0, 0});
  CHECK(none.lose(0).empty());
  CHECK(departures(none, {}) == places{1});

  auto turns = granted_flow(balance::round_robin, {9, 1, 9});
  CHECK(departures(turns, places(6)) == places{0, 1, 2, 0});
  REQUIRE(turns.grant(1, 2, 1));
  CHECK(departures(turns, {}) == places{1, 2});

  auto least = granted_flow(balance::least_loaded, {3, 1, 3});
  CHECK(departures(least, places(5)) == places{0, 1, 2, 0, 2});
  REQUIRE(least.grant(2, 5, 2));
  least.arrive(2);
  CHECK(departures(least, places(2)) == places{2, 2});

  auto keyed = granted_flow(balance::by_key, {1, 9, 9});
  CHECK(departures(keyed, {3, 6, 7, 5}) == places{0, 1, 2});
  CHECK(keyed.lose(0).size() == 1);
  CHECK(keyed.obstacle_to(9) == 0);
  CHECK(!keyed.obstacle_to(10));
}

TEST_CASE("under least_loaded a reader that fetches nothing holds only its share of the buffers") {
  auto flow = granted_flow(balance::least_loaded, {99, 99, 0});
  CHECK(departures(flow, places(8)) == places{0, 1, 0, 1, 0, 1});
  flow.arrive(1);
  CHECK(departures(flow, {}) == places{1});
}

TEST_CASE("a random balance follows its seed, and uses every reader") {
  const auto run = [](std::uint64_t seed) {
    auto flow = granted_flow(balance::random, {99, 99, 99}, seed);
    return departures(flow, places(60));
  };
  CHECK(run(1) == run(1));
  CHECK(run(1) != run(2));
  for (const std::size_t output : {0U, 1U, 2U})
    CHECK(std::ranges::count(run(1), output) > 5);
}

TEST_CASE("a reader's totals cannot fall, nor pass what it was sent") {
  auto flow = granted_flow(balance::none, {3});
  departures(flow, places(2));
  CHECK(!flow.grant(0, 2, 0));
  CHECK(!flow.grant(0, 3, 3));
  CHECK(flow.grant(0, 5, 2));
  CHECK(!flow.grant(0, 5, 1));
}

TEST_CASE(
    "whatever is granted or lost, each block leaves or is dropped once, in order and on credit") {
  std::mt19937_64 random{8};
  for (int round = 0; round < 500; ++round) {
    CAPTURE(round);
    const std::size_t outputs = 1 + random() % 4;
    outflow flow{outputs, static_cast<balance>(round % 5), 2, random()};
    std::set<std::size_t> waiting;
    std::map<std::size_t, std::size_t> last;
    const auto send_all = [&] {
      while (const auto left = flow.next()) {
        const outflow::account& its = flow.of(*left->output);
        flow.arrive(*left->output);
        REQUIRE((waiting.erase(left->slot) == 1 && !its.is_lost && its.sent <= its.granted &&
                 std::exchange(last[*left->output], left->slot) < left->slot));
      }
    };
    for (std::size_t step = 1; step < 80; ++step, send_all()) {
      const std::size_t output = random() % outputs;
      const std::uint64_t key = random();
      if (key % 40 == 0 && !flow.of(output).is_lost) {
        for (const outflow::tagged_block& dropped : flow.lose(output))
          REQUIRE(waiting.erase(dropped.slot) == 1);
      } else if (step % 2 == 0) {
        REQUIRE(flow.grant(output, flow.of(output).granted + 1, flow.of(output).sent));
      } else if (!flow.obstacle_to(key)) {
        flow.add({*waiting.insert(step).first, 0, key});
      }
    }
    for (std::size_t output = 0; output < outputs; ++output)
      flow.grant(output, 1000, flow.of(output).sent);
    send_all();
    CHECK(waiting.empty());
  }
}

/// Input 0 has the keys 5 and 1, input 1 has 4, 6 and 7, and input 2 has 3.
places reading_order(balance how) {
  inflow flow{how, 1};
  for (const auto& [input, key] :
       {std::pair{0U, 5U}, {0U, 1U}, {1U, 4U}, {1U, 6U}, {1U, 7U}, {2U, 3U}})
    flow.add({input, nullptr, 0, key});
  places keys;
  while (!flow.empty()) {
    const inflow::tagged_block next = flow.choose();
    keys.push_back(next.key);
    flow.take(next);
  }
  return keys;
}

TEST_CASE("a reader's balance picks the writer, whose blocks keep their order") {
  CHECK(reading_order(balance::none) == places{5, 1, 4, 6, 7, 3});
  CHECK(reading_order(balance::round_robin) == places{5, 4, 3, 1, 6, 7});
  CHECK(reading_order(balance::least_loaded) == places{4, 5, 6, 3, 1, 7});
  CHECK(reading_order(balance::by_key) == places{3, 4, 5, 1, 6, 7});
  places shuffled = reading_order(balance::random);
  CHECK(shuffled != reading_order(balance::none));
  std::erase_if(shuffled, [](std::size_t key) { return key % 2 == 1 && key != 7; });
  CHECK(shuffled == places{4, 6, 7});
}

TEST_CASE("both sides of a map find the same pairs, and the smaller is loaded evenly") {
  for (const mapping how : {mapping::round_robin, mapping::random, mapping::all_to_all}) {
    for (std::size_t left = 1; left <= 7; ++left) {
      for (std::size_t right = 1; right <= 7; ++right) {
        std::set<std::pair<std::size_t, std::size_t>> from_left;
        std::set<std::pair<std::size_t, std::size_t>> from_right;
        for (std::size_t rank = 0; rank < left; ++rank)
          for (const std::size_t other : partners_of({rank, left, right, true}, how, 5))
            from_left.emplace(rank, other);
        for (std::size_t rank = 0; rank < right; ++rank) {
          const places others = partners_of({rank, right, left, false}, how, 5);
          CHECK((how == mapping::all_to_all || others.size() - left / right <= 1));
          for (const std::size_t other : others)
            from_right.emplace(other, rank);
        }
        CHECK(from_left == from_right);
        CHECK(from_left.size() ==
              (how == mapping::all_to_all ? left * right : std::max(left, right)));
      }
    }
  }
}

} // namespace
} // namespace troupe::streams
