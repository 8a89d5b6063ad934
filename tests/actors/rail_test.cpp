// Links of several rails, and the ways in which a rail moves a payload.

#include "tests/support/process.hpp"
#include "tests/support/wired_job.hpp"

namespace troupe::test {
namespace {

constexpr std::uint64_t giga = 1'000'000'000;

std::shared_ptr<test_network> rail(std::chrono::nanoseconds latency, std::uint64_t bandwidth) {
  return std::make_shared<test_network>(capabilities{.supports_wait_any = true},
                                        rail_traits{latency, bandwidth});
}

double share_of(const test_network& network, std::size_t whole) {
  return static_cast<double>(network.seen().large_bytes) / static_cast<double>(whole);
}

TEST_CASE("a link takes the quickest driver") {
  for (const auto& [latency, taken] : {std::pair{1ns, true}, {1ms, false}}) {
    const auto network = rail(latency, giga);
    const job ranks{2, network->options()};
    check_transfer(ranks[0], ranks[1], large);
    CHECK(network->seen().small_packets.empty() != taken);
    CHECK(network->seen().large_bytes == (taken ? large : 0));
  }
}

TEST_CASE("small messages take the quickest rail, and large ones are split by bandwidth") {
  const wired_job wired{{rail(9us, 3 * giga), rail(2us, giga)}};
  check_transfer(wired.ranks[0], wired.ranks[1], 8 << 20);
  CHECK(wired.networks[0]->seen().small_packets.empty());
  CHECK(share_of(*wired.networks[0], 8 << 20) == doctest::Approx(0.75).epsilon(0.01));
  CHECK(share_of(*wired.networks[1], 8 << 20) == doctest::Approx(0.25).epsilon(0.01));
}

TEST_CASE("order holds while one rail stands still") {
  const wired_job wired{{rail(1us, giga), rail(1us, giga)}};
  wired.networks[1]->pause(true);
  request first = wired.ranks[0].send(1, 5, pattern(large));
  request second = wired.ranks[0].send(1, 5, pattern(8));
  auto split = wired.ranks[1].recv_new(0, 5);
  CHECK(same(wired.ranks[1].recv_new(0, 5).take(), pattern(8)));
  CHECK_FALSE(split.test());
  CHECK_FALSE(first.test());
  wired.networks[1]->pause(false);
  CHECK(same(split.take(), pattern(large)));
  wait_all(first, second);
}

TEST_CASE("a profile overrides the declared figures, in splits and in thresholds") {
  const scratch_folder folder;
  folder.write("profile", R"({"version": 1, "rails": {
    "test:0": {"latency_ns": 9000, "bytes_per_second": 1e9},
    "test:1": {"latency_ns": 3000, "bytes_per_second": 4e9}}})");
  const wired_job wired{{rail(1ns, giga), rail(2ns, giga)},
                        {{"profile", folder.path() / "profile"}}};
  check_transfer(wired.ranks[0], wired.ranks[1], 45'000);
  CHECK(wired.networks[0]->seen().small_packets.empty());
  CHECK(wired.networks[1]->seen().large_bytes == 0);
  check_transfer(wired.ranks[0], wired.ranks[1], 8 << 20);
  CHECK(share_of(*wired.networks[1], 8 << 20) == doctest::Approx(0.8).epsilon(0.01));
}

TEST_CASE("rdv_protocol chooses among read, write, write with immediate and stream") {
  using counts = std::array<std::size_t, 4>;
  const auto moved_by = [](const char* protocol, bool reads, bool immediate) {
    const wired_job wired{capabilities{},
                          {{"rdv_protocol", protocol}},
                          {.reads = reads, .writes = true, .immediate = immediate}};
    check_transfer(wired.ranks[0], wired.ranks[1], medium);
    CHECK(wired.network->eventually([](const auto& seen) { return seen.open_keys == 0; }));
    const auto seen = wired.network->seen();
    return counts{seen.reads, seen.writes, seen.immediates, seen.large_packets};
  };
  CHECK(moved_by("auto_select", true, true) == counts{1, 0, 0, 0});
  CHECK(moved_by("auto_select", false, true) == counts{0, 0, 1, 0});
  CHECK(moved_by("auto_select", false, false) == counts{0, 1, 0, 0});
  CHECK(moved_by("write", true, true) == counts{0, 1, 0, 0});
  CHECK(moved_by("writeimm", true, true) == counts{0, 0, 1, 0});
  CHECK(moved_by("read", false, true) == counts{0, 0, 0, 1});
  CHECK(moved_by("stream", true, true) == counts{0, 0, 0, 1});
}

TEST_CASE("over a network, a node closes only once its messages have arrived") {
  wired_job wired{{rail(1us, giga), rail(1us, giga)}};
  auto received = wired.ranks[1].recv_new(0, 0);
  finish(wired.ranks[0].send(1, 0, pattern(large)));
  wired.network->pause(true);
  request closing = wired.ranks.nodes[0].start_close(patience);
  CHECK_FALSE(closing.wait_for(50ms));
  wired.network->pause(false);
  finish(closing);
  CHECK(same(received.take(), pattern(large)));
}

TEST_CASE("ends with no driver in common say why each was passed over") {
  const auto network = std::make_shared<test_network>(capabilities{.trk_rdv = true});
  const job ranks{2, wired_job::options_of({network}, {})};
  const std::string why = failure_of(ranks[0].recv_new(1, 0)).what();
  CHECK_HAS(why, "test:0: it cannot carry a small track");
  CHECK_HAS(why, "shm: the setting drivers does not name it");
  CHECK_HAS(why, "unless TROUPE_DRIVERS names another at both");
}

} // namespace
} // namespace troupe::test
