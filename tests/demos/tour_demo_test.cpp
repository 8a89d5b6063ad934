#include "tests/support/launch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("the tour shows actors, a collective, a stream, and a crash that the others survive") {
  const outcome result = shell("$troupe run -n 3 --keep-going $tour");
  CHECK(result.status == 0);
  auto lines = lines_of(result.out);
  REQUIRE(lines.size() == 6);
  CHECK_HAS(lines[4], "receive from rank 2 (tag 0) failed");
  lines.erase(lines.begin() + 4);
  CHECK(lines ==
        std::vector<std::string>{"actors:     the one on rank 1 squares 11 to 121",
                                 "actors:     the one on rank 2 squares 12 to 144",
                                 "collective: the numbers of 3 ranks add up to 3",
                                 "stream:     rank 0 has read 2000000 samples from 2 writers",
                                 "collective: the numbers of 2 ranks add up to 1"});
  CHECK_HAS(shell("$tour").err, "three ranks or more");
}

} // namespace
} // namespace troupe::test
