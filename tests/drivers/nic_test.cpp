// What the ofi and verbs drivers share, on a NIC that misbehaves on request.

#include "tests/support/nic_job.hpp"

namespace troupe::test {
namespace {

TEST_CASE_FIXTURE(nic_job, "order holds on a NIC that shuffles packets and asks to try again") {
  wire.awkward = true;
  for (const char* protocol : {"read", "write", "writeimm", "stream"}) {
    const job ranks = start(protocol);
    const auto size_of = [](std::uint64_t i) { return i * i * i % 100'000; };
    std::vector<request> sends;
    for (std::uint64_t i = 0; i < 100; ++i)
      sends.push_back(ranks[0].send(1, 0, pattern(size_of(i), i)));
    for (std::uint64_t i = 0; i < 100; ++i)
      REQUIRE(same(ranks[1].recv_new(0, 0).take(), pattern(size_of(i), i)));
    wait_all(sends);
  }
}

TEST_CASE_FIXTURE(nic_job, "only one end dials, since some providers lose crossing calls") {
  for (std::size_t round = 1; round <= 20; ++round) {
    const job ranks = start();
    std::array sends{request{ranks[0].send(1, 0, pattern(8))},
                     request{ranks[1].send(0, 0, pattern(9))}};
    CHECK(same(ranks[1].recv_new(0, 0).take(), pattern(8)));
    CHECK(same(ranks[0].recv_new(1, 0).take(), pattern(9)));
    wait_all(sends);
    CHECK(wire.dials == round);
  }
}

TEST_CASE_FIXTURE(nic_job, "a lone message leaves a NIC at once, and a burst shares packets") {
  takeover = "1s";
  const job ranks = start();
  std::size_t of_lone = 0;
  std::size_t of_burst = 0;
  // Each poll of a progress thread ends a packet, so only an undisturbed round counts.
  for (int round = 0; round < 100 && (of_lone != 1 || of_burst > 2); ++round) {
    catch_up(ranks[0], ranks[1]);
    catch_up(ranks[1], ranks[0]);
    const std::size_t before = wire.packets;
    std::vector<request> sends(64);
    const request lone = ranks[0].send(1, 0, pattern(8));
    of_lone = wire.packets - before;
    std::ranges::generate(sends, [&] { return ranks[0].send(1, 0, pattern(8)); });
    wait_all(sends);
    of_burst = wire.packets - before - of_lone;
  }
  CHECK(of_lone == 1);
  CHECK(of_burst <= 2);
}

TEST_CASE_FIXTURE(nic_job, "a payload longer than a NIC's largest transfer goes in several") {
  wire.largest_transfer = 400'000;
  for (const char* protocol : {"read", "write", "writeimm"}) {
    const job ranks = start(protocol);
    wire.transfers = 0;
    check_transfer(ranks[0], ranks[1], large);
    CHECK(wire.transfers == 4);
  }
}

TEST_CASE_FIXTURE(nic_job, "payloads that cannot be registered are written through a packet") {
  wire.most_source_bytes = 1000;
  const job ranks = start();
  std::array sends{request{ranks[0].send(1, 0, pattern(large, 0))},
                   request{ranks[0].send(1, 1, pattern(large, 1))}};
  std::array receives{ranks[1].recv_new(0, 0), ranks[1].recv_new(0, 1)};
  CHECK(same(receives[1].take(), pattern(large, 1)));
  CHECK(same(receives[0].take(), pattern(large, 0)));
  wait_all(sends);
  CHECK(wire.transfers > 2 * large / (16 << 10));
}

TEST_CASE_FIXTURE(nic_job,
                  "short puts are in flight together, and a silent peer holds up no other") {
  size = 3;
  const job ranks = start();
  std::array<std::vector<std::uint64_t>, 2> memory{{std::vector<std::uint64_t>(1000), {0}}};
  std::array exposed{ranks[1].expose(memory[0]), ranks[2].expose(memory[1])};
  const std::vector<std::uint64_t> one{1};
  for (const region& each : exposed)
    finish(ranks[0].put(each.key(), 0, one));
  wire.silent_nic = 2;
  wire.unanswered = 0;
  std::vector<request> puts;
  for (std::uint64_t i = 0; i < 1000; ++i)
    puts.push_back(ranks[0].put(exposed[0].key(), 8 * i, one));
  finish(ranks[0].put(exposed[1].key(), 0, std::vector<std::uint64_t>{7}));
  CHECK(ranks[0].get(exposed[1].key(), 0, std::vector<std::uint64_t>(1)).take()[0] == 7);
  CHECK(wire.unanswered == 64);
  wire.silent_nic = 0;
  std::ranges::for_each(puts, [](request& each) { finish(each); });
  finish(ranks[0].flush(1));
  CHECK(std::ranges::count(memory[0], 1) == 1000);
}

TEST_CASE_FIXTURE(nic_job, "a NIC that cannot connect times out and names the peer's address") {
  settings.connect_timeout = 20ms;
  wire.refuses_all = true;
  const job ranks = start();
  CHECK_HAS(failure_of(ranks[0].send(1, 0, pattern(large))).what(),
            "timed out while connecting (port ");
}

TEST_CASE_FIXTURE(nic_job, "a NIC's error, or a packet that it loses, ends the link at both ends") {
  settings.connect_timeout = 20ms;
  for (const bool loses : {false, true}) {
    const job ranks = start();
    catch_up(ranks[0], ranks[1]);
    wire.failure = loses ? nullptr : "cable cut";
    wire.loses_next = loses;
    finish(ranks[0].send(1, 0, bytes{}));
    request sent = ranks[0].send(1, 1, pattern(large));
    const char* const reason = loses ? "a packet has been lost" : "cable cut";
    CHECK_HAS(failure_of(ranks[1].recv_new(0, 1)).what(), reason);
    CHECK_HAS(failure_of(sent).what(), reason);
    wire.failure = nullptr;
  }
}

TEST_CASE_FIXTURE(nic_job, "a packet without the link's secret is ignored") {
  const job ranks = start();
  catch_up(ranks[0], ranks[1]);
  for (const std::uint32_t sequence : {0U, 1U, 2U}) {
    const std::array<std::uint32_t, 10> forged{1, 2, 0, sequence, 99};
    const auto content = std::as_bytes(std::span{forged});
    const std::lock_guard lock{wire.mutex};
    for (auto& inbox : wire.inboxes)
      inbox.push_back({{content.begin(), content.end()}});
  }
  check_transfer(ranks[0], ranks[1], 8);
  check_transfer(ranks[1], ranks[0], large);
}

} // namespace
} // namespace troupe::test
