// Completion objects and coroutines.

#include <atomic>
#include <future>
#include <numeric>

#include "tests/support/stall.hpp"

namespace troupe::test {
namespace {

struct two_ranks {
  void send(std::uint64_t tag) const { finish(ranks[0].send(1, tag, pattern(8, tag))); }

  void expect(std::uint64_t tag, const completion& target) const {
    ranks[1].recv(0, tag, bytes(8)).signal(target, tag + 100);
  }

  job ranks{2};
  lane home = ranks.lane_of(1);
};

TEST_CASE_FIXTURE(two_ranks, "sync_threshold: a synchronizer yields that many events, and rearms") {
  const synchronizer three{home, {{"sync_threshold", "3"}}};
  for (std::uint64_t tag = 0; tag < 6; ++tag) {
    expect(tag, three);
    send(tag);
    catch_up(ranks[0], ranks[1]);
    std::optional<std::vector<event>> events = three.test();
    REQUIRE(events.has_value() == (tag % 3 == 2));
    if (events) {
      CHECK(events->size() == 3);
      CHECK(events->back().context == tag + 100);
      CHECK(same(events->back().take<bytes>(), pattern(8, tag)));
    }
  }
  CHECK(thrown_by([&] { three.wait(1ms); }).code() == errc::timed_out);
}

TEST_CASE_FIXTURE(two_ranks, "cq_type and cq_default_length: only the array is bounded") {
  for (const std::string type : {"array_atomic", "lcrq"}) {
    const completion_queue queue{home, {{"cq_type", type}, {"cq_default_length", "4"}}};
    CHECK_FALSE(queue.try_pop());
    for (std::uint64_t tag = 0; tag < 20; ++tag) {
      expect(tag, queue);
      send(tag);
    }
    catch_up(ranks[0], ranks[1]);
    const std::size_t held = type == "lcrq" ? 20 : 4;
    // Another thread may have finished the last receive, and have yet to push its event.
    REQUIRE(home.progress_until([&] { return queue.size() >= held; }, patience));
    CHECK(queue.size() == held);
    for (std::uint64_t tag = 0; tag < 20; ++tag)
      CHECK(queue.pop(patience).result.tag == tag);
  }
}

TEST_CASE_FIXTURE(two_ranks,
                  "several threads and lanes share a queue, and each event is popped once") {
  constexpr std::uint64_t each = 500;
  const completion_queue queue{home, {{"cq_type", "array_atomic"}, {"cq_default_length", "16"}}};
  const auto work = [&](const std::string& name) {
    const group own = ranks[1].on(lane{ranks.nodes[1], name});
    for (std::uint64_t i = 1; i <= each; ++i)
      own.send(1, 0, bytes{}).signal(queue, i);
    std::uint64_t total = 0;
    for (std::uint64_t i = 0; i < each; ++i)
      total += queue.pop(patience).context;
    return total;
  };
  auto other = std::async(std::launch::async, work, "a");
  const std::uint64_t mine = work("b");
  CHECK(mine + other.get() == each * (each + 1));
}

TEST_CASE_FIXTURE(two_ranks, "a counter counts, and reports a failure") {
  const counter count{home};
  for (std::uint64_t tag = 0; tag < 5; ++tag) {
    expect(tag, count);
    send(tag);
  }
  count.wait(5, patience);
  CHECK(count.count() == 5);
  ranks[1].send(9, 0, bytes{}).signal(count);
  CHECK(thrown_by([&] { count.wait(6, patience); }).code() == errc::invalid_rank);
}

TEST_CASE_FIXTURE(two_ranks, "a handler hears of requests and messages, and may throw") {
  std::atomic<std::uint64_t> total = 0;
  const handler adds{[&](const event& happened) {
    total += happened.context + happened.data.size() + (happened.failure ? 1000 : 0);
    throw std::runtime_error{"on purpose"};
  }};
  expect(1, adds);
  send(1);
  ranks[1].recv(0, 2, bytes(8), {.deadline = 1ms}).signal(adds);
  ranks[1].on_active("adds", adds);
  finish(ranks[0].send_active(1, "adds", 0, pattern(20)));
  await(home, [&] { return total == 1121; });
  bytes lent(8);
  request borrowing = ranks[1].recv(0, 3, lent);
  CHECK(thrown_by([&] { std::move(borrowing).signal(adds); }).code() == errc::invalid_argument);
}

TEST_CASE_FIXTURE(two_ranks, "closing ends a wait, and still signals what was pending") {
  const completion_queue queue{home};
  const counter never{home};
  expect(1, queue);
  auto waiter = std::async(std::launch::async, [&] { return thrown_by([&] { never.wait(1); }); });
  ranks.nodes[1].close();
  CHECK(waiter.get().code() == errc::closed);
  expect(2, queue);
  for (const std::uint64_t context : {101U, 102U}) {
    const event next = queue.pop();
    CHECK(next.context == context);
    CHECK(next.failure.value().code() == errc::closed);
  }
}

TEST_CASE_FIXTURE(two_ranks, "a graph runs each step after those before it, and can run again") {
  std::array<int, 2> parts{};
  int total = 0;
  graph steps{home};
  const auto left = steps.add([&] { return ranks[1].recv(0, 0, value(parts[0])); });
  const auto right = steps.add([&] { return ranks[1].recv(0, 1, value(parts[1])); });
  const auto sum = steps.add(
      [&] {
        total = parts[0] + parts[1];
        return request{};
      },
      {left, right});
  steps.add([&] { return ranks[1].send(0, 2, value(total)); }, {sum});
  for (const int round : {1, 2}) {
    steps.start();
    finish(ranks[0].send(1, 1, std::vector{10 * round}));
    catch_up(ranks[0], ranks[1]);
    CHECK_FALSE(steps.test());
    CHECK(thrown_by([&] { steps.start(); }).code() == errc::invalid_argument);
    finish(ranks[0].send(1, 0, std::vector{round}));
    steps.wait(patience);
    CHECK(ranks[0].recv_new<std::vector<int>>(1, 2).take() == std::vector{11 * round});
  }
  steps.start();
}

TEST_CASE_FIXTURE(two_ranks, "a graph stops at the first step that fails") {
  bool reached = false;
  graph steps{home};
  steps.add([&] { return ranks[1].probe(0, 0); });
  const auto late = steps.add([&] { return ranks[1].probe(0, 1, {.deadline = 1ms}); });
  steps.add(
      [&] {
        reached = true;
        return request{};
      },
      {late});
  steps.start();
  CHECK_HAS(thrown_by([&] { steps.wait(patience); }).what(), "probe of rank 0 (tag 1) failed");
  CHECK_FALSE(reached);
  CHECK(thrown_by([&] { steps.add([] { return request{}; }, {graph::step{7}}); }).code() ==
        errc::invalid_argument);
}

/// A coroutine that starts at once. Its frame stays until this is destroyed, unless it ends.
struct test_task {
  struct promise_type {
    test_task get_return_object() {
      return {std::coroutine_handle<promise_type>::from_promise(*this)};
    }
    // NOLINTBEGIN(readability-convert-member-functions-to-static): they are called on an object.
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
    // NOLINTEND(readability-convert-member-functions-to-static)
  };

  std::coroutine_handle<promise_type> frame;
};

test_task converse(group world, region_key key, std::promise<std::vector<std::uint64_t>> result) {
  std::vector<std::uint64_t> seen;
  bytes lent(8);
  seen.push_back((co_await world.recv(0, any_tag, lent)).tag);
  seen.push_back((co_await world.recv_new(0, any_tag)).size());
  seen.push_back(co_await world.fetch_add(key, 0, 1));
  const claimed_message claimed = co_await world.claim(0, 9);
  seen.push_back((co_await claimed.recv(lent)).bytes);
  request barrier = world.barrier();
  co_await barrier;
  try {
    co_await world.probe(0, 0, {.deadline = 1ms});
  } catch (const error& failure) {
    seen.push_back(static_cast<std::uint64_t>(failure.code().value()));
  }
  result.set_value(seen);
}

TEST_CASE_FIXTURE(two_ranks, "a coroutine can await any request") {
  std::uint64_t word = 42;
  const region exposed = ranks[0].expose(value(word));
  std::promise<std::vector<std::uint64_t>> promise;
  auto seen = promise.get_future();
  converse(ranks[1], exposed.key(), std::move(promise));
  send(7);
  finish(ranks[0].send(1, 0, pattern(large)));
  finish(ranks[0].send(1, 9, pattern(5)));
  finish(ranks[0].barrier());
  CHECK(seen.get() ==
        std::vector<std::uint64_t>{7, large, 42, 5, static_cast<int>(errc::timed_out)});
}

TEST_CASE_FIXTURE(two_ranks, "a coroutine that is destroyed while it waits is not resumed") {
  converse(ranks[1], {}, {}).frame.destroy();
  send(7);
  CHECK(finish(ranks[1].probe(0, any_tag)).tag == 7);
}

TEST_CASE_FIXTURE(two_ranks, "a wait's condition may take what it finds, signal, or throw") {
  const completion_queue queue{home};
  const counter asked{home};
  expect(1, queue);
  auto late = std::async(std::launch::async, [&] {
    asked.wait(200, patience);
    send(1);
  });
  await(home, [&] {
    ranks[1].send(1, 9, bytes{}).signal(asked);
    return queue.try_pop().has_value();
  });
  late.get();

  int calls = 0;
  const auto throws_later = [&] { return ++calls < 3 ? false : throw std::range_error{"mine"}; };
  CHECK_THROWS_WITH_AS(home.progress_until(throws_later), "mine", std::range_error);
  CHECK(calls == 3);
}

TEST_CASE_FIXTURE(two_ranks, "a step may wait for the lane while another step ends there") {
  bytes memory(8);
  region exposed;
  std::promise<void> entered;
  ranks[1].on_active("mark", [&](const active_message&) { entered.set_value(); });
  graph steps{home};
  steps.add([&] { return ranks[1].recv(0, 1, bytes(8)); });
  steps.add([&] {
    ranks[0].send(1, 1, pattern(8)).detach();
    ranks[0].send_active(1, "mark", 0, bytes{}).detach();
    entered.get_future().wait();
    exposed = ranks[1].expose(memory);
    return request{};
  });
  steps.start();
  steps.wait(patience);
  CHECK(ranks[0].get(exposed.key(), 0, bytes(8)).take() == memory);
}

TEST_CASE_FIXTURE(two_ranks, "a wait ends at its deadline while a handler holds the lane") {
  stall stalled{ranks[0], ranks[1]};
  CHECK(thrown_by([&] { completion_queue{home}.pop(5ms); }).code() == errc::timed_out);
  stalled.release();
}

} // namespace
} // namespace troupe::test
