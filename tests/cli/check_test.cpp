#include <nlohmann/json.hpp>

#include "tests/support/cluster.hpp"

namespace troupe::test {
namespace {

/// Each rail and memory that a report has figures for.
std::vector<std::string> tried_in(const nlohmann::json& report) {
  std::vector<std::string> tried;
  for (const auto& rail : report.at("rails")) {
    for (const auto& each : rail.at("memories")) {
      CHECK(each.at("bandwidth").get<std::uint64_t>() > 0);
      tried.push_back(fmt::format("{}-{} {} {}", rail.at("from").get<int>(),
                                  rail.at("to").get<int>(), rail.at("name").get<std::string>(),
                                  each.at("kind").get<std::string>()));
    }
  }
  return sorted(tried);
}

TEST_CASE("check starts its own two ranks, and prints figures and a verdict") {
  const outcome result = shell("TROUPE_PROFILE=/not/made/yet $troupe check");
  CHECK(result.status == 0);
  for (const char* part : {"measured", "declared", "0 and 1      shm ", "No network was tried",
                           "all data arrived intact"})
    CHECK_HAS(result.out, part);
}

TEST_CASE("check tries every rail within and between hosts") {
  NEEDS_CLUSTER();
  const outcome result = shell(on_cluster(2, 2, "job 2 $troupe check --json"));
  INFO(result.err);
  const auto report = nlohmann::json::parse(result.out);
  CHECK(report.at("ranks").size() == 4);
  CHECK(report.at("failures").empty());
  const std::string tried = fmt::to_string(fmt::join(tried_in(report), ", "));
  for (const char* part :
       {"0-1 shm host", "2-3 shm shared", "0-2 tcp:eth0 host", "0-2 tcp:eth1 shared"})
    CHECK_HAS(tried, part);
}

TEST_CASE("check reports the profile that the user has given, although it measures without") {
  const outcome result = shell("TROUPE_PROFILE=/not/made/yet $troupe check --json");
  CHECK_HAS(result.out, "/not/made/yet");
}

TEST_CASE("check tries a GPU's memory where there is one") {
  const outcome result =
      shell("$troupe run -n 2 env LD_PRELOAD='" PRELOADED_GPU "' $troupe check --json");
  INFO(result.err);
  const std::string tried =
      fmt::to_string(fmt::join(tried_in(nlohmann::json::parse(result.out)), ", "));
  CHECK_HAS(tried, "0-1 shm device, 0-1 shm host, 0-1 shm pinned");
  CHECK(result.status == 0);
}

TEST_CASE("info and check say why a direct path is off, and what to do") {
  for (const char* command : {"info", "info --json", "check"}) {
    const outcome result = shell(fmt::format("TROUPE_SHM_SINGLE_COPY=off $troupe {}", command));
    CHECK_HAS(result.out, "copied twice, since TROUPE_SHM_SINGLE_COPY is off");
    CHECK_HAS(result.out, "turn it on");
    CHECK(result.status == 0);
  }
}

TEST_CASE("info says that gpu_aware keeps long collectives from their driver") {
  const std::string finding = "collectives above 256 KiB go to no collective driver";
  CHECK_HAS(shell("TROUPE_GPU_AWARE=on $troupe info").out, finding);
  const outcome unaware = shell("TROUPE_GPU_AWARE=off $troupe info");
  CHECK(unaware.status == 0);
  CHECK(unaware.out.find(finding) == std::string::npos);
}

} // namespace
} // namespace troupe::test
