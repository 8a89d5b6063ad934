// Jobs that meet at an address, or over the application's allgather.

#include <troupe/node.hpp>

#include "tests/support/cluster.hpp"

namespace troupe::test {
namespace {

/// Runs `script` with the variables of a job of two that meets on host 1.
outcome meet(const std::string& script) {
  return shell(on_cluster(2, 1, R"(
    export TROUPE_JOIN=10.0.0.1:7000 TROUPE_JOB_SIZE=2; umask 077
    )" + script));
}

TEST_CASE("processes without a launcher or ranks meet at an address, in any order") {
  NEEDS_CLUSTER();
  const outcome result = meet(R"(
    export TROUPE_JOB_SIZE=4
    for h in 2 2 1 1; do on $h $rank exchange | sed "s/^/$h /" & done; wait)");
  CHECK(result.err == "");
  CHECK(sorted(lines_of(result.out)) ==
        std::vector<std::string>{"1 rank 0 of 4 is done", "1 rank 1 of 4 is done",
                                 "2 rank 2 of 4 is done", "2 rank 3 of 4 is done"});
}

TEST_CASE("a launcher that joins others labels output with the ranks of the whole job") {
  NEEDS_CLUSTER();
  CHECK(sorted(quietly(on_cluster(2, 1, "job 2 --label $rank exchange"))).at(3) ==
        "[3] rank 3 of 4 is done");
}

TEST_CASE("a host that knows its own name as a loopback address is still found by it") {
  NEEDS_CLUSTER();
  const outcome result = meet(R"(
    export TROUPE_JOIN=head:7000
    as() { echo "$1 head" > /run/hosts$2
           on $2 unshare --mount bash -c "mount --bind /run/hosts$2 /etc/hosts; $rank exchange"; }
    as 127.0.1.1 1 & as 10.0.0.1 2; wait)");
  CHECK(result.err == "");
  CHECK(lines_of(result.out).size() == 2);
}

TEST_CASE("a wrong key is refused with the reason on both sides, and the job waits on") {
  NEEDS_CLUSTER();
  const outcome result = meet(R"(
    echo 0123456789abcdef0123 > /run/key; echo 0123456789abcdef9999 > /run/wrong
    printf '\xef\xbb\xbf 0123456789\r\nabcdef0123 \r\n' > /run/retyped
    on 1 $rank exchange &
    TROUPE_KEY_FILE=/run/wrong on 2 $rank exchange
    TROUPE_KEY_FILE=/run/retyped on 2 $rank exchange; wait)");
  CHECK(lines_of(result.out).size() == 2);
  CHECK_HAS(result.err, "turned 10.0.0.2 away: the two ends hold different keys");
  CHECK_HAS(result.err, "cannot join the job at 10.0.0.1:7000: the two ends hold different keys");
}

TEST_CASE("another wire version is refused with the reason on both sides") {
  NEEDS_CLUSTER();
  const outcome result = meet(R"(
    on 1 $rank nothing &
    until on 1 ss -Hltn | grep -q :7000; do :; done
    on 2 bash -c 'exec 3<> /dev/tcp/10.0.0.1/7000; printf "\1\0\0\0\10\0\0\0\143\0\0\0\0\0\0\0" >&3
                  tail -c +9 <&3'
    on 2 $rank nothing; wait)");
  CHECK(result.out == "the caller has wire version 99, and the callee has 6");
  CHECK_HAS(result.err, "turned 10.0.0.2 away: the caller has wire version 99");
}

TEST_CASE("a bootstrap that lacks ranks or its host times out, and says what was tried") {
  NEEDS_CLUSTER();
  CHECK_HAS(meet("TROUPE_JOIN_TIMEOUT=100ms on 1 $rank nothing").err,
            "only 1 of 2 ranks came within 100 ms");
  CHECK_HAS(meet("TROUPE_JOIN_TIMEOUT=100ms on 2 $rank nothing").err,
            "nobody answered within 100 ms; tried 10.0.0.1:7000 (Connection refused)");
  CHECK_HAS(meet(R"(on 1 $rank nothing 2> /dev/null &
                    TROUPE_JOB_SIZE=3 on 2 $rank nothing; on 2 $rank nothing; wait)")
                .err,
            "it expects 3 ranks, but the job has 2");
}

TEST_CASE("a bad address, key file or rank is refused before anybody is called") {
  NEEDS_CLUSTER();
  for (const auto& [mistake, reason] :
       {std::pair{"TROUPE_JOIN=10.0.0.1", "must be HOST:PORT"},
        {"TROUPE_JOIN=fd00::1:7000", "[IPV6]:PORT"},
        {"TROUPE_JOIN=", "TROUPE_JOB_SIZE needs TROUPE_JOIN too"},
        {"TROUPE_KEY_FILE=", "TROUPE_JOIN needs TROUPE_KEY_FILE too"},
        {"TROUPE_JOB_SIZE= on 2 $troupe run -n 2 $rank nothing #",
         "TROUPE_JOIN needs TROUPE_JOB_SIZE too"},
        {"TROUPE_RANK=2", "a job of 2 has no rank 2"},
        {"TROUPE_KEY_FILE=/run/none", "\"/run/none\": No such file"},
        {"TROUPE_KEY_FILE=/run", "Is a directory"},
        {"TROUPE_KEY_FILE=/dev/zero", "longer than the limit of 4096 bytes"},
        {"echo short > /run/key;", "it has 5 bytes, but needs 16"},
        {"chmod 604 /run/key;", "chmod 600"}})
    CHECK_HAS(meet(fmt::format("{} on 2 $rank nothing", mistake)).err, reason);
}

TEST_CASE("an allgather that is absent, wrong or throws is an error") {
  const auto joining = [](job_exchange job) { const node self{{.job = std::move(job)}}; };
  CHECK(thrown_by([&] { joining({0, 2}); }).code() == errc::invalid_argument);
  CHECK_HAS(thrown_by([&] { joining({2, 2, [](auto, auto) {}}); }).what(), "rank 2 of 2");
  CHECK_HAS(thrown_by([&] {
              joining({0, 2, [](auto, auto) {}});
            }).what(),
            "did not put the part of rank 0");
  CHECK_THROWS_AS(joining({0, 2, [](auto, auto) { throw std::bad_cast{}; }}), std::bad_cast);
}

} // namespace
} // namespace troupe::test
