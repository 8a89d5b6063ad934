// Each capability changes what the core does, and none changes what arrives.

#include <algorithm>
#include <random>

#include "tests/support/wired_job.hpp"

namespace troupe::test {
namespace {

using record = test_network::record;

const rail_traits writing_rail{.latency = 1ns, .host_only = true, .writes = true};

/// What a driver sees of one message of 200 blocks.
record after_blocks(const capabilities& can) {
  const wired_job wired{can};
  const bytes memory = pattern(400'000);
  request sent = wired.ranks[0].send(1, 0, strided(memory, {{200, 2000}, {1000, 1}}));
  finish(wired.ranks[1].recv_new(0, 0));
  finish(sent);
  return wired.network->seen();
}

/// What a driver sees of one long, contiguous message whose receive is already posted.
record after_write(const capabilities& can) {
  const wired_job wired{can, {}, writing_rail};
  check_transfer(wired.ranks[0], wired.ranks[1], large);
  return wired.network->seen();
}

TEST_CASE("max_msg_size cuts payloads and lowers the eager limit") {
  CHECK(after_blocks({.max_msg_size = 1000, .supports_data = true}).large_packets == 200);
  for (const auto& [most, streamed] : {std::pair{1000U, 977U}, {2000U, 0U}}) {
    const wired_job wired{capabilities{.max_msg_size = most}};
    check_transfer(wired.ranks[0], wired.ranks[1], 977);
    CHECK(wired.network->seen().large_bytes == streamed);
  }
}

TEST_CASE("supports_data, supports_iovec and max_iovecs say how scattered payloads are passed") {
  CHECK(after_blocks({}).data_sends == 0);
  CHECK(after_blocks({.supports_data = true}).data_sends == 4);
  CHECK(after_blocks({.max_iovecs = 5}).most_segments == 1);
  CHECK(after_blocks({.supports_iovec = true, .max_iovecs = 5}).most_segments == 5);
  CHECK(after_blocks({.supports_iovec = true}).most_segments > 60);
}

TEST_CASE("supports_buf_send and max_pkt_sends say whose packets are sent, and how many") {
  CHECK(after_blocks({}).lent_sends == 0);
  CHECK(after_blocks({}).most_in_flight == 1);
  CHECK(after_blocks({.max_pkt_sends = 3}).most_in_flight == 3);
  CHECK(after_blocks({.supports_buf_send = true}).most_in_flight == 0);
}

TEST_CASE("supports_buf_recv, supports_recv_any and max_pkt_recvs say what receives are posted") {
  CHECK(after_blocks({}).most_buffers == 2);
  CHECK(after_blocks({.max_pkt_recvs = 3}).most_buffers == 6);
  CHECK(after_blocks({.supports_recv_any = true, .max_pkt_recvs = 3}).most_buffers == 3);
  CHECK(after_blocks({.supports_buf_recv = true}).most_buffers == 0);
}

TEST_CASE("supports_send_prefetch and supports_recv_prefetch get memory prepared early") {
  CHECK(after_write({}).send_prefetches + after_write({}).recv_prefetches == 0);
  const wired_job wired{
      capabilities{.supports_send_prefetch = true, .supports_recv_prefetch = true},
      {},
      writing_rail};
  bytes room(large);
  const request unmatched_receive = wired.ranks[1].recv(0, 1, room);
  request unmatched_send = wired.ranks[0].send(1, 2, borrow(room));
  CHECK(wired.network->eventually(
      [](const record& seen) { return seen.send_prefetches == 1 && seen.recv_prefetches == 1; }));
  CHECK(wired.network->seen().large_bytes == 0);
  CHECK(unmatched_send.cancel());
}

/// What a driver sees while rank 1 waits in vain.
record while_waiting(const capabilities& can) {
  const wired_job wired{can, {{"spin_time", "20ms"}, {"takeover_time", "1s"}}};
  failure_of(wired.ranks[1].probe(0, 0, {.deadline = 100ms}));
  return wired.network->seen();
}

TEST_CASE("supports_wait_any lets a waiter sleep, and prefers_wait_any at once") {
  CHECK(while_waiting({}).arms == 0);
  const record spun = while_waiting({.supports_wait_any = true});
  const record slept = while_waiting({.supports_wait_any = true, .prefers_wait_any = true});
  CHECK(spun.arms != 0);
  CHECK(slept.arms != 0);
  CHECK(slept.polls < spun.polls);
}

TEST_CASE("supports_recv_wait blocks in place of polling, and prefers_recv_wait of a descriptor") {
  CHECK(while_waiting({.prefers_recv_wait = true}).recv_waits == 0);
  CHECK(while_waiting({.supports_recv_wait = true}).recv_waits != 0);
  CHECK(while_waiting({.supports_wait_any = true, .supports_recv_wait = true}).recv_waits == 0);
  const record seen = while_waiting(
      {.supports_wait_any = true, .supports_recv_wait = true, .prefers_recv_wait = true});
  CHECK(seen.recv_waits != 0);
  CHECK(seen.arms == 0);
}

TEST_CASE("prefers_send_wait has a helper block for a send that cannot leave") {
  CHECK(after_blocks({}).send_waits == 0);
  const wired_job wired{capabilities{.prefers_send_wait = true}};
  wired.network->pause(true);
  const std::size_t before = wired.network->seen().send_waits;
  finish(wired.ranks[0].send(1, 0, pattern(8)));
  CHECK(
      wired.network->eventually([&](const record& seen) { return seen.send_waits > before + 1; }));
  wired.network->pause(false);
  CHECK(same(wired.ranks[1].recv_new(0, 0).take(), pattern(8)));
}

TEST_CASE("reentrance says which calls may overlap one that blocks") {
  const auto overlaps = [](reentrance_level level,
                           const std::function<bool(const record&)>& enough) {
    const wired_job wired{capabilities{.supports_recv_wait = true, .reentrance = level}};
    const auto limit = std::chrono::steady_clock::now() + patience;
    for (int round = 0;
         (round < 20 || !enough(wired.network->seen())) && std::chrono::steady_clock::now() < limit;
         ++round) {
      failure_of(wired.ranks[0].probe(1, 0, {.deadline = 2ms}));
      catch_up(wired.ranks[0], wired.ranks[1]);
    }
    const record seen = wired.network->seen();
    return std::pair{seen.sends_while_blocked != 0, seen.polls_while_blocked != 0};
  };
  CHECK(overlaps(reentrance_level::per_driver, [](auto&) { return true; }) ==
        std::pair{false, false});
  CHECK(overlaps(reentrance_level::per_track, [](auto& seen) {
          return seen.sends_while_blocked != 0;
        }) == std::pair{true, false});
  CHECK(overlaps(reentrance_level::concurrent, [](auto& seen) {
          return seen.sends_while_blocked != 0 && seen.polls_while_blocked != 0;
        }) == std::pair{true, true});
}

TEST_CASE("supports_cuda and supports_hip get device pointers, and other drivers staged bytes") {
  const auto gets_pointers = [](address_space kind, capabilities can, const rail_traits& traits) {
    const test_device gpu{kind, 2 * large};
    const wired_job wired{wired_job::rails{std::make_shared<test_network>(can, traits, &gpu)}};
    for (const std::size_t size : {std::size_t{100}, large}) {
      std::ranges::copy(pattern(size, size), gpu.content().begin());
      request sent = wired.ranks[0].send(1, 0, gpu.span(0, size));
      finish(wired.ranks[1].recv(0, 0, gpu.span(large, size)));
      finish(sent);
      CHECK(same(gpu.content().subspan(large, size), pattern(size, size)));
    }
    return wired.network->seen().device_pointers != 0;
  };
  for (const rail_traits& traits :
       {quickest_rail, writing_rail, {.host_only = true, .reads = true}}) {
    for (const bool layouts : {false, true}) {
      const capabilities cuda{.supports_data = layouts, .supports_cuda = true};
      const capabilities hip{.supports_data = layouts, .supports_hip = true};
      CHECK(gets_pointers(address_space::cuda, cuda, traits));
      CHECK(gets_pointers(address_space::hip, hip, traits));
      CHECK_FALSE(gets_pointers(address_space::cuda, hip, traits));
      CHECK_FALSE(gets_pointers(address_space::hip, cuda, traits));
    }
  }
}

TEST_CASE("min_period spaces the polls") {
  // The driver itself checks the spacing.
  CHECK(while_waiting({.min_period = 10ms}).polls < while_waiting({}).polls);
}

TEST_CASE("no_send_poll omits the poll after a send") {
  const auto leaves_inside_the_post = [](bool no_send_poll) {
    const wired_job wired{capabilities{.no_send_poll = no_send_poll}, {{"takeover_time", "1s"}}};
    // Of several tries, the progress thread cannot spoil them all.
    for (int attempt = 0; attempt < 5; ++attempt) {
      failure_of(wired.ranks[0].probe(1, 0, {.deadline = 1ms}));
      const std::size_t before = wired.network->seen().small_packets.size();
      const request sent = wired.ranks[0].send(1, 0, bytes{});
      if (wired.network->seen().small_packets.size() == before)
        return false;
    }
    return true;
  };
  CHECK(leaves_inside_the_post(false));
  CHECK_FALSE(leaves_inside_the_post(true));
}

TEST_CASE("trk_rdv carries only payloads, beside another driver") {
  const auto network = std::make_shared<test_network>(
      capabilities{.trk_rdv = true}, rail_traits{.latency = 1ns, .bandwidth = 1'000'000'000'000});
  const job ranks{2, network->options()};
  check_transfer(ranks[0], ranks[1], large);
  CHECK(network->seen().small_packets.empty());
  CHECK(network->seen().large_bytes == large);
}

TEST_CASE("self carries only a node's messages to itself") {
  const auto network = std::make_shared<test_network>(capabilities{.self = true});
  const job ranks{2, network->options()};
  check_transfer(ranks[0], ranks[1], 8);
  CHECK(network->seen().small_packets.empty());
  check_transfer(ranks[0], ranks[0], 8);
  CHECK_FALSE(network->seen().small_packets.empty());
}

std::shared_ptr<test_network> random_network(std::mt19937& random, bool first) {
  const auto coin = [&] { return random() % 2 == 0; };
  const auto one_of = [&](auto... values) {
    return std::array{values...}[random() % sizeof...(values)];
  };
  const capabilities can{one_of(0U, 256U, 1001U, 20'000U),
                         coin(),
                         coin(),
                         one_of(0U, 2U, 7U),
                         coin(),
                         coin(),
                         coin(),
                         coin(),
                         coin(),
                         coin(),
                         coin(),
                         coin(),
                         coin(),
                         coin(),
                         coin(),
                         coin(),
                         one_of(0U, 2U, 100U),
                         one_of(0U, 2U, 100U),
                         one_of(0us, 0us, 5us),
                         !first && coin(),
                         coin(),
                         false,
                         one_of(reentrance_level::per_driver, reentrance_level::per_track,
                                reentrance_level::concurrent)};
  return std::make_shared<test_network>(can, rail_traits{one_of(1ns, 500ns, 9000ns),
                                                         one_of(1UL, 2UL, 5UL) * 1'000'000'000,
                                                         coin(), coin(), coin(), coin()});
}

TEST_CASE("seeded random capabilities and rails all deliver the same bytes in the same order") {
  std::mt19937 workload{1};
  std::vector<std::size_t> sizes(24);
  std::ranges::generate(sizes, [&] { return 2 * (workload() % (1U << (workload() % 18))); });
  sizes.push_back(200'000);
  for (unsigned seed = 0; seed < (sanitized ? 20 : 60); ++seed) {
    CAPTURE(seed);
    std::mt19937 random{seed};
    wired_job::rails networks;
    for (std::size_t count = 1 + random() % 3; networks.size() < count;)
      networks.push_back(random_network(random, networks.empty()));
    const std::array protocols{"auto_select", "read", "write", "writeimm", "stream"};
    const wired_job wired{networks, {{"rdv_protocol", protocols.at(random() % protocols.size())}}};
    std::vector<bytes> payloads;
    std::vector<request> sends;
    for (const std::size_t size : sizes) {
      const std::span<const std::byte> all = payloads.emplace_back(pattern(size, sends.size()));
      sends.push_back(wired.ranks[0].send(1, sends.size() % 3,
                                          sends.size() % 2 == 0
                                              ? const_layout{all}
                                              : blocks(all.last(size / 2), all.first(size / 2))));
    }
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      auto received = wired.ranks[1].recv_new(0, any_tag);
      REQUIRE(finish(received).tag == i % 3);
      bytes got = received.take();
      std::rotate(got.begin(), got.begin() + (i % 2 == 0 ? 0 : std::ssize(got) / 2), got.end());
      REQUIRE(same(got, payloads[i]));
    }
    wait_all(sends);
  }
}

} // namespace
} // namespace troupe::test
