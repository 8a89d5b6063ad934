// Paths between two hosts that fail, or that heal in time.

#include "tests/support/cluster.hpp"

namespace troupe::test {
namespace {

/// Runs `mishap` amid the collectives of two ranks, and returns how they have ended. `drop MATCH`
/// loses those packets on their way in to both hosts, and `heal` stops that.
std::vector<std::string> reduce_through(int rails, const std::string& settings,
                                        const std::string& mishap) {
  return sorted(quietly(on_cluster(2, rails,
                                   fmt::format(R"(
    drop() {{ for host in 1 2; do on $host nft "add table inet chaos
      add chain inet chaos in {{ type filter hook input priority 0; }}
      add rule inet chaos in $1 drop"; done; }}
    heal() {{ for host in 1 2; do on $host nft flush ruleset; done; }}
    {} job 1 --keep-going $chaos reduce 100000 /run/stop > /run/log & running=$!
    until [[ $(grep -cs begun /run/log) == 2 ]]; do sleep 0.02; done
    {}
    wait $running && grep -v begun /run/log)",
                                               settings, mishap))));
}

const std::vector<std::string> both_alone{"1 go on without 0", "1 go on without 1"};

TEST_CASE("the failure of either of two rails ends the link at both ends") {
  NEEDS_NFTABLES();
  for (const std::string rail : {"eth0", "eth1"})
    CHECK(reduce_through(2, "TROUPE_FAILURE_TIMEOUT=2s", "drop 'iifname " + rail + "'") ==
          both_alone);
}

TEST_CASE("the failure of any one connection ends the link at both ends") {
  NEEDS_NFTABLES();
  for (const int which : {1, 2})
    CHECK(reduce_through(1, "TROUPE_FAILURE_TIMEOUT=2s",
                         fmt::format(R"(
      list() {{ on 1 ss -Htn state established; }}
      until (($(list | wc -l) == 2)); do sleep 0.02; done
      ports=$(list | awk 'NR == {} {{ sub(".*:", "", $3); sub(".*:", "", $4); print $3 "," $4 }}')
      drop "tcp sport {{ $ports }} tcp dport {{ $ports }}")",
                                     which)) == both_alone);
}

/// Without a cap, TCP tries again after 3.1 s and then after 6.3 s, which is past the timeout.
void check_short_cut(const std::string& environment) {
  CHECK(reduce_through(1, "TROUPE_FAILURE_TIMEOUT=5500ms " + environment,
                       "drop 'iifname eth0'; sleep 3.6; heal; sleep 4; touch /run/stop") ==
        std::vector<std::string>(2, "2 go on without "));
}

LONG_TEST_CASE("a cut that is shorter than the timeout loses nobody") {
  NEEDS_NFTABLES();
  check_short_cut("");
}

LONG_TEST_CASE(
    "a cut that is shorter than the timeout loses nobody, although TCP backs off past it") {
  NEEDS_NFTABLES();
  SKIP_UNLESS(!sanitized, "a sanitizer must be the first library");
  check_short_cut("LD_PRELOAD='" OLD_KERNEL "'");
}

TEST_CASE("a first message waits out a cut in which no host answers") {
  NEEDS_CLUSTER();
  CHECK(quietly(on_cluster(2, 1, R"(
    job 1 $rank gated_exchange /run/gate &
    hold 2; ip link set port0-2 nomaster; on 1 ip neighbour flush all; on 2 ip neighbour flush all
    release; sleep 4; ip link set port0-2 master switch0
    hold 2; release; wait $!)"))
            .size() == 4);
}

} // namespace
} // namespace troupe::test
