// Collectives among processes.

#include "tests/support/cluster.hpp"

#define COLLECTIVES " '" COLLECTIVE_PROGRAM "' "

namespace troupe::test {
namespace {

TEST_CASE("processes on one host use the driver shm, and on TCP the schedules") {
  CHECK(quietly("$troupe run -n 5" COLLECTIVES "trials") ==
        std::vector<std::string>(5, "5 with shm, 5 with shm"));
  CHECK(quietly("TROUPE_DRIVERS=tcp TROUPE_INTERFACE=lo $troupe run -n 3" COLLECTIVES "trials") ==
        std::vector<std::string>(3, "3 with none, 3 with none"));
}

TEST_CASE("across hosts, collectives take two levels, and the trace says so") {
  NEEDS_CLUSTER();
  const outcome result =
      shell(on_cluster(2, 1, "TROUPE_COLLECTIVE_TRACE=on job 3" COLLECTIVES "trials"));
  CHECK(result.status == 0);
  CHECK(lines_of(result.out) == std::vector<std::string>(6, "6 with none, 3 with shm"));
  CHECK_HAS(result.err, "allreduce of 24 bytes among 6 ranks: two_level, expected to take ");
  CHECK_HAS(result.err, "allreduce of 24 bytes among 3 ranks: the driver shm\n");
  CHECK_HAS(result.err, "a group of 6 does without the collective driver shm");
}

TEST_CASE("a sum of 1e16, 1 and -1e16 has the same bits on every rank and in every run") {
  const std::size_t runs = sanitized ? 1 : 3;
  for (const char* setting :
       {"", "TROUPE_COLLECTIVE_DRIVER=none", "TROUPE_COLLECTIVE_ALGORITHM=flat"}) {
    const auto hashes = quietly(
        fmt::format("for run in $(seq {}); do {} $troupe run -n 6" COLLECTIVES "delayed_sums; done",
                    runs, setting));
    CHECK(hashes == std::vector(6 * runs, hashes.at(0)));
  }
}

TEST_CASE("a rank that is killed in an allreduce fails it on the others, which name that rank") {
  // A survivor that closes at once races with the news of the death, so it is tried many times.
  const std::size_t runs = sanitized ? 3 : 20;
  for (const char* driver : {"auto", "none"})
    CHECK(lines_of(shell(fmt::format("for run in $(seq {}); do TROUPE_COLLECTIVE_DRIVER={} "
                                     "$troupe run -n 4" COLLECTIVES "death; done",
                                     runs, driver))
                       .out) ==
          std::vector(3 * runs, "2 " + make_error_code(errc::peer_lost).message()));
}

TEST_CASE("a multicast whose root or relay is killed fails behind it, and names that rank") {
  for (const auto& [scenario, victim] : {std::pair{"root_death", "0 "}, {"relay_death", "1 "}})
    CHECK(
        lines_of(
            shell(fmt::format("TROUPE_RELAY_MEMORY=0 $troupe run -n 4" COLLECTIVES "{}", scenario))
                .out) == std::vector(2, victim + make_error_code(errc::peer_lost).message()));
}

TEST_CASE("ranks print a disagreement that no later call could report") {
  const std::string said = shell("$troupe run -n 2" COLLECTIVES "two_roots").err;
  CHECK_HAS(said, "had finished here, but ranks disagree on the root");
  CHECK_HAS(said, "in an earlier call, ranks disagree on the root: rank 0 has 0, but rank 1 has 1");
}

} // namespace
} // namespace troupe::test
