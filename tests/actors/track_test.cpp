#include <algorithm>

#include "protocols/credit.hpp"
#include "protocols/wire.hpp"
#include "tests/support/wired_job.hpp"

namespace troupe::test {
namespace {

/// Sends messages with these tags and priorities while the driver is busy with another. Returns
/// their positions in the order of arrival, and how many packets they took.
std::pair<std::vector<int>, std::size_t>
send_backlog(const wired_job& wired, const std::vector<std::pair<std::uint64_t, int>>& messages) {
  const job& ranks = wired.ranks;
  wired.network->pause(true);
  const std::size_t before = wired.network->seen().small_packets.size();
  ranks[0].scope("busy").send(1, 0, bytes{}).detach();
  for (int position = 0; const auto& [tag, priority] : messages)
    ranks[0].send(1, tag, std::vector{position++}, {.priority = priority}).detach();
  // This send follows them through the same actors, so once it has failed they are all queued.
  failure_of(ranks[0].send(1, 0, bytes(medium), {.deadline = 0s}));
  wired.network->pause(false);
  std::vector<int> order(messages.size());
  for (int& position : order)
    finish(ranks[1].recv(0, any_tag, value(position)));
  return {order, wired.network->seen().small_packets.size() - before - 1};
}

TEST_CASE("a long message can move while both of its ends compute") {
  const wired_job wired{capabilities{}, {{"takeover_time", "1s"}}, {.latency = 1us, .reads = true}};
  const job& ranks = wired.ranks;
  const bytes out(large, std::byte{1});
  bytes in(large);
  const std::atomic_ref last{in.back()};
  const deadline limit{patience};
  for (bool has_come = false; !has_come;) {
    REQUIRE(deadline::clock::now() < limit.when());
    last = std::byte{};
    std::array<request, 2> both{ranks[1].recv(0, 0, in), ranks[0].send(1, 0, out)};
    std::this_thread::sleep_for(50ms);
    has_come = last.load() == out.back();
    for (bool done = false; !done; done = both[1].test() && done)
      done = both[0].test();
  }
}

TEST_CASE("each strategy orders and packs a backlog in its own way") {
  const std::vector<std::pair<std::uint64_t, int>> messages{{1, 0}, {2, 0},  {3, 5},
                                                            {2, 9}, {4, -1}, {5, 0}};
  const auto under = [&](const char* strategy) {
    return send_backlog(wired_job{capabilities{}, {{"strategy", strategy}}}, messages);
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

LONG_TEST_CASE("a send past the limit of unfinished ones fails and names it") {
  SKIP_UNLESS(!sanitized, "a sanitizer takes minutes for a million requests");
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
  for (request& each : sends)
    each.start_cancel();
}

TEST_CASE("a peer that breaks the protocol is dropped, and the node goes on") {
  const auto item = [](protocols::item_kind kind, std::uint64_t value) {
    bytes packet(protocols::item_bytes(0));
    protocols::write_header(packet.data(), {kind, 0, 5, value});
    return packet;
  };
  for (const auto& [track, packet] :
       {std::pair{track_kind::small, pattern(100)},
        {track_kind::small, item(protocols::item_kind::done, 1)},
        {track_kind::small, item(protocols::item_kind::written, 0)},
        {track_kind::small, item(protocols::item_kind::fenced, 0)},
        {track_kind::small, item(protocols::control_kind{protocols::service_id{1}}.encode(), 0)},
        {track_kind::small, item(protocols::control_kind{protocols::service_id{31}}.encode(), 0)},
        {track_kind::small, item(protocols::item_kind::offer, 0)},
        {track_kind::small, item(protocols::item_kind::credit, 1 << 30)},
        {track_kind::large, pattern(1)}}) {
    const wired_job wired{capabilities{}};
    request pending = wired.ranks[1].recv_new(0, 0);
    wired.network->inject(track, packet);
    CHECK(failure_of(pending).code() == errc::peer_lost);
    check_transfer(wired.ranks[1], wired.ranks[1], medium);
  }
}

} // namespace
} // namespace troupe::test
