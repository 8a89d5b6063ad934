// Clusters of processes: seeds, faults, and an operator's commands.

#include "tests/support/cluster.hpp"
#include "tests/support/service_script.hpp"

namespace troupe::test {
namespace {

/// Runs a script beside four hosts. `member HOST [LAUNCHER...]` starts a `singleton_server` there,
/// `says HOST TEXT` waits until its last state has that text, and `leader SEEDS` asks as a client.
std::vector<std::string> among_hosts(const std::string& script) {
  const outcome result = shell(on_cluster(4, 1, R"sh(
    cd /run; export TROUPE_FAILURE_TIMEOUT=2s TROUPE_JOIN=10.0.0.1:7000,10.0.0.2:7000,10.0.0.3:7000
    trap 'kill -KILL ${pids[@]} 2> /dev/null || true' EXIT
    soon() { until eval "$1"; do ((SECONDS < 100)) || { tail log? >&2; exit 99; }; sleep 0.05; done; }
    member() {
      TROUPE_LISTEN=0.0.0.0:7000 nsenter --net=/run/netns/host$1 "${@:2}" \
        $actors --program=singleton_server &>> log$1 & pids[$1]=$!; disown
    }
    says() { soon "grep among log$1 | tail -n 1 | grep -q '$2'"; }
    whole() { for h in 1 2 3; do says $h "serves among 3"; done; }
    owner() { soon "grep -q starts log?"; grep -l starts log? | tr -dc 0-9; }
    leader() { echo | TROUPE_JOIN=auto on ${2:-4} $actors --program=singleton_client --argument="$1"; }
    touch log{1..4}
  )sh" + script));
  CHECK_MESSAGE(result.status == 0, result.out, result.err);
  return lines_of(result.out);
}

using printed = std::vector<std::string>;

TEST_CASE("seeds with one configuration found one cluster, and the first comes back to it") {
  NEEDS_CLUSTER();
  CHECK(among_hosts(R"sh(
    export TROUPE_JOIN=$' 10.0.0.3:7000; 10.0.0.1 : 7000\r\n10.0.0.2:7000,'
    for h in 3 1 2; do member $h; done; whole
    kill -KILL ${pids[1]}; says 2 "serves among 2"
    : > log1; member 1; whole
    grep -c "among 1 " log1 || true)sh") == printed{"0"});
}

TEST_CASE("a name with three addresses is three seeds, and is waited for") {
  NEEDS_CLUSTER();
  CHECK(among_hosts(R"sh(
    : > hosts; mount --bind hosts /etc/hosts
    echo "hosts: files" > switch; mount --bind switch /etc/nsswitch.conf
    echo "multi on" > conf; mount --bind conf /etc/host.conf
    export TROUPE_JOIN=Seeds.test:7000
    for h in 1 2 3; do member $h; done
    for h in 1 2 3; do soon "on $h ss -Hltn | grep -q :7000"; done
    printf '10.0.0.%s seeds.test\n' 1 2 3 >> hosts
    whole; soon "grep -q starts log?"; cat log? | grep -c starts)sh") == printed{"1"});
}

TEST_CASE("the minority of a partition refuses requests, and rejoins when that heals") {
  NEEDS_CLUSTER();
  const printed seen = among_hosts(R"sh(
    for h in 1 2 3; do member $h; done; whole
    old=$(owner); other=$((old % 3 + 1))
    ip link set port0-$old nomaster
    says $other "serves among 2"; soon "(( \$(cat log? | grep -c starts) > 1 ))"
    grep -c ends log$old
    leader 10.0.0.$old:7000 $old
    on $old $troupe status 10.0.0.$old:7000 2> /dev/null > said || echo "status $?" >> said
    grep -E '^(quorum|status)' said
    ip link set port0-$old master switch0
    whole; says $old "after [1-9] rejoins"
    soon '[[ $(leader 10.0.0.$old:7000) == "at 10.0.0."[^$old]:7000 ]]'
    on 4 $troupe status --prometheus 10.0.0.$old:7000 | grep -c '^troupe_singleton_owner')sh");
  REQUIRE(seen.size() == 5);
  CHECK(seen[0] == "1");
  CHECK_HAS(seen[1], "majority");
  CHECK_HAS(seen[2], "quorum: no; ");
  CHECK(seen[3] == "status 1");
  CHECK(seen[4] == "1");
}

TEST_CASE("a member that thaws serves nothing, and a client's handle follows the singleton") {
  NEEDS_CLUSTER();
  CHECK(among_hosts(R"sh(
    for h in 1 2 3; do member $h; done; whole
    old=$(owner); mkfifo asks
    TROUPE_JOIN=auto on 4 $actors --program=singleton_client --argument=10.0.0.$old:7000 < asks > answers &
    exec 3> asks; echo >&3; soon "grep -qs at answers"; : > answers
    kill -STOP ${pids[old]}; says $((old % 3 + 1)) "serves among 2"
    echo >&3; kill -CONT ${pids[old]}
    says $old "serves among 3 after [1-9] rejoins"
    soon "echo >&3; grep -aq 'at 10.0.0.[^$old]' answers"
    exec 3>&-; wait $!; grep -ac "^.*at 10.0.0.$old:7000$" answers || true)sh") == printed{"0"});
}

TEST_CASE("a launcher reports its member's death, so the other hosts wait for no timeout") {
  NEEDS_CLUSTER();
  among_hosts(R"sh(
    export TROUPE_FAILURE_TIMEOUT=1h
    for h in 1 2 3; do member $h $troupe run --service; done; whole
    old=$(owner); pkill -KILL -P ${pids[old]}
    says $((old % 3 + 1)) "serves among 2"; soon "(( \$(cat log? | grep -c starts) > 1 ))")sh");
}

TEST_CASE("seeds that restart found no cluster of their own while the survivor is slow to answer") {
  NEEDS_CLUSTER();
  CHECK(among_hosts(R"sh(
    for h in 1 2 3; do member $h; done; whole
    for h in 1 2; do ip link set port0-$h nomaster; kill -KILL ${pids[h]}; done
    soon "(on 4 $troupe status 10.0.0.3:7000 2>&1 || true) | grep -q 'hears 1 of 3'"
    kill -STOP ${pids[3]}; : > log1; : > log2
    for h in 1 2; do ip link set port0-$h master switch0; TROUPE_FAILURE_TIMEOUT=1min member $h; done
    for h in 1 2; do soon "on $h ss -tn | grep -q 'ESTAB.*10.0.0.3:7000'"; done
    sleep 1; cat log1 log2 | grep -c serves || true
    kill -CONT ${pids[3]}; whole)sh") == printed{"0"});
}

TEST_CASE("an operator declares a lost majority dead, and the last member serves again") {
  NEEDS_CLUSTER();
  const printed seen = among_hosts(R"sh(
    for h in 1 2 3; do member $h; done; whole
    on 4 $troupe down 10.0.0.3:7000 10.0.0.1:7000 2>&1 || true
    for h in 1 2; do ip link set port0-$h nomaster; kill -KILL ${pids[h]}; done
    soon "on 4 $troupe status 10.0.0.3:7000 2>&1 | grep 'hears 1 of 3' > /dev/null || ((PIPESTATUS[1] == 0))"
    on 4 $troupe down 10.0.0.3:7000 10.0.0.9:7000 2>&1 || true
    echo 10.0.0.2 beta > hosts; mount --bind hosts /etc/hosts
    on 4 $troupe down 10.0.0.3:7000 "10.0.0.1:7000, Beta:7000"
    leader 10.0.0.3:7000)sh");
  REQUIRE(seen.size() == 4);
  CHECK_HAS(seen[0], "is answering, and so is not dead");
  CHECK_HAS(seen[1], "no member has the identity or address \"10.0.0.9:7000\"");
  CHECK(seen[2].ends_with("which has 1 member"));
  CHECK(seen[3] == "at 10.0.0.3:7000");
}

TEST_CASE("on one host, the last of three members goes on when the others are killed together") {
  CHECK(lines_from(R"sh(
    export TROUPE_LISTEN=127.0.0.1:0
    for n in 1 2 3; do
      TROUPE_JOIN=${address:-auto} serve log$n $actors --program=singleton_server; pids[n]=$server
    done
    await log3 "serves among 3"; disown ${pids[1]} ${pids[2]}; kill -KILL ${pids[1]} ${pids[2]}
    await log3 starts; await log3 "serves among 1 after 0"; kill $server; wait $server)sh")
            .empty());
}

TEST_CASE("a frozen member does not keep another from joining, nor a frozen client from draining") {
  const outcome result = run_script(R"sh(
    export TROUPE_LISTEN=127.0.0.1:0 TROUPE_CLOSE_TIMEOUT=1h
    serve first $actors --program=singleton_server; first=$address owner=$server
    TROUPE_JOIN=$first serve second $actors --program=singleton_server
    kill -STOP $server; frozen=$server; disown $frozen
    TROUPE_JOIN=$first serve third $actors --program=singleton_server
    kill -KILL $frozen; mkfifo asks
    TROUPE_LISTEN=auto TROUPE_FAILURE_TIMEOUT=1h $actors --program=singleton_client --argument=$first < asks > answers &
    client=$!; exec 3> asks; echo >&3; await answers at; kill -STOP $client; disown $client
    kill $owner; wait $owner; echo $?; kill -KILL $client; kill $server; wait $server)sh");
  CHECK(result.out == "0\n");
  CHECK_MESSAGE(result.status == 0, result.err);
}

} // namespace
} // namespace troupe::test
