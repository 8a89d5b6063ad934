#include <algorithm>

#include "protocols/credit.hpp"
#include "protocols/wire.hpp"
#include "tests/support/job.hpp"
#include "tests/support/test_driver.hpp"

namespace troupe::test {
namespace {

/// Two ranks on a test driver, already connected.
struct wired_job {
  explicit wired_job(const capabilities& can, std::map<std::string, std::string> settings = {})
      : network{std::make_shared<test_network>(can)}, ranks{2,
                                                            {std::move(settings),
                                                             network->options().drivers}} {
    catch_up(ranks[0], ranks[1]);
  }

  /// Sends messages with these tags and priorities while the driver is busy with another. Returns
  /// their positions in the order of arrival, and how many packets they took.
  std::pair<std::vector<int>, std::size_t>
  send_backlog(const std::vector<std::pair<std::uint64_t, int>>& messages) const {
    network->pause(true);
    const std::size_t before = network->seen().small_packets.size();
    ranks[0].scope("busy").send(1, 0, bytes{}).detach();
    for (int position = 0; const auto& [tag, priority] : messages)
      ranks[0].send(1, tag, std::vector{position++}, {.priority = priority}).detach();
    // This passes through the same actors after them.
    failure_of(ranks[0].send(1, 0, bytes(medium), {.deadline = 0s}));
    network->pause(false);
    std::vector<int> order(messages.size());
    for (int& position : order)
      finish(ranks[1].recv(0, any_tag, value(position)));
    return {order, network->seen().small_packets.size() - before - 1};
  }

  std::shared_ptr<test_network> network;
  job ranks;
};

TEST_CASE("each strategy orders and packs a backlog in its own way") {
  const std::vector<std::pair<std::uint64_t, int>> messages{{1, 0}, {2, 0},  {3, 5},
                                                            {2, 9}, {4, -1}, {5, 0}};
  const auto under = [&](const char* strategy) {
    return wired_job{{}, {{"strategy", strategy}}}.send_backlog(messages);
  };
  using result = std::pair<std::vector<int>, std::size_t>;
  CHECK(under("fifo") == result{{0, 1, 2, 3, 4, 5}, 6});
  CHECK(under("aggregate") == result{{0, 1, 2, 3, 4, 5}, 1});
  CHECK(under("priority") == result{{1, 3, 2, 0, 5, 4}, 1});
}

TEST_CASE("a lone message is not held back") {
  const wired_job wired{{.supports_buf_send = true, .no_send_poll = true},
                        {{"takeover_time", "1s"}}};
  const std::size_t before = wired.network->seen().small_packets.size();
  finish(wired.ranks[0].send(1, 0, bytes(8)));
  finish(wired.ranks[0].send(1, 0, bytes(8)));
  catch_up(wired.ranks[0], wired.ranks[1]);
  CHECK(wired.network->seen().small_packets.size() == before + 3);
}

TEST_CASE("credit throttles a sender, and a later tag still gets through") {
  constexpr std::uint64_t covered = 10;
  const job ranks{2, {{{"credit", std::to_string(covered * protocols::credit_cost(1000))}}}};
  for (int round = 0; round < 2; ++round) {
    std::vector<request> sends;
    for (std::uint64_t tag = 0; tag < 100; ++tag)
      sends.push_back(ranks[0].send(1, tag, pattern(1000, tag)));
    CHECK(same(ranks[1].recv_new(0, 99).take(), pattern(1000, 99)));
    finish(sends.back());
    // A refund smaller than an eighth is still owed in the second round.
    const auto left = static_cast<std::uint64_t>(std::ranges::count_if(sends, &request::test)) - 1;
    CHECK(left <= covered);
    CHECK(left >= covered - 1);
    for (std::uint64_t tag = 0; tag < 99; ++tag)
      REQUIRE(same(ranks[1].recv_new(0, any_tag).take(), pattern(1000, tag)));
    wait_all(sends);
  }
}

TEST_CASE("a send past the limit of unfinished ones fails and names it") {
  const wired_job wired{
      {.supports_buf_send = true, .supports_wait_any = true, .no_send_poll = true}};
  wired.network->pause(true);
  const std::span<const char> nothing;
  std::vector<request> sends;
  for (std::uint64_t i = 0; i < protocols::max_pending_sends + 100; ++i)
    sends.push_back(wired.ranks[0].send(1, 0, nothing));
  const error refusal = failure_of(sends.back());
  CHECK(refusal.code() == errc::limit_exceeded);
  CHECK_HAS(refusal.what(), "1048576");
  CHECK_FALSE(sends[protocols::max_pending_sends - 1].test());
}

TEST_CASE("the core uses what a driver declares") {
  const auto seen_with = [](const capabilities& can) {
    const wired_job wired{can};
    const bytes memory = pattern(400'000);
    request sent = wired.ranks[0].send(1, 0, strided(memory, {{200, 2000}, {1000, 1}}));
    finish(wired.ranks[1].recv_new(0, 0));
    finish(sent);
    return wired.network->seen();
  };
  CHECK(seen_with({}).most_segments == 1);
  CHECK(seen_with({.supports_iovec = true, .max_iovecs = 5}).most_segments == 5);
  CHECK(seen_with({.supports_data = true}).data_sends == 4);
  CHECK(seen_with({.max_msg_size = 1000}).large_packets == 200);
  CHECK(seen_with({.max_pkt_sends = 3}).most_in_flight == 3);
}

TEST_CASE("a link takes the quickest driver that can carry a small track") {
  const auto carried_by_test_driver = [](const capabilities& can,
                                         std::chrono::nanoseconds latency) {
    const auto network = std::make_shared<test_network>(can, latency);
    const job ranks{2, network->options()};
    check_transfer(ranks[0], ranks[1], 8);
    return !network->seen().small_packets.empty();
  };
  CHECK(carried_by_test_driver({}, 1ns));
  CHECK_FALSE(carried_by_test_driver({}, 1ms));
  CHECK_FALSE(carried_by_test_driver({.trk_rdv = true}, 1ns));
  CHECK_FALSE(carried_by_test_driver({.self = true}, 1ns));
}

TEST_CASE("a peer that breaks the protocol is dropped, and the node goes on") {
  const auto item = [](protocols::item_kind kind, std::uint64_t value) {
    bytes packet(protocols::item_bytes(0));
    protocols::write_header(packet.data(), {kind, 0, 5, value});
    return packet;
  };
  for (const auto& [track, packet] :
       {std::pair{track_kind::small, pattern(100)},
        {track_kind::small, item(protocols::item_kind::grant, 1)},
        {track_kind::small, item(protocols::item_kind::credit, 1 << 30)},
        {track_kind::large, pattern(1)}}) {
    const wired_job wired{{}};
    request pending = wired.ranks[1].recv_new(0, 0);
    wired.network->inject(track, packet);
    CHECK(failure_of(pending).code() == errc::peer_lost);
    check_transfer(wired.ranks[1], wired.ranks[1], medium);
  }
}

} // namespace
} // namespace troupe::test
