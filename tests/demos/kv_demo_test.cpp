#include "tests/support/cluster.hpp"
#include "tests/support/service_script.hpp"

namespace troupe::test {
namespace {

LONG_TEST_CASE("the kv demo keeps its keys when one of three hosts is killed and comes back") {
  NEEDS_CLUSTER();
  const outcome result = shell("'" SOURCE_FOLDER "/demos/kv/cluster'");
  CHECK(result.err == "");
  CHECK(result.status == 0);
  CHECK_HAS(result.out, "Nepal: Kathmandu");
  CHECK_HAS(result.out, "All have exited with status 0");
}

TEST_CASE("the kv client puts, gets and deletes, and says when there is no such key") {
  const outcome result = run_script(R"sh(
    serve log $troupe run --service -n 2 $kv serve; await log "serving at"
    $kv "$address" put 'a key' 'a value' && $kv "$address" get 'a key' &&
      $kv "$address" delete 'a key' && $kv "$address" get 'a key'
    echo $?; kill $server; wait $server; echo $?)sh");
  CHECK(lines_of(result.out) == std::vector<std::string>{"a value", "1", "0"});
  CHECK(result.err == "kv: there is no such key\n");
}

TEST_CASE("kv keeps every key while each of its members is replaced in turn") {
  CHECK(lines_from(R"sh(
    export TROUPE_LISTEN=127.0.0.1:0
    serve log0 $kv serve
    for key in {1..12}; do $kv $address put $key $key; done
    for next in 1 2 3; do
      before=$server
      TROUPE_JOIN=$address serve log$next $kv serve
      kill $before; wait $before
    done
    for key in {1..12}; do $kv $address get $key; done | xargs; kill $server; wait $server)sh") ==
        std::vector<std::string>{"1 2 3 4 5 6 7 8 9 10 11 12"});
}

void check_kv_through(const std::string& faults) {
  const outcome result = shell("'" SOURCE_FOLDER "/tests/jobs/kv-faults' " + faults);
  CHECK_HAS(result.out, "operations are linearizable");
  CHECK_FALSE(result.out.starts_with("0 writes"));
  CHECK_MESSAGE(result.status == 0, result.out, result.err);
}

LONG_TEST_CASE("kv's history is linearizable through a crash, a drain, a freeze and a reset") {
  NEEDS_NFTABLES();
  check_kv_through("crash drain freeze reset");
}

LONG_TEST_CASE("kv's history is linearizable through whole, one-way and partial cuts") {
  NEEDS_NFTABLES();
  check_kv_through("partition one-way partial");
}

TEST_CASE("the checker of histories tells stale and lost values from concurrent ones") {
  for (const auto& [history, status] :
       {std::pair{"1 2 put k a,3 6 put k b,4 5 get k a,7 8 get k b", 0},
        {"1 - put k a,2 3 get k -,4 5 get k a,6 7 put j b", 0},
        {"1 2 put k a,3 4 put k b,5 6 get k a", 1},
        {"1 2 put k a,3 4 get k -", 1},
        {"1 2 get k a,3 4 put k a", 1},
        {"1 2 get k a", 1},
        {"1 2 put k a,3 - put k b,4 5 get k b,6 7 get k a", 1}}) {
    const std::string command =
        fmt::format("tr , '\n' <<< '{}' | '{}/tests/jobs/linearizable'", history, SOURCE_FOLDER);
    CAPTURE(command);
    CHECK(shell(command).status == status);
  }
}

} // namespace
} // namespace troupe::test
