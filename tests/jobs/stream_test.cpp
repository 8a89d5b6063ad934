// Partitions and streams between processes.

#include <map>

#include "tests/support/service_script.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a colon separates programs, each with its own world and arguments") {
  CHECK(
      sorted(quietly("$troupe run -n 2 --name sim $streams describe -n 9 : "
                     "--name=analysis -n 1 $streams describe : -n 1 -- $streams describe a : b")) ==
      std::vector<std::string>{"analysis 0/1 2/4 sim=2,analysis=1,stream_rank=1 []",
                               "sim 0/2 0/4 sim=2,analysis=1,stream_rank=1 [-n 9]",
                               "sim 1/2 1/4 sim=2,analysis=1,stream_rank=1 [-n 9]",
                               "stream_rank 0/1 3/4 sim=2,analysis=1,stream_rank=1 [a : b]"});
  CHECK(quietly("$streams describe") ==
        std::vector<std::string>{"stream_rank 0/1 0/1 stream_rank=1 []"});
  CHECK(sorted(quietly("$troupe run --label -n 1 --name a echo x : -n 1 --name b echo y")) ==
        std::vector<std::string>{"[0 of a] x", "[0 of b] y"});
}

TEST_CASE("a bad list of programs is refused") {
  for (const auto& [arguments, complaint] : {std::pair{"-n 1 true : -n 1", "program"},
                                             {"-n 1 true : true", "--ranks"},
                                             {"-n 1 --name '' true", "name"}}) {
    const outcome result = shell(fmt::format("$troupe run {}", arguments));
    CHECK(result.status == 2);
    CHECK_HAS(result.err, complaint);
  }
}

std::string coupled(int writers, const std::string& ending, const std::string& readers) {
  return fmt::format("$troupe run -n {} --name sim $streams write analysis 40 {} : {}", writers,
                     ending, readers);
}

constexpr const char* one_analyser = "-n 1 --name analysis $streams read sim";

TEST_CASE("a program streams to another, whether or not it awaits its close before it exits") {
  for (const char* drivers : {"shm", "tcp"})
    for (const char* ending : {"close", "forget"})
      CHECK(
          quietly(fmt::format("TROUPE_DRIVERS={} {}", drivers, coupled(3, ending, one_analyser))) ==
          std::vector<std::string>{"total 2460"});
}

TEST_CASE("a dead writer is an error to its reader, and never a clean end") {
  for (const char* ending : {"die", "throw"}) {
    auto said = quietly(coupled(1, ending, one_analyser));
    std::erase(said, "thrown");
    REQUIRE(said.size() == 3);
    CHECK_HAS(said[0], R"(read of the stream "numbers" failed: rank 0 of sim )");
    CHECK_HAS(said[1], "it has ended, but not cleanly" + said[0].substr(said[0].rfind(": ")));
    CHECK(said[2] == "total 820");
  }
}

TEST_CASE(
    "a dead reader is reported with what it had not acknowledged, and the other gets the rest") {
  const auto said =
      sorted(quietly(coupled(1, "close", "-n 2 --name analysis $streams read sim 2")));
  REQUIRE(said.size() == 2);
  CHECK_HAS(said[0], "failed: rank 0 of analysis ");
  // The reader dies with block 5, and may have been sent 7 and 9.
  const std::map<std::string, std::string> counts{
      {"total 811", "1 block un"}, {"total 804", "2 blocks un"}, {"total 795", "3 blocks un"}};
  REQUIRE(counts.contains(said[1]));
  CHECK_HAS(said[0], counts.at(said[1]));
}

TEST_CASE("a service collects from members and clients that come, close and die") {
  CHECK(lines_from(R"(
    TROUPE_LISTEN=127.0.0.1:0 serve log $streams collect 4
    TROUPE_JOIN=$address $streams member - 10 close; await log 'closed 55'
    $streams client $address 4 die; await log 'lost 10'
    TROUPE_JOIN=$address $streams member - 2 die; await log 'lost 3'
    $streams client $address 20 forget
    wait $server; tail -n +2 log)") ==
        std::vector<std::string>{"closed 55", "lost 10", "lost 3", "closed 210"});
}

} // namespace
} // namespace troupe::test
