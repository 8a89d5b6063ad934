// Programs of actors as processes: CAF's remoting examples, services, and their commands.

#include <nlohmann/json.hpp>

#include "tests/support/cluster.hpp"
#include "tests/support/service_script.hpp"

namespace troupe::test {
namespace {

using lines = std::vector<std::string>;

TEST_CASE("a calculator's client holds its tasks while its server is killed and restarted") {
  CHECK(lines_from(R"(
    serve first $actors --program=calculator_server --troupe.listen=127.0.0.1:0
    mkfifo tasks
    $actors --program=calculator_console --argument="$address" < tasks > sums & client=$!
    exec 3> tasks
    echo 1 >&3; await sums 2
    disown $server; kill -KILL $server
    echo 2 3 >&3; exec 3>&-
    while kill -0 $server 2> /dev/null; do sleep 0.02; done
    TROUPE_LISTEN=$address serve second $actors --program=calculator_server
    wait $client && cat sums && kill $server && wait $server)") == lines{"2", "4", "6"});
}

TEST_CASE("a service with no actor stays up, and spawns typed and stateful ones for a client") {
  CHECK(lines_from(R"(
    TROUPE_LISTEN=' LOCALHOST:0 ' serve log $actors --program=bare_server
    for round in 1 2; do $actors --program=spawning_client --argument="$address"; done
    kill $server; wait $server)") == lines{"5 -2", "5 -2"});
}

TEST_CASE("the ranks of a job chat through one actor, and then all exit") {
  CHECK(quietly("$troupe run -n 3 $actors --program=chat") == lines(3, "012"));
}

TEST_CASE("after a delegated request the ranks exit in any order") {
  for (const int last : {0, 1, 2})
    CHECK(quietly(fmt::format("$troupe run -n 3 $actors --program=delegation --argument={}",
                              last)) == lines{"42"});
}

TEST_CASE("caf::io works in the same process, and carries buffers too") {
  CHECK(quietly("$troupe run -n 2 '" BESIDE_CAF_IO_PROGRAM "'") ==
        lines{"10000", "10000", "10000", "one actor"});
}

TEST_CASE("SIGTERM lets a service answer what it has taken, ends its actors, and exits 0") {
  CHECK(lines_from(R"(
    TROUPE_LISTEN=127.0.0.1:0 serve log $actors --program=slow_server
    $actors --program=patient_client --argument="$address" & client=$!
    await log asked; kill $server
    wait $client && wait $server && tail -n 1 log)") == lines{"42", "saved"});
}

TEST_CASE("SIGTERM also ends an actor that is published during the drain") {
  CHECK(lines_from(R"(
    TROUPE_LISTEN=127.0.0.1:0 serve log $actors --program=succeeded_server
    kill $server; wait $server && tail -n 1 log)") == lines{"ended"});
}

TEST_CASE("a member that drains first passes on the answers that it relays") {
  CHECK(lines_from(R"(
    TROUPE_LISTEN=127.0.0.1:0 serve log $actors --program=slow_server; owner=$server
    TROUPE_LISTEN=127.0.0.1:0 TROUPE_JOIN=$address serve relay $actors --program=bare_server
    $actors --program=patient_client --argument="$address" & client=$!
    await log asked; kill $server
    wait $client && wait $server && kill $owner && wait $owner)") == lines{"42"});
}

TEST_CASE("a member owes nothing for a client's request that it has delegated back to the server") {
  CHECK(lines_from(R"(
    export TROUPE_CLOSE_TIMEOUT=20s
    TROUPE_LISTEN=127.0.0.1:0 serve log $actors --program=singleton_server; first=$address owner=$server
    TROUPE_LISTEN=127.0.0.1:0 TROUPE_JOIN=$first serve other $actors --program=delegating_server
    $actors --program=delegated_client --argument="$first" | grep -c "^$first$"
    kill $server && wait $server && kill $owner && wait $owner)") == lines{"1"});
}

LONG_TEST_CASE("troupe status names a frozen member and fails, until that member is removed") {
  const outcome result = run_script(R"(
    export TROUPE_FAILURE_TIMEOUT=11s
    TROUPE_LISTEN=127.0.0.1:0 serve first $actors --program=bare_server; first=$address
    TROUPE_LISTEN=127.0.0.2:0 TROUPE_JOIN=$first serve second $actors --program=bare_server
    kill -STOP $server; disown $server
    until $troupe status "$first" > last; do cat last; ((SECONDS < 100)) || exit 99; done
    tail -n 1 last; kill -KILL $server; kill $(jobs -p); wait)");
  CHECK_HAS(result.out, "\nquorum: yes; 127.0.0.1:");
  CHECK_HAS(result.out, "\nunreachable: 127.0.0.2:");
  CHECK(result.out.ends_with(" hears 1 of 1 members\n"));
  CHECK_HAS(result.err, "no answer from node ");
  CHECK_HAS(result.err, " at 127.0.0.2:");
}

TEST_CASE("troupe run --service makes a private key, goes on without a node, and drains") {
  const outcome result = run_script(R"sh(
    serve log $troupe run --service -n 3 \
      bash -c 'echo $$ > "$TROUPE_LISTEN"; exec $actors --program=bare_server'
    launcher=$server first=$address
    await log '^127.*:' && second=$(awk 'NR == 2 { print $NF }' log)
    members() { until (($($troupe status --json "$second" 2> /dev/null | grep -c '"id"') == $1)); do sleep 0.02; done; }
    members 3
    stat -c %a .config/troupe/service.key
    kill -KILL "$(< "$first")"; members 2
    serve more $troupe run --service --join "$second" $actors --program=bare_server
    await more '^127.*:'; members 3
    kill $server; wait $server; echo $?; members 2
    kill $launcher; wait $launcher; echo $?)sh",
                                    false);
  CHECK(lines_of(result.out) == lines{"600", "0", "137"});
  CHECK_HAS(result.err, "made the key");
  CHECK_HAS(result.err, "rank 0 was killed by signal 9 (Killed); the others go on");
}

TEST_CASE("troupe status lists members, services and traffic, and names stay text") {
  const lines printed = lines_from(R"sh(
    TROUPE_LISTEN=127.0.0.1:0 serve first $actors --program=slow_server
    $actors --program=patient_client --argument="$address" > /dev/null
    TROUPE_LISTEN=127.0.0.2:0 TROUPE_JOIN=$address \
      serve second $actors --program=calculator_server --argument=$'a\e[31m\xc3\xa9'
    $troupe status "$address" | head -n 3; $troupe status --json "$address" | tr -d '\n'
    kill $(jobs -p); wait)sh");
  REQUIRE(printed.size() == 4);
  CHECK(printed[0].starts_with("member"));
  CHECK(printed[1].ends_with("  slow"));
  CHECK(printed[2].ends_with("  \"a\\x1b[31m\xc3\xa9\""));
  const nlohmann::json members = nlohmann::json::parse(printed[3]).at("members");
  CHECK(members.at(0).at("traffic").at("messages_received") == 1);
  CHECK(members.at(0).at("traffic").at("messages_sent") == 1);
  CHECK(members.at(1).at("services").at(0) == "a\x1b[31m\xc3\xa9");
  CHECK(printed[2].starts_with(members.at(1).at("id").get<std::string>()));
}

TEST_CASE("a service's commands say what is wrong with the key, the address or the job") {
  for (const auto& [script, reason] :
       {std::pair{"TROUPE_KEY_FILE= $troupe status 127.0.0.1:1", "service.key\": No such file"},
        {"chmod 644 key; $troupe run --service true", "chmod 600"},
        {"$troupe run --service --listen 127.0.0.1:x true", "must be HOST:PORT"},
        {"TROUPE_LISTEN=127.0.0.1:0 $troupe run -n 2 $rank nothing", "troupe run --service"},
        {"TROUPE_LISTEN=127.0.0.1:0 TROUPE_JOB_SIZE=2 $rank nothing", "a job of one"}}) {
    const outcome result = run_script(script);
    CHECK(result.status == 1);
    CHECK_HAS(result.err, reason);
  }
}

TEST_CASE("a service logs the address of a caller with a wrong key, and only once") {
  const outcome result = run_script(R"(
    serve log $actors --program=bare_server --troupe.listen=127.0.0.1:0
    (umask 077; echo another key for this test > wrong)
    for round in 1 2; do TROUPE_KEY_FILE=wrong $troupe status "$address" 2> /dev/null; done
    $troupe status "$address" > /dev/null && kill $server && wait $server)");
  CHECK(result.status == 0);
  CHECK(lines_of(result.err).size() == 1);
  CHECK_HAS(result.err, "turned 127.0.0.1 away: the two ends hold different keys");
}

TEST_CASE("a join that nobody answers times out, naming the address") {
  NEEDS_CLUSTER();
  CHECK_HAS(
      shell(on_cluster(2, 1,
                       "TROUPE_JOIN=10.0.0.1:7000 TROUPE_JOIN_TIMEOUT=300ms on 2 $rank nothing"))
          .err,
      "tried 10.0.0.1:7000 (Connection refused)");
}

LONG_TEST_CASE("memory is flat over a million messages, and over 200 joins and leaves") {
  SKIP_UNLESS(!sanitized, "a sanitizer has a heap of its own");
  const lines growth = quietly("$troupe run -n 2 $actors --program=flood --argument=1000000");
  REQUIRE(growth.size() == 2);
  for (const std::string& bytes : growth)
    CHECK(std::stoi(bytes) < 1'000'000);
  // The last caller's TLS session may or may not have gone when the heap is measured.
  constexpr int one_session = 64 << 10;
  CHECK(std::stoi(
            lines_from("TROUPE_LISTEN=127.0.0.1:0 $actors --program=churn --argument=200").at(0)) <
        200 * 200 + one_session);
}

} // namespace
} // namespace troupe::test
