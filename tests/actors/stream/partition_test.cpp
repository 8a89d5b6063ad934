// Partitions and maps.

#include <set>

#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

std::vector<node> two_programs() {
  return node::local_job({{"sim", 4}, {"analysis", 2}});
}

std::vector<int> universe_ranks(const node& self, const peer_map& map) {
  const std::vector<peer> all = self.universe().peers();
  std::vector<int> ranks;
  for (const peer each : map.partners())
    ranks.push_back(static_cast<int>(std::ranges::find(all, each) - all.begin()));
  return ranks;
}

TEST_CASE("each partition has a world of its own, and the universe spans them") {
  const auto nodes = two_programs();
  CHECK(nodes[3].world().size() == 4);
  CHECK(nodes[5].world().rank() == 1);
  CHECK(nodes[5].universe().rank() == 5);
  CHECK(nodes[5].own_partition().name == "analysis");
  CHECK(nodes[0].find_partition("analysis").peers == nodes[4].world().peers());
  check_transfer(nodes[4].world(), nodes[5].world(), large);
  check_transfer(nodes[0].universe(), nodes[5].universe(), large);

  const request in_universe = nodes[0].universe().send(1, 7, std::vector{1});
  const request in_world = nodes[0].world().send(1, 7, std::vector{2});
  CHECK(nodes[1].world().recv_new<std::vector<int>>(0, 7, {patience}).take()[0] == 2);
}

TEST_CASE("maps pair the ranks of partitions, and accumulate") {
  using ranks = std::vector<int>;
  const auto nodes = two_programs();
  CHECK(universe_ranks(nodes[3], nodes[3].map("analysis", mapping::round_robin)) == ranks{5});
  CHECK(universe_ranks(nodes[4], nodes[4].map("sim", mapping::round_robin)) == ranks{0, 2});
  CHECK(universe_ranks(nodes[1], nodes[1].map("sim", mapping::fixed)) == ranks{1});
  const peer_map both = nodes[3].map("analysis", mapping::round_robin) +
                        nodes[3].map("analysis", mapping::all_to_all);
  CHECK(universe_ranks(nodes[3], both) == ranks{5, 4});

  std::set<ranks> shuffles;
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const ranks writers = universe_ranks(nodes[4], nodes[4].map("sim", mapping::random, seed));
    shuffles.insert(writers);
    for (const int each : writers)
      CHECK(universe_ranks(nodes[0], nodes[static_cast<std::size_t>(each)].map(
                                         "analysis", mapping::random, seed)) == ranks{4});
  }
  CHECK(shuffles.size() > 2);

  const std::vector own{nodes[5].id(), nodes[0].id()};
  const std::vector others{nodes[2].id(), nodes[4].id()};
  CHECK(universe_ranks(nodes[0], nodes[0].map(own, others, mapping::fixed)) == ranks{4});
}

TEST_CASE("a bad map is an error that says why") {
  const auto nodes = two_programs();
  const error unknown = thrown_by([&] { nodes[0].map("anaylsis", mapping::fixed); });
  CHECK(unknown.code() == errc::unknown_name);
  CHECK_HAS(unknown.what(), R"(no partition "anaylsis"; this job has "sim", "analysis")");
  const error unequal = thrown_by([&] { nodes[0].map("analysis", mapping::fixed); });
  CHECK(unequal.code() == errc::mismatch);
  CHECK_HAS(unequal.what(),
            R"("sim" to "analysis": a fixed map needs equal sizes, but these are 4 and 2)");
  const std::vector self{nodes[0].id()};
  const std::vector twice{nodes[1].id(), nodes[1].id()};
  CHECK_HAS(thrown_by([&] { nodes[0].map(self, {}, mapping::all_to_all); }).what(), "empty");
  CHECK_HAS(thrown_by([&] { nodes[0].map(self, twice, mapping::all_to_all); }).what(), "twice");
  CHECK_HAS(thrown_by([&] { nodes[1].map(self, self, mapping::fixed); }).what(), "must list");
}

} // namespace
} // namespace troupe::test
