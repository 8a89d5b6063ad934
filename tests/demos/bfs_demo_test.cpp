#include <map>
#include <random>
#include <set>

#include "tests/support/launch.hpp"

namespace troupe::test {
namespace {

struct edge_file {
  outcome bfs(int ranks, const std::string& content, const std::string& source) const {
    folder.write("edges", content);
    return shell(job_in(folder, ranks, "$bfs edges " + source));
  }

  scratch_folder folder;
};

TEST_CASE_FIXTURE(edge_file, "the bfs demo finds the levels that a plain search does") {
  std::mt19937_64 random{5};
  std::map<std::uint64_t, std::vector<std::uint64_t>> neighbours;
  std::string content;
  for (int edge = 0; edge < 40'000; ++edge) {
    const std::uint64_t one = random() % 30'000 << 40;
    const std::uint64_t other = random() % 30'000 << 40;
    content += fmt::format("{}\t{}\n", one, other);
    neighbours[one].push_back(other);
    neighbours[other].push_back(one);
  }
  const std::uint64_t source = std::stoull(content);
  std::string levels;
  std::set seen{source};
  std::vector frontier{source};
  for (int depth = 0; !frontier.empty(); ++depth) {
    levels += fmt::format("{} {}\n", depth, frontier.size());
    for (const std::uint64_t each : std::exchange(frontier, {}))
      std::ranges::copy_if(neighbours[each], std::back_inserter(frontier),
                           [&](std::uint64_t next) { return seen.insert(next).second; });
  }
  REQUIRE(seen.size() > 20'000);
  for (const int ranks : {1, 2, 5}) {
    const outcome result = bfs(ranks, content, std::to_string(source));
    CHECK(result.err == "");
    CHECK(result.out == levels);
  }
}

TEST_CASE_FIXTURE(edge_file, "the bfs demo reads edge lists as they are published") {
  const outcome result = bfs(3,
                             "\xEF\xBB\xBF# Nodes: 5\r\n\r\n  7 \t "
                             "18446744073709551615\r\n9\t7\t-1\n7 7\n9 7 # again\n1 2\n9 0",
                             "7");
  CHECK(result.status == 0);
  CHECK(result.out == "0 1\n1 2\n2 1\n");
}

TEST_CASE_FIXTURE(edge_file, "the bfs demo names a bad line, a missing vertex and a missing file") {
  for (const std::string& line : {std::string{"3"},
                                  {"3 x"},
                                  {"-1 2"},
                                  {"1.5 2"},
                                  {"1 2 x"},
                                  {"1,,2"},
                                  {",1,2"},
                                  {"#N/A,2"},
                                  {"18446744073709551616 1"},
                                  std::string(2 << 20, '1')}) {
    const outcome result = bfs(2, "# graph\n\n1 2\n" + line + "\n2 3\n", "1");
    CHECK(result.status == 1);
    CHECK(result.out == "");
    CHECK_HAS(result.err, "bfs: edges, line 4: ");
  }
  CHECK_HAS(bfs(2, "1 2\n", "3").err, "edges has no vertex 3");
  CHECK(bfs(2, "1 2\n", "one").status == 2);
  CHECK_HAS(shell("$troupe run -n 2 $bfs /no/such 1").err, "cannot read /no/such: No such file");
}

TEST_CASE_FIXTURE(edge_file, "the bfs demo reads every usual format of an edge list alike") {
  for (const std::string content :
       {"1 2\n2 3\n3 4\n1 5\n", "# a graph\r1 2\r2 3 # more\r3 4\r1 5\r",
        "Source,Target\r\n1,2\r\n2,3\r\n3,4\r\n1,5",
        "\"from\";\"to\"\n\"1\";\"2\"\n2; 3\n3;4\n1;5\n",
        "from,to,kind\n1,2,old friend\n2,3,\n3,4,kin\n1,5,kin\n",
        "% sym positive\n% 4 5 5\n1 2 1 1136070000\n2 3 1 1136070001\n3 4 2 9\n1 5 1 9\n",
        "%%MatrixMarket matrix coordinate real general\n%\n4 1 4\n2 1 .5\n3 2 1\n4 3 -1\n5 1 2"}) {
    CAPTURE(content);
    const outcome result = bfs(2, content, "1");
    CHECK(result.err == "");
    CHECK(result.out == "0 1\n1 2\n2 1\n3 1\n");
  }
  CHECK_HAS(bfs(2, "%%MatrixMarket matrix array real general\n2 2\n1\n", "1").err, "coordinate");
}

} // namespace
} // namespace troupe::test
