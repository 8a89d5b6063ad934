// Messages between real processes.

#include <csignal>

#include "tests/support/launch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("jobs of 1, 2, 3 and 8 processes exchange messages and reduce") {
  for (const std::size_t size : {1U, 2U, 3U, 8U}) {
    std::vector<std::string> expected;
    for (std::size_t rank = 0; rank < size; ++rank)
      expected.push_back(fmt::format("rank {} of {} is done", rank, size));
    CHECK(sorted(quietly(fmt::format("$troupe run -n {} $rank exchange", size))) == expected);
  }
  CHECK(quietly("$rank exchange") == std::vector<std::string>{"rank 0 of 1 is done"});
}

LONG_TEST_CASE("a message of 2 GiB and 100 bytes arrives whole") {
  SKIP_UNLESS(!sanitized, "it moves gigabytes");
  // Twice what it needs, since other tests run beside it.
  SKIP_UNLESS(shell("awk '/MemAvailable/ { exit $2 < 9 * 2 ^ 20 }' /proc/meminfo").status == 0,
              "less than 9 GiB of memory is free");
  for (const char* way : {"SHM_DETOUR=off", "SHM_DETOUR=on", "DRIVERS=tcp"})
    CHECK(quietly(fmt::format("TROUPE_{} $troupe run -n 2 $rank huge", way)) ==
          std::vector<std::string>{"2147483748"});
}

TEST_CASE("the kernel copies a large message, unless its memory came from allocate") {
  CHECK(shell("$troupe run -n 2 $rank kernel_copy_fatal heap").status == 128 + SIGSYS);
  quietly("$troupe run -n 2 $rank kernel_copy_fatal allocated");
}

TEST_CASE("flooding a receiver that sleeps throttles the sender, bounds memory and loses nothing") {
  SKIP_UNLESS(!sanitized, "a sanitizer keeps freed memory");
  const auto growth = quietly("$troupe run -n 2 $rank flood");
  REQUIRE(growth.size() == 2);
  for (const std::string& kib : growth)
    CHECK(std::stol(kib) < 8 << 10);
}

TEST_CASE("a dead peer fails the requests that involve it, and the rest goes on") {
  const outcome result = shell("$troupe run -n 3 $rank death");
  CHECK(result.status == 128 + SIGKILL);
  CHECK(result.err == "troupe: rank 1 was killed by signal 9 (Killed)\n");
  CHECK(lines_of(result.out).size() == 7);
  CHECK_HAS(result.out, "recv: rank 0: receive from rank 1 (tag 2) failed: rank 1 ");
  CHECK_HAS(result.out, "survivor: 2\n");
}

TEST_CASE("a death in the middle of a transfer fails it on the other side") {
  for (const char* detour : {"off", "on"}) {
    for (const int victim : {0, 1}) {
      const outcome result = shell(fmt::format(
          "TROUPE_SHM_DETOUR={} $troupe run -n 2 $rank death_in_transfer {}", detour, victim));
      CHECK(result.status == 128 + SIGALRM);
      CHECK_HAS(result.err, fmt::format("failed: rank {} ", victim));
    }
  }
}

TEST_CASE("a rank that ends before it has made a node fails those that wait for anyone") {
  CHECK_HAS(shell("echo | $troupe run -n 2 bash -c 'read || exec $rank hear_anyone'").err,
            "rank 0 has ended");
}

TEST_CASE("a failure that nobody waits for is printed") {
  CHECK_HAS(shell("$rank unobserved_failure").err, "there is no rank 1");
}

} // namespace
} // namespace troupe::test
