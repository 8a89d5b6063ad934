#include <algorithm>
#include <numeric>
#include <random>

#include <fmt/format.h>

#include "protocols/cost_model.hpp"
#include "tests/support/checks.hpp"

namespace troupe::protocols {
namespace {

using namespace std::chrono_literals;
using names = std::vector<std::string>;

constexpr std::uint64_t giga = 1'000'000'000;

rail_end end_of(std::string name, std::chrono::nanoseconds latency, std::uint64_t bandwidth,
                std::string address = {}) {
  return {std::move(name),
          {.latency = latency, .bandwidth = bandwidth, .address = std::move(address)},
          66'560};
}

names chosen(const link_plan& plan) {
  names all;
  for (const rail& each : plan.rails)
    all.push_back(each.joint.name + ">" + each.their_name);
  return all;
}

TEST_CASE("rails meet only over a proven route, whatever their addresses look like") {
  const std::vector mine{end_of("ofi:bridge", 1us, 9 * giga, "172.17.0.1"),
                         end_of("ofi:eth0", 9us, giga, "10.0.0.1")};
  const std::vector theirs{end_of("ofi:bridge", 1us, 9 * giga, "172.17.0.1"),
                           end_of("ofi:ens3", 9us, giga, "10.9.0.2")};
  const std::vector<ip_route> routes{{"10.0.0.1", "10.9.0.2"}};
  const link_plan plan = plan_link({mine, theirs, routes});
  CHECK(chosen(plan) == names{"ofi:eth0>ofi:ens3"});
  CHECK_HAS(plan.passed_over.at(0).why, "no route leads from 172.17.0.1");
}

TEST_CASE(
    "a link leaves out other drivers, other fabrics, narrow rails and a NIC's second address") {
  std::vector mine{end_of("verbs:a", 1us, 20 * giga, "10.0.0.1"),
                   end_of("ofi:eth0", 15us, 20 * giga),
                   end_of("verbs:a", 1us, 20 * giga, "fd00::1"),
                   end_of("verbs:b", 2us, 10 * giga),
                   end_of("verbs:c", 2us, giga),
                   end_of("verbs:d", 1us, 20 * giga)};
  for (rail_end& each : mine)
    each.traits.fabric = each.name;
  std::vector theirs = mine;
  theirs.pop_back();
  const link_plan plan = plan_link({mine, theirs, {}, true});
  CHECK(chosen(plan) == names{"verbs:a>verbs:a", "verbs:b>verbs:b"});
  REQUIRE(plan.passed_over.size() == 3);
  CHECK(plan.passed_over[0].why == "verbs:a is quicker");
  CHECK_HAS(plan.passed_over[1].why, "under a tenth");
  CHECK_HAS(plan.passed_over[2].why, "it is on verbs:d");
}

TEST_CASE("a network is chosen by its latency and its bandwidth together") {
  const auto best_of = [](const std::vector<rail_end>& ends) {
    return plan_link({ends, ends}).rails.at(0).joint.name;
  };
  const rail_end wide = end_of("ofi:cxi0", 2us, 25 * giga);
  CHECK(best_of({end_of("verbs:narrow", 1500ns, giga), wide}) == "ofi:cxi0");
  CHECK(best_of({end_of("verbs:quick", 1us, 20 * giga), wide}) == "verbs:quick");
  CHECK(best_of({end_of("tcp:wider", 20us, 50 * giga), wide}) == "ofi:cxi0");
}

TEST_CASE("a pair of ends that has failed its probe is passed over, with the reason") {
  std::vector ends{end_of("verbs:a", 1us, 20 * giga), end_of("tcp:eth0", 20us, giga)};
  ends[0].needs_probe = true;
  CHECK(chosen(plan_link({ends, ends})) == names{"verbs:a>verbs:a"});
  CHECK(chosen(plan_link({.mine = ends, .theirs = ends, .probes_more = false})) ==
        names{"tcp:eth0>tcp:eth0"});
  const std::vector<probe_result> probes{{0, 0, "no answer"}};
  const link_plan plan = plan_link({.mine = ends, .theirs = ends, .probes = probes});
  CHECK(chosen(plan) == names{"tcp:eth0>tcp:eth0"});
  CHECK(plan.passed_over == std::vector<link_plan::refusal>{{"verbs:a", "no answer", true}});
}

TEST_CASE("both ends of a link make the same plan") {
  std::mt19937 random{3};
  const auto some_ends = [&](int host) {
    std::vector<rail_end> ends(random() % 7);
    for (rail_end& each : ends) {
      each = end_of(fmt::format("{}:{}", random() % 2, random() % 5), 1us * (random() % 3),
                    giga << random() % 6,
                    random() % 2 == 0 ? "" : fmt::format("{}.{}", host, random() % 3));
      each.measured = random() % 3 == 0;
      each.large_only = random() % 6 == 0;
      each.needs_probe = each.name.starts_with('0');
      each.preference = static_cast<std::uint8_t>(random() % 3);
    }
    return ends;
  };
  std::size_t several = 0;
  for (int round = 0; round < 2000; ++round) {
    const auto one = some_ends(1);
    const auto other = some_ends(2);
    const std::vector<ip_route> there{{"1.0", "2.0"}, {"1.1", "2.1"}, {"1.1", "2.2"}};
    const std::vector<ip_route> back{{"2.0", "1.0"}, {"2.1", "1.1"}, {"2.2", "1.1"}};
    std::vector<probe_result> probed;
    std::vector<probe_result> mirrored;
    for (auto left = random() % 3; left != 0 && !one.empty() && !other.empty(); --left) {
      const auto& [mine, theirs, failure] = probed.emplace_back(probe_result{
          random() % one.size(), random() % other.size(), random() % 2 == 0 ? "" : "dead"});
      mirrored.push_back({theirs, mine, failure});
    }
    const link_plan here = plan_link({one, other, there, false, true, probed});
    const link_plan yonder = plan_link({other, one, back, false, false, mirrored});
    REQUIRE(here.rails.size() == yonder.rails.size());
    REQUIRE(here.alternatives.size() == yonder.alternatives.size());
    for (std::size_t i = 0; i < here.rails.size(); ++i)
      REQUIRE(std::pair{here.rails[i].mine, here.rails[i].theirs} ==
              std::pair{yonder.rails[i].theirs, yonder.rails[i].mine});
    several += here.rails.size() > 1 ? 1 : 0;
  }
  CHECK(several > 200);
}

TEST_CASE("a split covers every byte, has no tiny piece, and is no slower than the best rail") {
  std::mt19937_64 random{5};
  const auto time_of = [](const rail& on, std::uint64_t bytes) {
    return static_cast<double>(on.joint.traits.latency.count()) +
           1e9 * static_cast<double>(bytes) / static_cast<double>(on.joint.traits.bandwidth);
  };
  for (int round = 0; round < 5000; ++round) {
    std::vector<rail> rails(1 + random() % max_rails);
    for (rail& each : rails)
      each.joint = end_of("a", 1ns * (random() % 50'000), giga + random() % (9 * giga));
    const std::uint64_t bytes = 1 + random() % (std::uint64_t{1} << random() % 45);
    const shares parts = split(rails, bytes);
    REQUIRE(std::reduce(parts.begin(), parts.end()) == bytes);
    double slowest = 0;
    double best_alone = 1e30;
    for (std::size_t i = 0; i < rails.size(); ++i) {
      REQUIRE((parts.at(i) == 0 || parts.at(i) == bytes || parts.at(i) >= 32 << 10));
      slowest = std::max(slowest, parts.at(i) != 0 ? time_of(rails[i], parts.at(i)) : 0);
      best_alone = std::min(best_alone, time_of(rails[i], bytes));
    }
    // Rounding to pages and dropping short pieces may cost the time of some 100 KiB.
    REQUIRE(slowest <= best_alone + 100'000);
  }
}

TEST_CASE("the eager limit follows the latency, the setting and the packet") {
  CHECK(eager_limit(end_of("a", 150ns, giga), {}) == 16 << 10);
  CHECK(eager_limit(end_of("a", 3us, giga), {}) == 45'000);
  CHECK(eager_limit(end_of("a", 1s, giga), {}) == 64 << 10);
  CHECK(eager_limit(end_of("a", 1s, giga), 100) == 100);
  CHECK(eager_limit({"a", {}, 1024}, {}) == 1000);
}

} // namespace
} // namespace troupe::protocols
