#include <random>

#include "tests/support/launch.hpp"

namespace troupe::test {
namespace {

std::string checksum_of(int ranks, const std::string& losses, const char* drivers = "shm") {
  const std::string command = fmt::format("TROUPE_DRIVERS={} $troupe run -n {} --keep-going {} {}",
                                          drivers, ranks, STENCIL_PROGRAM, losses);
  CAPTURE(command);
  const outcome result = shell(command);
  REQUIRE(result.status == 0);
  return lines_of(result.out).back();
}

TEST_CASE("the stencil demo prints the checksum of an undisturbed run, whichever ranks it loses") {
  const std::string undisturbed = checksum_of(1, "");
  CHECK_HAS(undisturbed, "checksum ");
  CHECK(checksum_of(3, "") == undisturbed);
  CHECK(checksum_of(4, "0@0 1@0 3@399") == undisturbed);
  std::mt19937 random{1};
  for (int run = 0; run < (sanitized ? 1 : 4); ++run)
    CHECK(checksum_of(6, fmt::format("{}@{} {}@{}", run, random() % 400, 5 - run,
                                     random() % 400)) == undisturbed);
  CHECK(shell(STENCIL_PROGRAM " 1@x").status == 2);
}

TEST_CASE("the stencil demo regains its size after each loss") {
  const outcome result = shell("$troupe run -n 3 --keep-going " STENCIL_PROGRAM " 0@30 1@90 2@150");
  CHECK(result.status == 0);
  CHECK_HAS(result.out, "3 ranks go on from step 20\n");
  CHECK_HAS(result.out, "3 ranks go on from step 140\n");
  CHECK_HAS(result.out, checksum_of(1, ""));
}

} // namespace
} // namespace troupe::test
