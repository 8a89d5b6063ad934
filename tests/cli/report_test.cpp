#include <sstream>

#include <nlohmann/json.hpp>
#include <troupe/version.hpp>

#include "tests/support/launch.hpp"

namespace troupe::test {
namespace {

TEST_CASE("info shows the topology, each driver's capabilities and where settings came from") {
  const std::string words = single_spaced(
      shell("TROUPE_EAGER_LIMIT=4k TROUPE_CREDIT=1m TROUPE_DRIVERS=shm $troupe info").out);
  for (const char* part : {"Topology packages", "capabilities self shm ", " self yes no ",
                           "max_msg_size unlimited 32 KiB", "reentrance per_driver",
                           "eager_limit 4 KiB from TROUPE_EAGER_LIMIT", "stall_timeout 0 default",
                           "credit 1 MiB from TROUPE_CREDIT"})
    CHECK_HAS(words, part);
  CHECK(words.find("npackets") == std::string::npos);
}

TEST_CASE("calibrate starts its own two ranks, and keeps what the profile has on other rails") {
  const scratch_folder folder;
  folder.write("p",
               R"({"version": 1, "rails": {"verbs:x": {"latency_ns": 1, "bytes_per_second": 2}}})");
  const std::string in_folder =
      fmt::format("cd '{}'; export TROUPE_PROFILE=p;", folder.path().string());
  CHECK(quietly(in_folder + "$troupe calibrate").at(0).starts_with("shm "));
  CHECK_HAS(folder.read("p"), "verbs:x");
  CHECK_HAS(shell(in_folder + "$troupe run -n 2 $troupe info").out, "GB/s, measured");

  const std::string too_new = R"({"version": 7, "rails": {}})";
  folder.write("p", too_new);
  for (const char* command : {"$troupe calibrate", "$rank nothing"})
    CHECK_HAS(shell(in_folder + command).err, "cannot use the profile \"p\": it has version 7");
  CHECK(folder.read("p") == too_new);
  CHECK_HAS(shell("TROUPE_PROFILE=/no/such $rank nothing").err, "there is no such file");
}

TEST_CASE("info --settings prints each setting's value, source and help, and nothing else") {
  const auto lines = quietly("TROUPE_NPACKETS=' 1K' $troupe info --settings");
  CHECK(lines.front() == "Settings");
  CHECK(lines.at(1).starts_with("  drivers"));
  const auto row =
      std::ranges::find_if(lines, [](auto& line) { return line.starts_with("  npackets"); });
  REQUIRE(row != lines.end());
  CHECK_HAS(row[0], " 1024 ");
  CHECK_HAS(row[0], "from TROUPE_NPACKETS");
  CHECK_HAS(row[1], "The packets of a pool");
}

TEST_CASE("the program, the headers' text and their numbers have one version") {
  static_assert(TROUPE_VERSION_AT_LEAST(0, 2, 0) && TROUPE_VERSION_AT_LEAST(0, 1, 999));
  static_assert(!TROUPE_VERSION_AT_LEAST(TROUPE_VERSION_MAJOR, TROUPE_VERSION_MINOR + 1, 0));
  CHECK(quietly("$troupe --version").at(0) == fmt::format("troupe {}.{}.{}", TROUPE_VERSION_MAJOR,
                                                          TROUPE_VERSION_MINOR,
                                                          TROUPE_VERSION_PATCH));
}

TEST_CASE("bench prints each workload as name, bytes, value and unit") {
  std::vector<std::string> rows;
  for (const std::string& line : quietly("$troupe run -n 2 $troupe bench --plain 1000")) {
    std::string name;
    std::size_t bytes = 0;
    double value = 0;
    std::string unit;
    std::istringstream{line} >> name >> bytes >> value >> unit;
    CHECK(value > 0);
    rows.push_back(fmt::format("{} {} {}", name, bytes, unit));
  }
  CHECK(rows == std::vector<std::string>{"latency 8 us",
                                         "latency 4096 us",
                                         "latency 65536 us",
                                         "rate 8 M/s",
                                         "bandwidth 1048576 GB/s",
                                         "match10k 8 us",
                                         "strided 131072 us",
                                         "barrier 0 us",
                                         "allreduce 8 us",
                                         "allreduce 1048576 us",
                                         "broadcast 8 us",
                                         "broadcast 1048576 us",
                                         "alltoall 8 us",
                                         "alltoall 1048576 us",
                                         "active 8 us",
                                         "put 8 us",
                                         "get 8 us",
                                         "fetch_add 8 us",
                                         "one_lane 8 M/s",
                                         "two_lanes 8 M/s"});
}

TEST_CASE("info and bench print JSON") {
  const auto parsed = [](const char* command) { return nlohmann::json::parse(shell(command).out); };
  const auto host = parsed("TROUPE_DRIVERS=shm TROUPE_PARTITION='a\"\xff' $troupe info --json");
  CHECK(host.at("drivers").at(1).at("max_msg_size") == 32768);
  CHECK(host.at("drivers").at(0).at("self") == true);
  CHECK(host.at("settings").at("partition").at("value") == "a\"\uFFFD");
  CHECK(parsed("$troupe info --settings --json").at("credit").at("from") == "default");

  const auto links = parsed("$troupe run -n 3 $troupe info --json");
  REQUIRE(links.size() == 6);
  CHECK(links[5].at("from") == 2);
  CHECK(links[5].at("rails").at(0).at("name") == "shm");

  const auto rows = parsed("$troupe bench --collectives --json 1000");
  CHECK(rows.size() == 37);
  CHECK(rows[0].at("workload") == "barrier");
  CHECK(rows[0].at("value") > 0);
}

TEST_CASE("every command has a version, and help with an example") {
  for (const char* command : {"", "run", "info", "calibrate", "bench", "status"}) {
    CAPTURE(command);
    CHECK(quietly(fmt::format("$troupe {} --version", command)).at(0).starts_with("troupe 0."));
    CHECK_HAS(shell(fmt::format("$troupe {} --help", command)).out, "Example: ");
  }
}

TEST_CASE("bench measures pairs of threads on their own lanes") {
  const auto rows = quietly("$troupe bench --lanes --plain 1000");
  REQUIRE_FALSE(rows.empty());
  CHECK(rows.front().starts_with("pairs_1 8 "));
}

LONG_TEST_CASE("bench sweeps each power of two up to 64 MiB, and runs one suite at a time") {
  SKIP_UNLESS(!sanitized, "it moves gigabytes");
  const auto rows = quietly("$troupe bench --sweep --plain 1000");
  REQUIRE(rows.size() == 54);
  CHECK(rows.front().starts_with("latency 1 "));
  CHECK(rows.back().starts_with("bandwidth 67108864 "));
  CHECK(shell("$troupe bench --sweep --actors").status == 2);
}

TEST_CASE("bench has rows for streams") {
  std::string names;
  for (const std::string& line : quietly("$troupe bench --streams --plain 1000"))
    names += line.substr(0, line.find(' ') + 1);
  CHECK(names == "bandwidth stream stream_copy records round_robin least_loaded lag_memory ");
}

TEST_CASE("bench has rows for a service") {
  const auto rows = quietly("$troupe bench --service --plain 1000");
  REQUIRE(rows.size() == 26);
  CHECK(rows.front().starts_with("pause_median 1000 "));
  CHECK(rows.back().starts_with("beside_slow 1000 "));
}

TEST_CASE("bench starts its own two ranks, and takes any other number only for collectives") {
  CHECK(quietly("$troupe bench 1000").size() == 21);
  CHECK(quietly("$troupe run -n 3 $troupe bench --collectives 1000").size() == 38);
  CHECK_HAS(shell("$troupe run -n 3 $troupe bench").err, "bench needs 2 ranks, not 3");
}

} // namespace
} // namespace troupe::test
