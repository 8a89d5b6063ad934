// Processes that are not as one would assume: forked, frozen, short of something, or on their way
// out.

#include "tests/support/cluster.hpp"
#include "tests/support/service_script.hpp"

namespace troupe::test {
namespace {

using texts = std::vector<std::string>;

/// Nothing but the scenario may end a wait.
std::string job_of(const std::string& options, const std::string& scenario,
                   const std::string& variables = "") {
  return fmt::format("TROUPE_FAILURE_TIMEOUT=1h TROUPE_CLOSE_TIMEOUT=1h {} $troupe run {} {} {}",
                     variables, options, PROCESS_PROGRAM, scenario);
}

constexpr std::array shm_and_tcp{"TROUPE_DRIVERS=shm", "TROUPE_DRIVERS=tcp"};

TEST_CASE("no descriptor takes the place of a standard stream that is closed") {
  for (const char* drivers : shm_and_tcp)
    quietly(job_of("-n 2", "closed_streams", drivers));
}

TEST_CASE("a forked child's copy of a node does nothing, also when it exits") {
  SKIP_UNLESS(!sanitized, "a sanitizer takes the parent's memory for the child's leak");
  for (const char* drivers : shm_and_tcp)
    quietly(job_of("-n 2", "child_exits", drivers));
}

TEST_CASE("a rank that fails with a send pending ends the job with its own status") {
  for (int run = 0; run < (sanitized ? 4 : 30); ++run)
    REQUIRE(shell(job_of("-n 4", "leave_with_send")).status == 3);
  CHECK(shell(job_of("-n 2", "throw_with_send")).status == 3);
}

TEST_CASE("sends that have succeeded arrive, although their rank exits with its node open") {
  for (const std::string driver : {"shm", "tcp", "ofi"})
    for (const char* scenario : {"exit_after_sends", "exit_after_sends in_a_handler"})
      quietly(job_of("-n 2", scenario, "TROUPE_DRIVERS=" + driver));
}

TEST_CASE("an exit from a handler, or from a signal amid a wait, does not wait for a global node") {
  SKIP_UNLESS(!sanitized, "a sanitizer takes the interrupted call's memory for a leak");
  for (const char* drivers : shm_and_tcp)
    for (const char* scenario : {"exit_inside", "exit_inside 200", "exit_inside 100000"})
      CHECK(shell(job_of("-n 2", scenario, drivers)).status == 0);
}

TEST_CASE("an exit says that it loses a send which no receive has taken") {
  CHECK_HAS(shell(job_of("-n 2", "exit_with_send")).err,
            "rank 1: its exit loses the unfinished sends (1)");
}

TEST_CASE("running out of memory while messages arrive is an error that names the limit") {
  SKIP_UNLESS(!sanitized, "a sanitizer has a heap of its own");
  const texts said = quietly(job_of("-n 2", "exhaust_memory", "TROUPE_CREDIT=1g"));
  REQUIRE(said.size() == 1);
  CHECK_HAS(said[0], "rank 0 has run out of memory (ulimit -v is ");
}

TEST_CASE("a rank that is out of descriptors takes its callers later, or tells them the limit") {
  SKIP_UNLESS(!sanitized, "a sanitizer needs descriptors of its own");
  CHECK(lines_from("ulimit -n 300;" + job_of("-n 2", "exhaust_descriptors 500")) == texts{"sent"});
  const outcome refused = run_script("ulimit -n 300;" + job_of("-n 2", "exhaust_descriptors 1500",
                                                               "TROUPE_CONNECT_TIMEOUT=200ms"));
  CHECK(refused.out == "refused\n");
  CHECK_HAS(refused.err,
            "refused the link: it cannot accept a peer: Too many open files (ulimit -n is 300)");
}

TEST_CASE("under any resource limit a node works or throws, and no signal ends it") {
  SKIP_UNLESS(!sanitized, "a sanitizer takes memory of its own");
  const auto check_under = [](const std::string& limit) {
    const outcome result = shell(fmt::format("ulimit {}; {} allocate", limit, PROCESS_PROGRAM));
    INFO(limit, ": ", result.err);
    // The loader's own failure is 127.
    CHECK((result.status <= 1 || result.status == 127));
    if (result.status == 1)
      CHECK_HAS(result.err, "ulimit " + limit.substr(0, 2));
    return result.status;
  };
  CHECK(check_under("-f 100") == 1);
  for (int descriptors = 4; descriptors < 16; ++descriptors)
    check_under(fmt::format("-n {}", descriptors));
  for (int mib = 20; mib < 400; mib += 10)
    for (const char flag : {'v', 'd'})
      check_under(fmt::format("-{} {}", flag, mib << 10));
}

TEST_CASE("every call ends at its deadline while its peer is frozen, and the link goes on") {
  for (const char* drivers : shm_and_tcp)
    quietly(job_of("-n 2", "frozen_peer", drivers));
}

TEST_CASE("a long send that times out amid its payload copies nothing, and its receive fails") {
  for (const char* drivers : shm_and_tcp)
    quietly(job_of("-n 2", "frozen_amid_send", drivers));
}

TEST_CASE("a copy or a relayed multicast ends at its deadline while a peer is frozen") {
  for (const char* drivers : shm_and_tcp) {
    quietly(job_of("-n 2", "frozen_in_copies", drivers));
    quietly(job_of("-n 3", "frozen_relay", drivers));
  }
}

TEST_CASE("a peer that thaws after a close has given it up writes nothing") {
  for (const char* drivers : {"TROUPE_SHM_DETOUR=off", "TROUPE_DRIVERS=tcp"}) {
    for (const std::string kind : {"put", "send"}) {
      INFO(kind, " with ", std::string{drivers});
      CHECK(shell(job_of("-n 2 --keep-going", "late_write " + kind, drivers)).out == "untouched\n");
    }
  }
}

TEST_CASE("a death amid a long allreduce is a loss, and no disagreement") {
  for (int run = 0; run < 5; ++run)
    CHECK(shell(job_of("-n 3 --keep-going", "death_in_allreduce")).status == 0);
}

TEST_CASE("a rank that closes its node and then fails ends the others' receives from any source") {
  for (const char* drivers : shm_and_tcp) {
    const outcome result = shell(job_of("-n 3 --keep-going", "close_and_fail", drivers));
    CHECK(result.status == 3);
    CHECK(result.out == "told\ntold\n");
  }
}

TEST_CASE("each group hears of a loss once, and later receives from any source go on") {
  for (int run = 0; run < 10; ++run) {
    const outcome result = shell(job_of("-n 3 --keep-going", "loss_once"));
    INFO(result.err);
    CHECK(result.status == 0);
  }
}

TEST_CASE("a death just after the start is noticed, also as its watchers close") {
  NEEDS_CLUSTER();
  CHECK(lines_of(shell(on_cluster(6, 1,
                                  "export TROUPE_FAILURE_TIMEOUT=1h; for run in 1 2 3; do job 1 "
                                  "--keep-going " PROCESS_PROGRAM " die_at_once || true; done"))
                     .out) == texts(3, "noticed"));
}

LONG_TEST_CASE("a job under valgrind is clean") {
  SKIP_UNLESS(!sanitized, "a sanitizer and valgrind exclude each other");
  quietly(job_of("-n 2 valgrind -q --error-exitcode=9", "receive_fresh",
                 "TROUPE_SHM_DETOUR=off HWLOC_COMPONENTS=-x86"));
}

TEST_CASE("a report of a stall lists the messages that wait, and names their group") {
  const std::string report = shell(job_of("-n 2", "wrong_tag", "TROUPE_STALL_TIMEOUT=100ms")).err;
  CHECK_HAS(
      report,
      R"(receive from rank 0 (tag 7) (in the subgroup "turned", whose rank 0 is world rank 1))");
  CHECK_HAS(report,
            R"(unreceived: a message of 4 bytes from rank 0 (tag 8) (in the subgroup "turned")");
}

} // namespace
} // namespace troupe::test
