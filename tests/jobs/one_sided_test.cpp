// Lanes, regions and active messages between processes and hosts.

#include "tests/support/cluster.hpp"

namespace troupe::test {
namespace {

using lines = std::vector<std::string>;

TEST_CASE("the lanes of several processes count in one word") {
  CHECK(quietly("$troupe run -n 3 " ONE_SIDED_PROGRAM) == lines{"600"});
}

TEST_CASE("atomics from this host and from another count in one word") {
  NEEDS_CLUSTER();
  CHECK(quietly(on_cluster(2, 1, "job 2 " ONE_SIDED_PROGRAM)) == lines{"800"});
}

TEST_CASE("a death fails the active messages that wait, and frees the regions that it held") {
  for (const std::string drivers : {"shm", "tcp", "ofi"}) {
    const outcome result =
        shell("TROUPE_DRIVERS=" + drivers + " $troupe run -n 2 " ONE_SIDED_PROGRAM " die");
    CHECK(result.out == "peer lost, and released\n");
    CHECK(result.status == 137);
  }
}

} // namespace
} // namespace troupe::test
