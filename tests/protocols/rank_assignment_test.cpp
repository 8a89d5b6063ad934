#include <map>

#include "protocols/rank_assignment.hpp"
#include "tests/support/checks.hpp"

namespace troupe::protocols {
namespace {

using ranks = std::map<std::uint64_t, int>;

TEST_CASE("the bootstrap's host is assigned first, and the parties of one host together") {
  const party own{9, 70, 2, 5, -1};
  rank_assignment assignment{own};
  for (const party& each : {own, {1, 20, 1, 5, -1}, {2, 70, 1, 5, -1}, {3, 20, 1, 5, -1}})
    CHECK(assignment.admit(each) == "");
  CHECK_FALSE(assignment.complete());
  CHECK(assignment.admit(own) == "");
  CHECK(assignment.complete());
  CHECK(assignment.first_ranks() == ranks{{9, 0}, {2, 2}, {1, 3}, {3, 4}});
}

TEST_CASE("a party that does not fit is told why, and one that leaves frees its ranks") {
  const party own{9, 0, 1, 4, 3};
  const party pair{1, 0, 2, 4, 0};
  rank_assignment assignment{own};
  assignment.admit(own);
  CHECK(assignment.admit(pair) == "");
  CHECK_HAS(assignment.admit({2, 0, 1, 5, 2}), "it expects 5 ranks, but the job has 4");
  CHECK_HAS(assignment.admit({2, 0, 2, 4, 2}), "has room for 1");
  CHECK_HAS(assignment.admit({2, 0, 1, 4, -1}), "some do not");
  CHECK_HAS(assignment.admit({2, 0, 1, 4, 4}), "has no rank 4");
  CHECK_HAS(assignment.admit({2, 0, 1, 4, 1}), "rank 1 is taken");
  assignment.remove(pair);
  CHECK(assignment.admit({2, 0, 3, 4, 0}) == "");
  CHECK(assignment.first_ranks() == ranks{{2, 0}, {9, 3}});
}

} // namespace
} // namespace troupe::protocols
