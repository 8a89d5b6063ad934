// Hosts that reach each other only by one port, through NAT, or by unusual addresses.

#include "drivers/ip/tcp.hpp"
#include "tests/support/cluster.hpp"
#include "tests/support/service_script.hpp"

namespace troupe::test {
namespace {

using said = std::vector<std::string>;

/// `behind_router HOST` puts that host at 192.168.7.2, behind host 2. `hide` turns on NAT there,
/// and `forward PORT` passes host 2's PORT on to port 7000 behind it.
std::string with_middleboxes(int hosts, const std::string& script) {
  return on_cluster(hosts, 1, R"sh(
    serve() { nsenter --net=/run/netns/host$1 "${@:2}" > /run/log$1 & disown; servers+=" $!"
              trap "kill -KILL $servers" EXIT
              until [[ -s /run/log$1 ]]; do ((SECONDS < 60)) || exit 99; sleep 0.02; done; }
    behind_router() {
      on $1 ip link delete eth0
      on 2 ip link add inside up type veth peer name eth0 netns host$1
      on 2 ip address add 192.168.7.1/24 dev inside
      on $1 sh -c 'ip address add 192.168.7.2/24 dev eth0; ip link set eth0 up
                   ip route add default via 192.168.7.1'
      on 2 sh -c 'echo 1 > /proc/sys/net/ipv4/ip_forward'
    }
    hide() { on 2 nft 'add table ip nat; add chain ip nat out { type nat hook postrouting priority 100; }
      add chain ip nat in { type nat hook prerouting priority -100; }
      add rule ip nat out oifname eth0 masquerade'; }
    forward() { on 2 nft add rule ip nat in iifname eth0 tcp dport $1 dnat to 192.168.7.2:7000; }
    start() { TROUPE_JOB_SIZE=2 TROUPE_JOIN=$2 on $1 $rank exchange; }
  )sh" + script);
}

#define NEEDS_NAT()                                                                                \
  SKIP_UNLESS(shell(with_middleboxes(2, "firewall 1 1 && hide")).status == 0,                      \
              "this host has no NAT in namespaces")

TEST_CASE("a job and a cluster each work through a firewall with one open port") {
  NEEDS_NAT();
  CHECK(quietly(with_middleboxes(2, R"(
    firewall 1 7000; firewall 2 7000
    job 1 --port-range 7000 $rank exchange | wc -l
    export TROUPE_PORT_RANGE=' 7000 - 7000 '
    TROUPE_LISTEN=0.0.0.0:7000 serve 1 $actors --program=bare_server
    TROUPE_LISTEN=0.0.0.0:0 TROUPE_JOIN=10.0.0.1:7000 serve 2 $actors --program=bare_server
    cat /run/log2; on 2 $actors --program=spawning_client --argument=10.0.0.1:7000)")) ==
        said{"2", "10.0.0.2:7000", "5 -2"});
}

TEST_CASE("a port range that is too narrow for a host's ranks is an error that names it") {
  NEEDS_CLUSTER();
  CHECK_HAS(shell(on_cluster(2, 1, "job 2 --port-range 7001 $rank nothing")).err,
            "no port from 7001 to 7001 is free");
}

TEST_CASE("clients, members and ranks work from behind NAT") {
  NEEDS_NAT();
  CHECK(quietly(with_middleboxes(3, R"(
    behind_router 3; hide
    start 1 10.0.0.1:7001 > /dev/null & start 3 10.0.0.1:7001 | wc -l; wait
    TROUPE_LISTEN=0.0.0.0:7000 serve 1 $actors --program=bare_server
    for n in {1..16}; do on 3 $actors --program=spawning_client --argument=10.0.0.1:7000 & done | uniq -c | xargs
    TROUPE_LISTEN=0.0.0.0:0 TROUPE_JOIN=10.0.0.1:7000 serve 3 $actors --program=bare_server
    on 2 $troupe status 10.0.0.1:7000 | grep -c 192.168.7.2)")) == said{"1", "16 5 -2", "1"});
}

TEST_CASE("a service behind a port forward takes clients, and members at its advertised address") {
  NEEDS_NAT();
  CHECK(quietly(with_middleboxes(4, R"(
    behind_router 3; hide; forward 8000
    TROUPE_LISTEN=0.0.0.0:7000 TROUPE_ADVERTISE=10.0.0.2:8000 TROUPE_JOIN=10.0.0.2:8000 \
      serve 3 $actors --program=bare_server
    cat /run/log3; on 1 $actors --program=spawning_client --argument=10.0.0.2:8000
    export TROUPE_LISTEN=0.0.0.0:0
    TROUPE_JOIN=10.0.0.2:8000 serve 1 $actors --program=bare_server
    TROUPE_JOIN=$(< /run/log1) serve 4 $actors --program=bare_server
    on 1 $troupe status --json $(< /run/log4) | grep -o '"address"' | wc -l)")) ==
        said{"10.0.0.2:8000", "5 -2", "3"});
}

TEST_CASE("hosts in different subnets link through a router") {
  NEEDS_CLUSTER();
  CHECK(quietly(with_middleboxes(3, R"(
    behind_router 3; on 1 ip route add 192.168.7.0/24 via 10.0.0.2
    start 1 10.0.0.1:7000 & start 3 10.0.0.1:7000; wait)"))
            .size() == 2);
}

TEST_CASE("a job and a cluster run on link-local addresses alone") {
  NEEDS_CLUSTER();
  CHECK(quietly(with_middleboxes(2, R"(
    for h in 1 2; do on $h ip address flush dev eth0; on $h ip address add fe80::$h/64 dev eth0 nodad; done
    address='[fe80::1%eth0]:7000' job 1 $rank exchange | wc -l
    TROUPE_LISTEN='[fe80::1%eth0]:7000' serve 1 $actors --program=bare_server
    TROUPE_LISTEN=[::]:0 TROUPE_JOIN='[fe80::1%eth0]:7000' serve 2 $actors --program=bare_server
    on 1 $actors --program=spawning_client --argument=$(< /run/log2))")) == said{"2", "5 -2"});
  CHECK_HAS(run_script("TROUPE_LISTEN=[fe80::1]:7000 $rank nothing").err, "needs its interface");
}

TEST_CASE("two NICs in one subnet both carry payloads") {
  NEEDS_CLUSTER();
  const said sent = quietly(on_cluster(2, 2, R"(
    for h in 1 2; do
      on $h sh -c 'echo 1 > /proc/sys/net/ipv4/conf/all/arp_ignore
                   echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6'
      ip link set port1-$h master switch0
      on $h ip address flush dev eth1; on $h ip address add 10.0.0.1$h/24 dev eth1
    done
    job 1 $rank exchange > /dev/null
    for h in 1 2; do on $h awk '/eth[01]:/ { print $10 }' /proc/net/dev; done)"));
  REQUIRE(sent.size() == 4);
  for (const std::string& count : sent)
    CHECK(std::stol(count) > 4'000'000);
}

TEST_CASE("a service that listens at its host's name is reached, although that name is loopback") {
  NEEDS_CLUSTER();
  CHECK(quietly(with_middleboxes(2, R"(
    echo 127.0.1.1 host1 > /run/hosts; mount --bind /run/hosts /etc/hosts
    TROUPE_LISTEN=host1:7000 serve 1 $actors --program=bare_server
    on 2 $actors --program=spawning_client --argument=$(< /run/log1))")) == said{"5 -2"});
}

TEST_CASE("a job that meets at another program's port says so, long before its join_timeout") {
  const drivers::descriptor other =
      drivers::listen_at(drivers::resolve("127.0.0.1:0", 0).endpoints[0]);
  CHECK_HAS(run_script("TROUPE_JOIN_TIMEOUT=1h $troupe run -n 1 --job-size 2 --join " +
                       drivers::near_end(other).text() + " $rank nothing")
                .err,
            "that port is in use by another program");
}

TEST_CASE("a rank listens on one port, a peer costs two sockets, and libfabric stays unloaded") {
  NEEDS_CLUSTER();
  SKIP_UNLESS(!std::filesystem::exists("/sys/class/infiniband"), "this host has RDMA");
  CHECK(quietly(on_cluster(3, 1, R"(
    job 1 $rank gated_exchange /run/gate > /dev/null &
    hold 3; release; hold 3
    on 1 ss -Hltn | awk '{ sub(".*:", "", $4); print $4 }' | sort -u | wc -l
    sockets() { on 1 ss -Htn state established | wc -l; }
    until (($(sockets) <= 4 || SECONDS > 30)); do sleep 0.02; done; sockets
    grep -c libfabric /proc/$(on 1 ss -Hltnp | grep -om1 'pid=[0-9]*' | cut -c5-)/maps
    release; wait $!)")) == said{"1", "4", "0"});
}

TEST_CASE("a cluster passes over a driver that does not encrypt, unless its network is trusted") {
  NEEDS_CLUSTER();
  const outcome result = shell(with_middleboxes(2, R"(
    export TROUPE_DRIVERS=ofi TROUPE_TRUSTED_NETWORK=on
    TROUPE_LISTEN=10.0.0.1:7000 serve 1 $actors --program=bare_server
    on 2 $actors --program=spawning_client --argument=10.0.0.1:7000
    TROUPE_TRUSTED_NETWORK=off on 2 $troupe status 10.0.0.1:7000)"));
  CHECK(result.out == "5 -2\n");
  CHECK_HAS(result.err, "it does not encrypt, and TROUPE_TRUSTED_NETWORK is off");
}

} // namespace
} // namespace troupe::test
