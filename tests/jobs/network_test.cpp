// Jobs across network namespaces.

#include "protocols/profile.hpp"
#include "tests/support/cluster.hpp"
#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

TEST_CASE("six ranks on three hosts use shared memory and the network in one job") {
  NEEDS_CLUSTER();
  CHECK(quietly(on_cluster(3, 1, "job 2 $rank exchange")).size() == 6);
  const std::string links = single_spaced(shell(on_cluster(3, 1, "job 2 $troupe info")).out);
  for (const char* part : {"rank 2 to rank 3 rail shm to shm", "up to 16 KiB eager on shm",
                           "not tcp:eth0 the peer is on this host",
                           "rank 2 to ranks 0, 1, 4, 5 rail tcp:eth0 to tcp:eth0, encrypted",
                           "up to 64 KiB eager on tcp:eth0",
                           "above that rendezvous by write with immediate on tcp:eth0",
                           "not shm the peer is on another host", "not verbs "})
    CHECK_HAS(links, part);
}

TEST_CASE("two rails share the large messages, by every protocol") {
  NEEDS_CLUSTER();
  for (const char* protocol : {"write", "writeimm", "stream", "read TROUPE_DRIVERS=ofi"}) {
    const auto printed =
        quietly(on_cluster(2, 2,
                           fmt::format("TROUPE_RDV_PROTOCOL={} job 1 $rank exchange > /dev/null &&"
                                       "on 1 awk '/eth[01]:/ {{ print $2 }}' /proc/net/dev",
                                       protocol)));
    REQUIRE(printed.size() == 2);
    for (const std::string& received : printed)
      CHECK(std::stol(received) > 4'000'000);
  }
}

TEST_CASE("calibration finds a throttled rail, and later jobs use its figures") {
  NEEDS_CLUSTER();
  const scratch_folder folder;
  const outcome result = shell(on_cluster(2, 2,
                                          fmt::format(R"(
    export XDG_CONFIG_HOME='{}'; unset TROUPE_PROFILE
    for h in 1 2; do on $h tc qdisc add dev eth1 root tbf rate 200mbit burst 64k limit 8m; done
    job 1 $troupe calibrate && job 1 $troupe info)",
                                                      folder.path().string())));
  CHECK(result.err == "");
  const protocols::profile saved = protocols::parse_profile(folder.read("troupe/profile.json"));
  CHECK(saved.size() == 3);
  CHECK(saved.at("memcpy").bandwidth > saved.at("tcp:eth1").bandwidth);
  // The throttle allows 25 MB/s, however quick the machine is.
  CHECK(saved.at("tcp:eth1").bandwidth < 30'000'000);
  CHECK_HAS(result.out, "GB/s, measured");
  CHECK(result.out.find("declared") == std::string::npos);
}

TEST_CASE("small messages take the NIC that hwloc finds nearest") {
  NEEDS_CLUSTER();
  SKIP_UNLESS(shell("taskset -c 0 true && taskset -c 1 true").status == 0,
              "it needs processors 0 and 1");
  for (const int core : {0, 1})
    CHECK_HAS(
        shell(on_cluster(
                  2, 2,
                  fmt::format(
                      "job 1 env HWLOC_THISSYSTEM=1 HWLOC_XMLFILE='{}/tests/jobs/two_packages.xml' "
                      "taskset -c {} $troupe info",
                      SOURCE_FOLDER, core)))
            .out,
        fmt::format("eager on tcp:eth{}", core));
}

TEST_CASE("the interface setting keeps all traffic off the other interfaces") {
  NEEDS_CLUSTER();
  const auto printed = quietly(on_cluster(2, 2, R"(
    TROUPE_INTERFACE=' ETH1' address=10.1.0.1:7000 job 1 $rank gated_exchange /run/gate > /dev/null &
    hold 2; release; hold 2
    on 1 ss -Htan | grep -cE '10\.0\.0|fd00::'; on 1 ss -Htan | grep -q 10.1.0.2 && echo used
    release; wait $!)"));
  CHECK(printed == std::vector<std::string>{"0", "used"});
}

TEST_CASE("hosts with bridges at the same private addresses use the interface that reaches") {
  NEEDS_CLUSTER();
  const outcome result = shell(on_cluster(2, 1, R"(
    for h in 1 2; do
      on $h ip link add name docker0 up type bridge
      on $h ip address add 172.17.0.1/16 dev docker0
      on $h ip address add 172.18.0.$h/16 dev docker0
    done
    job 1 $rank exchange && job 1 $troupe info)"));
  CHECK(result.status == 0);
  CHECK_HAS(result.out, "eager on tcp:eth0");
  CHECK_HAS(single_spaced(result.out), "not tcp:docker0 no route leads from docker0");
}

TEST_CASE("a job runs on IPv6 alone") {
  NEEDS_CLUSTER();
  CHECK(quietly(on_cluster(2, 1, R"(
    for h in 1 2; do on $h ip -4 address flush dev eth0; done
    address='[fd00::1]:7000' job 1 $rank exchange)"))
            .size() == 2);
}

TEST_CASE("hosts of mixed families connect where they can, and name both addresses where not") {
  NEEDS_CLUSTER();
  const outcome result = shell(on_cluster(3, 1, R"(
    on 2 ip -6 address flush dev eth0; on 3 ip -4 address flush dev eth0
    export TROUPE_JOB_SIZE=3; h=0
    for at in '[::]' 10.0.0.1 '[fd00::1]'; do
      TROUPE_RANK=$h TROUPE_JOIN=$at:7000 on $((h + 1)) $rank greet_all &
      ((++h))
    done; wait)"));
  CHECK_HAS(result.out, "rank 0 heard rank 1");
  CHECK_HAS(result.out, "rank 0 heard rank 2");
  CHECK_HAS(result.out, "rank 2 cannot be reached: tried [fd00::3]:");
  CHECK_HAS(result.out, "this host has 10.0.0.2");
}

TEST_CASE("a peer that does not answer times out, and the error names its addresses") {
  NEEDS_NFTABLES();
  // Ranks dial as they start, so only the bootstrap's port is ever open.
  const outcome result = shell(on_cluster(2, 1, R"(
    firewall 1 7000; firewall 2 7000
    TROUPE_CONNECT_TIMEOUT=300ms job 1 $rank exchange)"));
  CHECK(result.status == 1);
  for (const char* part :
       {"rank 1 cannot be reached: tried ", "10.0.0.2:", "[fd00::2]:", "(timed out after 300 ms)"})
    CHECK_HAS(result.err, part);
}

TEST_CASE("strangers that hang up, stay silent or send junk are dropped, and the job goes on") {
  NEEDS_CLUSTER();
  CHECK(quietly(on_cluster(2, 1, R"(
    pester() {
      for port in $(on 1 ss -Hltn4 | awk '{ sub(".*:", "", $4); print $4 }'); do
        on 2 bash -c "to=/dev/tcp/10.0.0.1/$port; : > \$to; head -c 3 /dev/zero > \$to
                      yes junk | head -c 9000 > \$to; exec 3> \$to; sleep 200 &
                      echo \$! >> /run/silent" > /dev/null 2>&1
      done
    }
    start() { on $1 $troupe run -n 1 --join 10.0.0.1:7000 --job-size 2 $rank gated_exchange /run/gate; }
    start 1 & first=$!
    until on 1 ss -Hltn | grep -q :7000; do :; done
    pester
    start 2 & second=$!
    for _ in 1 2; do hold 2; (release; pester); release; done
    wait $first && wait $second && (($(wc -l < /run/silent) == 3)) && xargs kill < /run/silent)"))
            .size() == 4);
}

TEST_CASE("a silent caller is dropped after the connect timeout") {
  NEEDS_CLUSTER();
  quietly(on_cluster(2, 1, R"(
    TROUPE_CONNECT_TIMEOUT=3s job 1 $rank gated_exchange /run/gate > /dev/null &
    hold 2
    port=$(on 1 ss -Hltn4 | awk '{ sub(".*:", "", $4); print $4 }')
    on 2 timeout 60 bash -c "cat < /dev/tcp/10.0.0.1/$port"; status=$?
    release; hold 2; release; wait; exit $status)"));
}

TEST_CASE("a death on another host fails the transfer, whichever end dies") {
  NEEDS_CLUSTER();
  for (const char* protocol :
       {"writeimm", "stream", "read TROUPE_DRIVERS=ofi", "write TROUPE_DRIVERS=ofi"}) {
    for (const int victim : {0, 1}) {
      const outcome result =
          shell(on_cluster(2, 1,
                           fmt::format("TROUPE_RDV_PROTOCOL={} job 1 $rank death_in_transfer {}",
                                       protocol, victim)));
      CHECK_HAS(result.err, fmt::format("troupe: rank {} was killed by signal 14", victim));
      CHECK_HAS(result.err, fmt::format("failed: rank {} has ended", victim));
    }
  }
}

TEST_CASE("an abort ends the ranks of every host") {
  NEEDS_CLUSTER();
  const outcome result = shell(on_cluster(3, 1, "job 2 $rank abort 7"));
  CHECK(result.status == 7);
  CHECK(lines_of(result.err) ==
        std::vector<std::string>(3, "troupe: rank 1 aborted the job with code 7"));
}

TEST_CASE("a rank that exits right after sending loses nothing") {
  NEEDS_CLUSTER();
  CHECK(quietly(on_cluster(2, 2, R"(
    on 1 tc qdisc add dev eth0 root tbf rate 100mbit burst 16k limit 8m
    TROUPE_RDV_PROTOCOL=stream job 1 $rank send_and_exit)")) ==
        std::vector<std::string>{"all 100 came"});
}

TEST_CASE("an idle rank with a network link uses under 1% of a core") {
  NEEDS_CLUSTER();
  SKIP_UNLESS(!sanitized, "a sanitizer takes time of its own");
  const auto usage = quietly(on_cluster(2, 1, "job 1 $rank idle 3"));
  REQUIRE(usage.size() == 2);
  for (const std::string& line : usage)
    CHECK(std::stod(line) < 1);
}

LONG_TEST_CASE(
    "libfabric's shm provider links processes by every protocol, and refuses one process") {
  for (const char* protocol : {"read", "write", "writeimm", "stream"})
    CHECK(quietly(fmt::format("TROUPE_DRIVERS=ofi TROUPE_OFI_PROVIDER_NAME=shm "
                              "TROUPE_RDV_PROTOCOL={} $troupe run -n 3 $rank exchange",
                              protocol))
              .size() == 3);
  const job ranks{2, {{{"drivers", "ofi"}, {"ofi_provider_name", "shm"}}}};
  CHECK_HAS(failure_of(ranks[0].recv_new(1, 0)).what(), "cannot link two nodes of one process");
}

LONG_TEST_CASE("with each provider, idle ranks sleep and keep their signal handlers") {
  NEEDS_CLUSTER();
  SKIP_UNLESS(!sanitized, "a sanitizer takes time and signals of its own");
  for (const std::string provider : {"tcp;ofi_rxm", "shm"}) {
    CAPTURE(provider);
    const auto usage = quietly(on_cluster(1, 1,
                                          fmt::format(R"(
      export TROUPE_DRIVERS=ofi TROUPE_OFI_PROVIDER_NAME='{}'
      on 1 $troupe run -n 2 $rank default_handlers && on 1 $troupe run -n 2 $rank idle 3)",
                                                      provider)));
    REQUIRE(usage.size() == 2);
    // shm has nothing to sleep on, so it is polled each millisecond.
    for (const std::string& line : usage)
      CHECK(std::stod(line) < (provider == "shm" ? 5 : 1));
  }
}

TEST_CASE("two local ranks talk TCP when asked to, and otherwise open no port") {
  NEEDS_CLUSTER();
  const auto connections = [](const char* settings) {
    return quietly(on_cluster(1, 1,
                              fmt::format(R"(
      on 1 env {} $troupe run -n 2 $rank gated_exchange /run/gate > /dev/null &
      hold 2; release; hold 2; on 1 ss -Htan; release; wait $!)",
                                          settings)));
  };
  CHECK(connections("TROUPE_OFI_PROVIDER_NAME=tcp").empty());
  const auto asked = connections("TROUPE_DRIVERS=tcp");
  CHECK(asked.size() == 2);
  CHECK(std::ranges::all_of(asked,
                            [](const std::string& each) { return each.starts_with("ESTAB"); }));
}

} // namespace
} // namespace troupe::test
