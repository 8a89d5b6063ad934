// Traces and logs.

#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "tests/support/job.hpp"
#include "tests/support/launch.hpp"

namespace troupe::test {
namespace {

std::multiset<std::string> names_in_trace(const nlohmann::json& events, const char* kind) {
  std::multiset<std::string> names;
  for (const nlohmann::json& each : events)
    if (each.at("name") == kind)
      names.insert(each.at("args").at("name").get<std::string>());
  return names;
}

TEST_CASE("ranks share one trace, in which each arrival has an arrow from its earlier send") {
  const scratch_folder folder;
  for (const char* drivers : sanitized ? std::vector{"tcp"} : std::vector{"shm", "tcp"}) {
    CAPTURE(drivers);
    quietly(fmt::format("TROUPE_DRIVERS={} TROUPE_TRACE='{}/t' $troupe run -n 3 $rank exchange",
                        drivers, folder.path().string()));
    const auto events = nlohmann::json::parse(folder.read("t"));
    CHECK(names_in_trace(events, "process_name") ==
          std::multiset<std::string>{"rank 0", "rank 1", "rank 2"});
    std::map<std::string, nlohmann::json> sends;
    std::set<std::string> slices;
    for (const nlohmann::json& each : events) {
      slices.insert(each.at("name").get<std::string>());
      if (each.contains("flow_out"))
        CHECK(sends.emplace(each.at("bind_id"), each).second);
    }
    CHECK(slices.contains("matcher: post_receive"));
    std::set<std::pair<int, int>> pairs;
    for (const nlohmann::json& each : events) {
      if (!each.contains("flow_in"))
        continue;
      const nlohmann::json& send = sends.at(each.at("bind_id"));
      CHECK(send.at("ts") <= each.at("ts"));
      CHECK(send.at("args").at("bytes") == each.at("args").at("bytes"));
      if (send.at("pid") != each.at("pid"))
        pairs.emplace(send.at("pid"), each.at("pid"));
    }
    CHECK(pairs.size() >= 3);
  }
}

TEST_CASE("names in a trace stay text, and a running node's trace is kept") {
  const scratch_folder folder;
  const node_options traced{.settings = {{"trace", folder.path() / "t"}}};
  const std::string odd = "\"}],\n\\ <b>é";
  {
    const auto first = node::local_job({{odd, 1}, {"other", 1}}, traced);
    const lane named{first[0], odd + "\xff"};
    const auto second = node::local_job(1, traced);
  }
  const auto events = nlohmann::json::parse(folder.read("t"));
  CHECK(names_in_trace(events, "thread_name").count(odd + "\uFFFD") == 1);
  CHECK(names_in_trace(events, "process_name").size() == 4);
}

TEST_CASE("a trace overwrites no other file, and a place that cannot take one is an error") {
  const scratch_folder folder;
  folder.write("notes", "mine");
  const auto refusal = [&](const char* name) -> std::string {
    return thrown_by([&] { node{{.settings = {{"trace", folder.path() / name}}}}; }).what();
  };
  CHECK_HAS(refusal("notes"), "that file is not a trace");
  CHECK(folder.read("notes") == "mine");
  CHECK_HAS(shell("TROUPE_TRACE=On $troupe run -n 1 true").err, "off, or a file");
  CHECK_HAS(refusal("no/such"), "no/such\", but it cannot be opened: No such file");
}

TEST_CASE("a trace that runs out of room ends whole, and the job goes on") {
  const scratch_folder folder;
  const outcome result =
      shell(fmt::format("ulimit -f 1; TROUPE_TRACE='{}/t' $rank exchange", folder.path().string()));
  CHECK(result.status == 0);
  CHECK_HAS(result.err, "ends here, since it cannot be written");
  CHECK(nlohmann::json::accept(folder.read("t")));
}

TEST_CASE("each log level prints what the one before it does, and more") {
  const auto said = [](const char* level) {
    return shell(fmt::format("TROUPE_LOG_LEVEL={} TROUPE_CREDDIT=1 $troupe run -n 2 $rank exchange",
                             level))
        .err;
  };
  CHECK(said("error") == "");
  CHECK(lines_of(said("warning")).size() == 1);
  const std::string info = said("INFO");
  CHECK_HAS(info, "TROUPE_CREDDIT");
  CHECK_HAS(info, "troupe: rank 1: linked to rank 0 over shm\n");
  CHECK(info.find("not linked") == std::string::npos);
  CHECK_HAS(said("debug"), "troupe: rank 0: not linked to rank 1 over ofi: ");
}

} // namespace
} // namespace troupe::test
