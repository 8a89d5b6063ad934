// Active messages and remote calls.

#include <atomic>
#include <map>

#include "tests/support/stall.hpp"
#include "tests/support/wirings.hpp"

namespace troupe::test {
namespace {

constexpr std::array<std::size_t, 8> sizes{0, 1, 8, 4096, medium, 8, large, 100};

TEST_SUITE_BEGIN("drivers");

TEST_CASE("on every driver active messages of any size reach a function and a queue in order") {
  in_every_job([](const job& ranks, int last) {
    const completion_queue queue{ranks.lane_of(last)};
    const auto seen = std::make_shared<std::vector<std::pair<std::uint64_t, buffer>>>();
    const auto count = std::make_shared<std::atomic<std::size_t>>();
    ranks[last].on_active("queue", queue);
    ranks[last].on_active("function", [=](const active_message& message) {
      seen->emplace_back(message.tag, message.keep());
      ++*count;
    });
    // Some tags fit the brief header, and some do not.
    const auto tag_of = [](std::size_t i) { return std::uint64_t{i} << (8 * i); };
    std::vector<request> sends;
    for (const char* name : {"function", "queue"})
      for (std::size_t i = 0; i < sizes.size(); ++i)
        sends.push_back(ranks[0].send_active(last, name, tag_of(i), pattern(sizes[i], i)));
    await(ranks.lane_of(last), [&] { return *count == sizes.size(); });
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const event next = queue.pop(patience);
      CHECK(next.result.source == 0);
      CHECK(next.result.tag == tag_of(i));
      CHECK(next.result.bytes == sizes[i]);
      CHECK(same(next.data, pattern(sizes[i], i)));
      CHECK((*seen)[i].first == tag_of(i));
      CHECK(same((*seen)[i].second, pattern(sizes[i], i)));
    }
    wait_all(sends);
  });
}

TEST_CASE("on every driver a remote call's body lands where its header says, or is dropped") {
  in_every_job([](const job& ranks, int last) {
    const auto memory = std::make_shared<bytes>(large + 64);
    const counter landed{ranks.lane_of(last)};
    ranks[last].on_rpc("store", [=](rpc& call) {
      const auto offset = std::to_integer<std::size_t>(call.data[0]);
      if (call.tag == 1)
        call.receive(borrow(std::span{*memory}.subspan(offset, call.bytes))).signal(landed);
    });
    const std::uint8_t offset = 40;
    for (std::uint64_t done = 0; const std::size_t size : {std::size_t{0}, std::size_t{9}, large}) {
      finish(ranks[0].send_rpc(last, "store", 0, value(offset), pattern(size, 1)));
      CHECK(finish(ranks[0].send_rpc(last, "store", 1, value(offset), pattern(size, 2))).tag == 1);
      landed.wait(++done, patience);
      CHECK(same(std::span{*memory}.subspan(offset, size), pattern(size, 2)));
    }
  });
}

TEST_CASE("on every driver an unknown handler fails its sender, and the next message arrives") {
  in_every_job([](const job& ranks, int last) {
    const counter heard{ranks.lane_of(last)};
    ranks[last].on_active("known", heard);
    request lost = ranks[0].send_active(last, "unknown", 0, pattern(large));
    request next = ranks[0].send_active(last, "known", 0, pattern(8));
    const error why = failure_of(lost);
    CHECK(why.code() == errc::unknown_name);
    CHECK_HAS(why.what(), fmt::format("rank {} has no handler \"unknown\"", last));
    finish(next);
    ranks[last].on_active("unknown", heard);
    finish(ranks[0].send_active(last, "unknown", 0, pattern(8)));
    heard.wait(2, patience);
  });
}

TEST_SUITE_END();

TEST_CASE("handlers are found by name within their group, in whatever order they were registered") {
  const job ranks{2};
  const std::array<std::string, 3> names{"one", "two", std::string(300, 'x')};
  std::map<std::pair<int, std::string>, completion_queue> queues;
  for (const int rank : {0, 1}) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      const std::string& name = names[rank == 0 ? i : names.size() - 1 - i];
      ranks[rank].on_active(name,
                            queues.try_emplace({rank, name}, ranks.lane_of(rank)).first->second);
    }
  }
  for (const auto& [where, queue] : queues) {
    finish(ranks[1 - where.first].send_active(where.first, where.second, 0, where.second));
    CHECK(same(queue.pop(patience).data, std::as_bytes(std::span{where.second})));
  }
  CHECK(failure_of(ranks[0].scope("other").send_active(1, "one", 0, bytes{})).code() ==
        errc::unknown_name);
  CHECK(failure_of(ranks[0].send_rpc(1, "one", 0, {}, bytes{})).code() == errc::unknown_name);
  CHECK(thrown_by([&] { ranks[0].on_active("one", counter{ranks.lane_of(0)}); }).code() ==
        errc::name_taken);
}

TEST_CASE("a bad active message is refused by name") {
  const job ranks{1};
  CHECK(failure_of(ranks[0].send_active(1, "a", 0, bytes{})).code() == errc::invalid_rank);
  const bytes header(max_rpc_header_bytes + 1);
  CHECK_HAS(failure_of(ranks[0].send_rpc(0, "a", 0, header, bytes{})).what(), "at most 128 bytes");
  const std::span too_long{header.data(), max_active_bytes + 1};
  CHECK(failure_of(ranks[0].send_active(0, "a", 0, too_long)).code() == errc::limit_exceeded);
  CHECK(thrown_by([&] { ranks[0].on_rpc("a", nullptr); }).code() == errc::invalid_argument);
}

TEST_CASE("a handler that throws, or tries to block, does not stop the lane") {
  const job ranks{2};
  std::atomic<int> refusals = 0;
  ranks[1].on_active("throws",
                     [](const active_message&) { throw std::runtime_error{"on purpose"}; });
  ranks[1].on_rpc("throws", [](rpc&) { throw 1; });
  ranks[1].on_active("blocks", [&](const active_message&) {
    std::error_code code;
    ranks[1].recv_new(0, 77).wait(code);
    refusals += code == errc::would_deadlock ? 1 : 0;
  });
  finish(ranks[0].send_active(1, "throws", 0, bytes{}));
  finish(ranks[0].send_rpc(1, "throws", 0, {}, pattern(large)));
  finish(ranks[0].send_active(1, "blocks", 0, bytes{}));
  await(ranks.lane_of(1), [&] { return refusals == 1; });
  check_transfer(ranks[0], ranks[1], 8);
}

TEST_CASE("handlers answer each other while nobody calls, and never run inside a post") {
  const job ranks{2};
  const counter ended{ranks.lane_of(0)};
  std::atomic<int> nested = 0;
  ranks[0].on_active("end", ended);
  for (const int rank : {0, 1})
    ranks[rank].on_active("ball", [&, rank](const active_message& message) {
      thread_local bool posting = false;
      nested += std::exchange(posting, true) ? 1 : 0;
      if (message.tag == 0)
        ranks[rank].send_active(0, "end", 0, bytes{}).detach();
      else
        ranks[rank]
            .send_active(message.tag % 3 == 0 ? rank : 1 - rank, "ball", message.tag - 1,
                         message.keep())
            .detach();
      posting = false;
    });
  finish(ranks[0].send_active(1, "ball", 1000, pattern(100)));
  ended.wait(1, patience);
  CHECK(nested == 0);
}

TEST_CASE("a full queue holds up its sender, and loses nothing") {
  const job ranks{2, {{{"credit", "0"}}}};
  const completion_queue queue{ranks.lane_of(1),
                               {{"cq_type", "array_atomic"}, {"cq_default_length", "10"}}};
  ranks[1].on_active("slow", queue);
  std::vector<request> sends;
  for (std::uint64_t i = 0; i < 2000; ++i)
    sends.push_back(ranks[0].send_active(1, "slow", i, pattern(1000, i)));
  await(ranks.lane_of(1), [&] { return queue.size() == 10; });
  check_transfer(ranks[0], ranks[1], 8);
  CHECK(queue.size() == 10);
  CHECK_FALSE(sends[400].test());
  CHECK(sends.back().cancel());
  sends.pop_back();
  for (std::uint64_t i = 0; i < sends.size(); ++i)
    REQUIRE(same(queue.pop(patience).data, pattern(1000, i)));
  wait_all(sends);
}

TEST_CASE("closing delivers the active messages that wait, and a peer that has closed fails them") {
  job ranks{2};
  const counter heard{ranks.lane_of(1)};
  ranks[1].on_active("count", heard);
  for (int i = 0; i < 3000; ++i)
    ranks[0].send_active(1, "count", 0, pattern(i % 1000 == 0 ? large : 2000)).detach();
  ranks.nodes[0].close();
  heard.wait(3000, patience);
  CHECK(failure_of(ranks[0].send_active(1, "count", 0, bytes{})).code() == errc::closed);
  CHECK(failure_of(ranks[1].send_active(0, "count", 0, bytes{})).code() == errc::peer_lost);
}

TEST_CASE("a message longer than any window waits behind a full queue") {
  const job ranks{2};
  const completion_queue queue{ranks.lane_of(1),
                               {{"cq_type", "array_atomic"}, {"cq_default_length", "1"}}};
  bytes memory(8);
  region exposed = ranks[1].expose(memory);
  ranks[1].on_active("slow", queue);
  finish(ranks[0].get(exposed.key(), 0, bytes(8)));
  finish(ranks[0].send_active(1, "slow", 0, bytes{}));
  const bytes huge(std::size_t{160} << 20);
  finish(ranks[0].send_active(1, "slow", 1, huge));
  // These need no window: a question, and the region's return.
  request unknown = ranks[0].send_active(1, "other", 0, bytes{});
  finish(exposed.release());
  check_transfer(ranks[0], ranks[1], 8);
  CHECK(queue.pop(patience).result.tag == 0);
  CHECK(queue.pop(patience).data.size() == huge.size());
  CHECK(failure_of(unknown).code() == errc::unknown_name);
}

TEST_CASE("an urgent send does not pull an active message with its tag past earlier ones") {
  const job ranks{2, {{{"strategy", "priority"}, {"shm_ring_size", "128k"}}}};
  const completion_queue queue{ranks.lane_of(1)};
  ranks[1].on_active("log", queue);
  finish(ranks[0].send_active(1, "log", 0, bytes{}));
  stall stalled{ranks[0], ranks[1]};
  constexpr std::uint64_t last = 200;
  for (std::uint64_t tag = 1; tag <= last; ++tag)
    ranks[0].send_active(1, "log", tag, pattern(1000)).detach();
  ranks[0].send(1, last, bytes{}, {.priority = 9}).detach();
  stalled.release();
  for (std::uint64_t tag = 0; tag <= last; ++tag)
    REQUIRE(queue.pop(patience).result.tag == tag);
}

} // namespace
} // namespace troupe::test
