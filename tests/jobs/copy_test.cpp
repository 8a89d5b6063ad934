// Copies among processes.

#include "tests/support/launch.hpp"

#define COPIES " '" COPY_PROGRAM "' "

namespace troupe::test {
namespace {

TEST_CASE("a death at either end fails a copy that a third node has ordered, and names the rank") {
  for (const char* driver : {"", "TROUPE_DRIVERS=tcp TROUPE_INTERFACE=lo"})
    for (const int victim : {1, 2})
      CHECK_HAS(shell(fmt::format("{} $troupe run -n 3" COPIES "{}", driver, victim)).out,
                fmt::format("rank 0: copy of 8000 bytes failed: rank {} ", victim));
}

LONG_TEST_CASE("a copy may have more than 2 GiB") {
  CHECK(quietly("$troupe run -n 2" COPIES "huge") == std::vector<std::string>{"2147483748 xx"});
}

TEST_CASE("troupe bench --copies prints its rows") {
  const auto rows = quietly("$troupe bench --copies --plain 256");
  REQUIRE(rows.size() == 12);
  CHECK(rows[10] == "hops 4194304 3 hops");
}

} // namespace
} // namespace troupe::test
