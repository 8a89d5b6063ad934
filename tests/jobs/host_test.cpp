// Jobs on hosts that are restricted in the ways that containers and clusters are.

#include <csignal>
#include <sstream>

#include "tests/support/launch.hpp"

namespace troupe::test {
namespace {

constexpr const char* isolated = "unshare --user --map-root-user";

bool allowed(const std::string& namespaces) {
  return shell(fmt::format("{} {} true", isolated, namespaces)).status == 0;
}

TEST_CASE("a job needs no room in /dev/shm and leaves no file there") {
  SKIP_UNLESS(allowed("--mount"), "this host allows no mount namespace");
  CHECK(quietly(fmt::format("{} --mount bash -ec 'mount -t tmpfs -o size=1m none /dev/shm;"
                            "$troupe run -n 4 $rank exchange; ls -A /dev/shm'",
                            isolated))
            .size() == 4);
}

TEST_CASE("eight ranks work when they find a quota of half a core") {
  SKIP_UNLESS(allowed("--mount"), "this host allows no mount namespace");
  const auto printed = quietly(fmt::format(
      "{} --mount bash -ec 'mount -t tmpfs none /sys/fs/cgroup; cd /sys/fs/cgroup; mkdir cpu;"
      "echo 50000 100000 | tee cpu.max > cpu/cpu.max; $troupe info | grep quota;"
      "$troupe run -n 8 $rank exchange'",
      isolated));
  CHECK(printed.size() == 9);
  CHECK_HAS(printed.at(0), "0.5 cores");
}

TEST_CASE("a job needs no network, and no hostname that resolves") {
  SKIP_UNLESS(allowed("--net --uts"), "this host allows no network namespace");
  CHECK(quietly(fmt::format("{} --net --uts bash -ec 'hostname nowhere.invalid;"
                            "$troupe run -n 2 $rank exchange'",
                            isolated))
            .size() == 2);
}

TEST_CASE("ranks in PID namespaces of their own never read the wrong process") {
  SKIP_UNLESS(allowed("--pid --fork --mount-proc"), "this host allows no PID namespace");
  CHECK(quietly(fmt::format("{} $troupe run -n 2 unshare --pid --fork --mount-proc $rank exchange",
                            isolated))
            .size() == 2);
}

TEST_CASE("where the kernel refuses to copy between processes, messages arrive quietly") {
  CHECK(quietly("$troupe run -n 2 $rank exchange_denied both").size() == 2);
  CHECK(quietly("$troupe run -n 2 $rank exchange_denied writes").size() == 2);
}

TEST_CASE("killing every rank, at any moment of its start, leaves nothing behind") {
  const scratch_folder folder;
  for (int milliseconds = 0; milliseconds < 60; milliseconds += 4) {
    // Each rank is the shell, and starts its own killer.
    const outcome result = shell(fmt::format("cd '{}'; export TMPDIR=$PWD HOME=$PWD;"
                                             "$troupe run -n 3 bash -c 'echo $$; (sleep 0.{:03}; "
                                             "kill -9 $$) & exec $rank pid_then_wait'",
                                             folder.path().string(), milliseconds));
    CHECK(result.status == 128 + SIGKILL);
    for (const std::string& pid : lines_of(result.out))
      CHECK(ends(std::stoi(pid)));
  }
  CHECK(std::filesystem::is_empty(folder.path()));
  quietly("$troupe run -n 3 $rank nothing");
}

TEST_CASE("an idle rank uses under 1% of a core and under 32 MiB") {
  SKIP_UNLESS(!sanitized, "a sanitizer takes memory of its own");
  const auto usage = quietly("$troupe run -n 2 $rank idle 3");
  REQUIRE(usage.size() == 2);
  for (const std::string& line : usage) {
    double percent = 100;
    long kib = 0;
    std::istringstream{line} >> percent >> kib;
    CHECK(percent < 1);
    CHECK(kib < 32 << 10);
  }
}

TEST_CASE("a process that another launcher started refuses to be a job of one") {
  for (const char* variables :
       {"SLURM_NTASKS=4", "SLURM_NTASKS=4 SLURM_PROCID=2 SLURM_JOB_ID=7",
        "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_SUBMIT_DIR=/ SLURM_GTIDS=0"}) {
    const outcome result = shell(fmt::format("{} $rank exchange", variables));
    CHECK(result.status == 1);
    CHECK_HAS(result.err, "Slurm started 4 tasks");
    CHECK_HAS(result.err, "--mpi=pmix");
  }
  CHECK_HAS(shell("OMPI_COMM_WORLD_SIZE=2 $rank nothing").err, "without PMIx");
  quietly("SLURM_NTASKS=4 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 $rank nothing");
  quietly("SLURM_NTASKS=4 SLURM_SUBMIT_DIR=/ SLURM_GTIDS=0 SLURM_PROCID=0 $rank nothing");
  quietly("SLURM_NTASKS=4 $troupe run -n 2 $rank nothing");
}

TEST_CASE("an absent provider, interface or driver is an error that lists those present") {
  for (const auto& [setting, problem, present] :
       {std::tuple{"OFI_PROVIDER_NAME=pigeon",
                   "is \"pigeon\", but the providers here are: ", "tcp;ofi_rxm"},
        {"INTERFACE=eth77", "names \"eth77\", but this host has only ", "lo"},
        {"DRIVERS=ofi:eth77", "names ofi:eth77, but there is no such rail", "ofi:lo"}}) {
    const outcome result = shell(fmt::format("TROUPE_{} $rank nothing", setting));
    CHECK(result.status == 1);
    CHECK_HAS(result.err, problem);
    CHECK_HAS(result.err, present);
  }
}

TEST_CASE("a host without RDMA says so only when verbs is asked for") {
  SKIP_UNLESS(!std::filesystem::exists("/sys/class/infiniband"), "this host has RDMA");
  quietly("$troupe info");
  CHECK_HAS(shell("TROUPE_DRIVERS=verbs $rank nothing").err, "this host has no RDMA device");
}

TEST_CASE("loading libfabric leaves the application's signals alone") {
  quietly("TROUPE_DRIVERS=ofi $troupe run -n 2 $rank default_handlers");
}

TEST_CASE("a rank has one node, and a process without the launcher's socket has none") {
  CHECK_HAS(shell("$troupe run -n 1 $rank second_node").err, "already made its node");
  CHECK_HAS(shell("TROUPE_JOB=1:2 $rank nothing").err, "no such socket");
}

} // namespace
} // namespace troupe::test
