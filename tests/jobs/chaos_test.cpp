// Real processes that are killed, frozen, cut off or stuck.

#include "tests/support/chaos.hpp"
#include "tests/support/cluster.hpp"
#include "tests/support/service_script.hpp"

namespace troupe::test {
namespace {

LONG_TEST_CASE("survivors go on after SIGKILL at a random moment of every kind of traffic") {
  for (unsigned seed = 0; const char* kind : kinds_of_traffic)
    for (const char* drivers : {"shm", "tcp", "ofi"})
      check_survival(kind, drivers, SIGKILL, ++seed);
}

LONG_TEST_CASE("survivors go on after SIGSTOP at a random moment of every kind of traffic") {
  for (unsigned seed = 100; const char* kind : kinds_of_traffic)
    check_survival(kind, "shm", SIGSTOP, ++seed);
}

LONG_TEST_CASE(
    "over TCP, survivors go on after SIGSTOP at a random moment of every kind of traffic") {
  for (unsigned seed = 200; const char* kind : kinds_of_traffic)
    check_survival(kind, "tcp", SIGSTOP, ++seed);
}

LONG_TEST_CASE("over libfabric's TCP, survivors go on after SIGSTOP amid messages and accesses") {
  for (unsigned seed = 200; const char* kind : {"messages", "accesses", "copies"})
    check_survival(kind, "ofi", SIGSTOP, ++seed);
}

/// One of four ranks lives through `mishap` amid each kind of traffic that a revocation ends.
void check_recovery(const char* mishap) {
  for (unsigned seed = 0; const char* kind : {"messages", "drops", "multicasts", "collectives"}) {
    for (const char* drivers : {"shm", "tcp"}) {
      const std::string command =
          fmt::format("TROUPE_DRIVERS={} $troupe run -n 4 $chaos upset {} {} {}", drivers, kind,
                      mishap, ++seed);
      const outcome result = shell(command);
      INFO(command, ": ", result.err);
      CHECK(lines_of(result.out) == std::vector<std::string>(4, "4 go on without "));
    }
  }
}

TEST_CASE("all go on after a revocation at a random moment, dropped requests or not") {
  check_recovery("none");
}

TEST_CASE("a rank that freezes and thaws amid traffic loses nothing") {
  check_recovery("freeze");
}

TEST_CASE("a rank whose allocations fail amid traffic gets errors, and never wrong bytes") {
  SKIP_UNLESS(!sanitized, "a sanitizer needs its address space");
  check_recovery("starve");
}

TEST_CASE("survivors agree although the leader of their shrink is killed during it") {
  for (const int microseconds : {0, 100, 300, 1000, 3000, 30'000}) {
    CAPTURE(microseconds);
    CHECK(lines_of(shell(fmt::format("$troupe run -n 5 --keep-going $chaos strike_twice {}",
                                     microseconds))
                       .out) == std::vector<std::string>(3, "3 go on without 0 4"));
  }
}

TEST_CASE("a rank that has closed is known to have, although its child has its sockets") {
  CHECK(lines_from("TROUPE_FAILURE_TIMEOUT=1h $troupe run -n 2 $chaos leave_child sign") ==
        std::vector<std::string>{"lost"});
}

TEST_CASE("a frozen rank is killed under a wrapper too") {
  const outcome result = shell(fmt::format(
      "TROUPE_FAILURE_TIMEOUT=1s $troupe run -n 3 --keep-going sh -c '$chaos notice {}; exit $?'",
      SIGSTOP));
  CHECK(lines_of(result.out).size() == 2);
  CHECK_HAS(result.err, "rank 2 stopped answering, and was killed");
}

LONG_TEST_CASE(
    "a rank that computes, that starts late, or that is stopped with its whole job is not lost") {
  CHECK(lines_from(R"(
    export TROUPE_FAILURE_TIMEOUT=1s
    $troupe run -n 3 $chaos compute 4000
    $troupe run -n 2 $chaos compute 0 : -n 1 sh -c 'sleep 3; exec $chaos compute 0'
    serve log $troupe run -n 3 $chaos reduce 3000
    kill -TSTP $server; sleep 2; kill -CONT $server
    wait -f $server; grep -c '3 go on' log)")
            .back() == "3");
}

TEST_CASE(
    "without --keep-going a frozen rank ends its job, and with it a failed survivor still counts") {
  const outcome frozen =
      shell(fmt::format("TROUPE_FAILURE_TIMEOUT=1s $troupe run -n 3 $chaos notice {}", SIGSTOP));
  CHECK(frozen.status == 128 + SIGKILL);
  CHECK_HAS(frozen.err, "rank 2 stopped answering, and was killed");
  CHECK(
      shell("$troupe run --keep-going -n 1 sh -c 'exit 3' : -n 1 sh -c 'sleep 1.5; echo on'").out ==
      "on\n");
  CHECK(shell("$troupe run --keep-going -n 1 sh -c 'exit 3' : -n 1 true").status == 3);
  CHECK(shell("$troupe run --keep-going -n 2 sh -c 'kill -KILL $$'").status == 128 + SIGKILL);
}

TEST_CASE("a death or a freeze on another host reaches ranks that have never talked to anybody") {
  NEEDS_CLUSTER();
  for (const int signal : {SIGKILL, SIGSTOP})
    CHECK(lines_of(
              shell(on_cluster(
                        3, 1,
                        fmt::format("TROUPE_FAILURE_TIMEOUT=2s job 2 --keep-going $chaos notice {}",
                                    signal)))
                  .out)
              .size() == 5);
}

TEST_CASE("a death is noticed after the victim's watchers have closed") {
  NEEDS_CLUSTER();
  CHECK(shell(on_cluster(6, 1,
                         "TROUPE_FAILURE_TIMEOUT=1h job 1 --keep-going $chaos thin_out /run/ready"))
            .out == "lost\n");
}

TEST_CASE("the key is on no command line, in no environment and in no output") {
  // The launcher prints its address before it starts the node, so the script waits for that. The
  // decoy shows that a key would be found.
  CHECK(lines_from(R"(
    tr -d '\n' < key > forms; echo >> forms; tr -d ' \n' < key >> forms
    look_at() { for process; do cat /proc/$process/{cmdline,environ}; done; }
    await_in() { until eval "$2" > $1; grep -qz ^$3 $1; do ((SECONDS < 100)) || exit 99; sleep 0.02; done; }
    TROUPE_LISTEN=127.0.0.1:0 serve out $troupe run --service $streams collect 1 2> err
    await_in seen 'look_at $server $(cat /proc/$server/task/*/children)' TROUPE_JOB=
    DECOY=$(cat key) sleep 100 & disown; decoy=$!
    await_in planted 'look_at $decoy' DECOY=; kill $decoy
    $streams client $address 1 close > client 2>&1; wait $server
    grep -acFf forms seen out err client planted)") ==
        std::vector<std::string>{"seen:0", "out:0", "err:0", "client:0", "planted:1"});
}

/// Runs collectives on two hosts, and adds `rule` at both once they have begun.
std::vector<std::string> reduce_under(const std::string& rule, const std::string& timeout,
                                      const std::string& then) {
  auto said = quietly(on_cluster(2, 1,
                                 fmt::format(R"(
    TROUPE_FAILURE_TIMEOUT={} job 2 --keep-going $chaos reduce 600000 /run/stop > /run/log & running=$!
    until [[ $(grep -cs begun /run/log) == 4 ]]; do sleep 0.02; done
    for host in 1 2; do
      on $host nft 'add table inet chaos; add chain inet chaos in {{ type filter hook input priority 0; }}'
      on $host nft add rule inet chaos in iifname eth0 {} counter drop
    done
    {}
    wait $running && grep -v begun /run/log && on 1 nft list ruleset | grep -c 'packets [1-9]')",
                                             timeout, rule, then)));
  return sorted(std::move(said));
}

TEST_CASE("each side of a partition goes on alone") {
  NEEDS_NFTABLES();
  CHECK(reduce_under("", "2s", "") ==
        std::vector<std::string>{"1", "2 go on without 0 1", "2 go on without 0 1",
                                 "2 go on without 2 3", "2 go on without 2 3"});
}

TEST_CASE("after a cut between just two hosts, those who go on together agree on who they are") {
  NEEDS_NFTABLES();
  const auto said = lines_of(shell(on_cluster(4, 1, R"(
    TROUPE_FAILURE_TIMEOUT=2s job 1 --keep-going $chaos reduce 600000 > /run/log & running=$!
    until [[ $(grep -cs begun /run/log) == 4 ]]; do sleep 0.02; done
    on 1 nft 'add table inet chaos; add chain inet chaos in { type filter hook input priority 0; }'
    on 1 nft add rule inet chaos in ip saddr 10.0.0.2 drop
    on 1 nft add rule inet chaos in ip6 saddr fd00::2 drop
    wait $running && grep -v begun /run/log)"))
                                 .out);
  CHECK(said.size() == 4);
  for (const std::string& line : said) {
    CAPTURE(line);
    CHECK(std::ranges::count(said, line) == std::stoi(line));
    CHECK(std::stoi(line) < 4);
  }
}

TEST_CASE("a host that is unplugged amid long transfers fails them, and other links go on") {
  NEEDS_CLUSTER();
  for (const int ranks : {1, 2}) {
    const auto said = quietly(on_cluster(3, 1,
                                         fmt::format(R"(
      TROUPE_FAILURE_TIMEOUT=2s job {0} --keep-going $chaos pour > /run/log & running=$!
      until [[ $(grep -cs begun /run/log) == $((3 * {0})) ]]; do sleep 0.02; done
      ip link set port0-3 down
      wait $running && grep -v begun /run/log)",
                                                     ranks)));
    CHECK(std::ranges::count(said, ranks == 1 ? "2 go on without 2" : "4 go on without 4 5") ==
          2 * ranks);
  }
}

TEST_CASE("the loss of one packet in a hundred loses no rank and no data") {
  NEEDS_NFTABLES();
  std::vector<std::string> expected(5, "4 go on without ");
  expected[0] = "1";
  CHECK(reduce_under("numgen inc mod 100 == 0", "20s",
                     "sleep 3; until on 1 nft list ruleset | grep -q 'packets [1-9]'; do sleep "
                     "0.1; done; touch /run/stop") == expected);
}

TEST_CASE("a cluster loses a frozen member, and a server a frozen client") {
  CHECK(lines_from(R"(
    export TROUPE_FAILURE_TIMEOUT=1s
    TROUPE_LISTEN=127.0.0.1:0 serve log $streams collect 2
    TROUPE_JOIN=$address $streams member - 2 freeze & disown; member=$!
    await log 'lost 3'
    $streams client $address 3 freeze & disown; client=$!
    wait $server; kill -KILL $member $client; tail -n +2 log)") ==
        std::vector<std::string>{"lost 3", "lost 6"});
}

TEST_CASE("SIGUSR1 ends no rank that is still starting, and finds a node in a group of its own") {
  const outcome result = run_script(R"(
    $troupe run -n 4 bash -c 'echo waiting; until [[ -e start ]]; do sleep 0.02; done
      set -m; $chaos stick go & wait $!' > log 2> report & running=$!
    until [[ $(grep -cs waiting log) == 4 ]]; do sleep 0.02; done
    kill -USR1 $running; await report 'rank 3 does not handle SIGUSR1'
    touch start; until [[ $(grep -cs stuck log) == 4 ]]; do sleep 0.02; done
    kill -USR1 $running; await report 'rank 0: .*call 2 .*ranks 2, 3'
    touch go; wait $running; echo $?)");
  CHECK(result.out == "0\n");
}

TEST_CASE("a stuck job says what each rank waits for, on SIGUSR1 or after a set time") {
  for (const char* occasion : {"SIGUSR1", "have waited for"}) {
    CAPTURE(occasion);
    const std::string said = run_script(fmt::format(R"(
      [[ '{}' == SIGUSR1 ]] || export TROUPE_STALL_TIMEOUT=200ms
      $troupe run -n 4 sh -c '$chaos stick go; exit $?' > log 2> report & running=$!
      until [[ $(grep -cs stuck log) == 4 ]]; do sleep 0.02; done
      [[ -n $TROUPE_STALL_TIMEOUT ]] || kill -USR1 $running
      await report 'rank 0: .*call 2 .*ranks 2, 3'; await report 'rank 1: .*call 2 .*ranks 2, 3'
      await report 'no receive has taken it'; await report 'read .*has not made its end'
      await report 'demand on the stream "samples": it waits for rank 2'
      touch go; wait $running && cat report)",
                                                    occasion))
                                 .out;
    for (
        const char* line :
        {occasion, "troupe: rank 0:   receive from rank 2 (tag 7)\n",
         "rank 0:   barrier, call 2 of a group of 4: not entered by ranks 2, 3\n",
         "rank 1:   send of 100000 bytes to rank 2 (tag 8): no receive has taken it\n",
         R"(rank 1:   read of the stream "samples": it waits for rank 2, which has not made its end)"})
      CHECK_HAS(said, line);
  }
}

TEST_CASE("a service refuses a peer or a handshake beyond its limit, by name") {
  const auto said = lines_from(R"(
    TROUPE_MAX_PEERS=1 TROUPE_MAX_HANDSHAKES=2 TROUPE_LISTEN=127.0.0.1:0 serve log $streams collect 9
    port=/dev/tcp/127.0.0.1/${address##*:}
    exec 3<> $port 4<> $port 5<> $port; tail -c +9 <&3; echo
    $streams client $address 1 freeze & frozen=$!; disown
    until [[ $(< /proc/$frozen/stat) == *') T '* ]]; do sleep 0.02; done
    $streams client $address 1 close; kill -KILL $frozen; disown $server; kill -KILL $server)");
  REQUIRE(said.size() == 2);
  CHECK_HAS(said[0], "max_handshakes");
  CHECK_HAS(said[1], "max_peers");
}

LONG_TEST_CASE("the survivor demo prints the right total without a worker") {
  for (const int ranks : {3, 6}) {
    const outcome result = shell(fmt::format("$troupe run -n {} --keep-going $survivor", ranks));
    CHECK(result.status == 0);
    CHECK_HAS(result.err, fmt::format("rank {} was killed by signal 9", ranks - 1));
    CHECK_HAS(result.out, fmt::format("{} of {} ranks are left", ranks - 1, ranks));
    CHECK(lines_of(result.out).back() == "there are 348513 primes below 5000000");
  }
  CHECK(lines_of(shell("$survivor").out).back() == "there are 348513 primes below 5000000");
}

} // namespace
} // namespace troupe::test
