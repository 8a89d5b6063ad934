// Jobs on RDMA devices. CTest runs these under tests/soft-roce.

#include "tests/support/chaos.hpp"
#include "tests/support/job.hpp"
#include "tests/support/process_status.hpp"
#include "tests/support/rdma.hpp"

#define NEEDS_RDMA() SKIP_UNLESS(wants_rdma(), "it runs under tests/soft-roce")

namespace troupe::test {
namespace {

/// Root may lock any amount, unless it gives that up.
std::string with_lock_limit(int kib, const std::string& command) {
  return fmt::format("ulimit -l {}; setpriv --bounding-set -ipc_lock env {}", kib, command);
}

/// How much of this process's memory is registered with a NIC.
std::size_t pinned_bytes() {
  return static_cast<std::size_t>(status_kib("VmPin:")) << 10;
}

TEST_SUITE_BEGIN("rdma");

TEST_CASE("processes exchange messages over verbs, directly and through libfabric") {
  NEEDS_RDMA();
  for (const char* settings : {"TROUPE_DRIVERS=verbs",
                               "TROUPE_DRIVERS=verbs TROUPE_IBV_TD_STRATEGY=per_qp "
                               "TROUPE_RDV_PROTOCOL=writeimm TROUPE_USE_REG_CACHE=off",
                               "TROUPE_DRIVERS=ofi TROUPE_OFI_PROVIDER_NAME='verbs;ofi_rxm'"})
    CHECK(quietly(fmt::format("{} $troupe run -n 3 $rank exchange", settings)).size() == 3);
}

TEST_CASE("under libfabric's verbs, the NIC no longer has a region that has been released") {
  NEEDS_RDMA();
  const job ranks{
      2, {{{"drivers", "ofi"}, {"ofi_provider_name", "verbs;ofi_rxm"}, {"use_reg_cache", "off"}}}};
  catch_up(ranks[0], ranks[1]);
  const std::size_t before = pinned_bytes();
  bytes memory(32 << 20);
  region exposed = ranks[1].expose(memory);
  finish(ranks[0].put(exposed.key(), 0, pattern(8)));
  CHECK(pinned_bytes() >= before + memory.size());
  finish(exposed.release());
  catch_up(ranks[0], ranks[1]);
  CHECK(pinned_bytes() < before + memory.size());
  CHECK(std::getenv("FI_MR_CACHE_MAX_COUNT") == nullptr);
}

TEST_CASE("verbs is chosen over libfabric, on the GID with an IP address") {
  NEEDS_RDMA();
  const std::string links = shell("TROUPE_DRIVERS=ofi,verbs $troupe run -n 2 $troupe info").out;
  CHECK_HAS(links, "to verbs:rxe0:1 over RoCE v2:");
  CHECK_HAS(links, "verbs:rxe0:1 is quicker");
  CHECK_HAS(shell("TROUPE_DRIVERS=verbs TROUPE_IBV_GID_IDX=0 $troupe info").out,
            "link-local RoCE v2");
}

TEST_CASE("an absent RDMA device or GID is an error that lists those present") {
  NEEDS_RDMA();
  CHECK_HAS(shell("TROUPE_DRIVERS=verbs TROUPE_INTERFACE=mlx5_0 $rank nothing").err, "rxe0");
  CHECK_HAS(shell("TROUPE_DRIVERS=verbs TROUPE_IBV_GID_IDX=9 $rank nothing").err,
            "rxe0:1 (its GID indexes are: 0, 1)");
}

TEST_CASE("with little memory to lock, verbs copies through its packets or names the limit") {
  NEEDS_RDMA();
  const std::string job = "TROUPE_DRIVERS=verbs $troupe run -n 2 $rank exchange";
  CHECK(quietly(with_lock_limit(4096, job)).size() == 2);
  const outcome refused = shell(with_lock_limit(64, job));
  CHECK(refused.status == 1);
  CHECK_HAS(refused.err, "for rxe0 (limit is 64 KiB); raise it with ulimit -l");
}

TEST_CASE("over verbs, a death in the middle of a transfer fails it on the other side") {
  NEEDS_RDMA();
  for (const char* protocol : {"read", "write"}) {
    for (const int victim : {0, 1}) {
      const outcome result = shell(fmt::format("TROUPE_DRIVERS=verbs TROUPE_RDV_PROTOCOL={} "
                                               "$troupe run -n 2 $rank death_in_transfer {}",
                                               protocol, victim));
      CHECK(result.status == 128 + SIGALRM);
      CHECK_HAS(result.err, fmt::format("failed: rank {} ", victim));
    }
  }
}

TEST_CASE("over verbs, survivors go on after SIGKILL or SIGSTOP at a random moment") {
  NEEDS_RDMA();
  for (unsigned seed = 0; const char* kind : kinds_of_traffic)
    check_survival(kind, "verbs", SIGKILL, ++seed);
  // Emulation can hold up a healthy rank for seconds.
  check_survival("accesses", "verbs", SIGSTOP, 1, "10s");
}

TEST_CASE("an idle rank sleeps on its completion channel") {
  NEEDS_RDMA();
  // Emulation makes each wake-up dear, so this only tells sleeping from polling.
  const auto usage = quietly("TROUPE_DRIVERS=verbs $troupe run -n 2 $rank idle 3");
  REQUIRE(usage.size() == 2);
  for (const std::string& line : usage)
    CHECK(std::stod(line) < 5);
}

TEST_SUITE_END();

} // namespace
} // namespace troupe::test
