#include <atomic>
#include <list>

#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

template <class Data>
constexpr bool can_receive_into = requires(group world, Data data) {
  world.recv(0, 0, std::forward<Data>(data));
};

static_assert(can_receive_into<std::vector<int>&> && can_receive_into<std::vector<int>>);
static_assert(!can_receive_into<const std::vector<int>&> && !can_receive_into<const_layout>);
static_assert(!can_receive_into<std::vector<std::string>&> && !can_receive_into<std::list<int>&>);

template <class T>
constexpr bool has_value_form = requires(T object) {
  value(object);
};

static_assert(has_value_form<int> && has_value_form<const std::array<int, 2>>);
static_assert(!has_value_form<int*> && !has_value_form<std::span<int>> &&
              !has_value_form<const std::string_view>);

TEST_CASE("wait_for leaves a request pending, and test alone completes it") {
  const job ranks{2, {{{"takeover_time", "1s"}}}};
  auto received = ranks[1].recv_new(0, 0);
  CHECK_FALSE(received.wait_for(1ms));
  CHECK_FALSE(received.test());
  request sent = ranks[0].send(1, 0, pattern(large));
  const deadline limit{patience};
  for (bool done = false; !done; done = received.test() && done) {
    REQUIRE(deadline::clock::now() < limit.when());
    done = sent.test();
  }
  CHECK(same(received.take(), pattern(large)));
}

TEST_CASE("wait_any returns each request once, as it finishes") {
  const job ranks{2};
  std::vector<request> receives;
  for (std::uint64_t tag = 0; tag < 3; ++tag)
    receives.push_back(ranks[tag == 0 ? 0 : 1].recv_new(any_source, tag));
  receives.emplace_back();
  for (const std::size_t tag : {2U, 0U, 1U}) {
    ranks[0].send(tag == 0 ? 0 : 1, tag, bytes(tag)).detach();
    CHECK(wait_any(receives) == tag);
    CHECK(receives[tag].wait().bytes == tag);
  }
  CHECK_FALSE(wait_any(receives));
}

TEST_CASE("wait_all waits for all before it throws the first error") {
  const job ranks{2};
  std::array<request, 3> requests{ranks[0].probe(7, 0), ranks[0].probe(1, 0, {.deadline = 5ms}),
                                  ranks[0].probe(8, 0)};
  CHECK(thrown_by([&] { wait_all(requests); }).rank() == 7);
  REQUIRE(requests[1].failure());
  std::error_code code;
  requests[1].wait(code);
  CHECK(code == errc::timed_out);
}

TEST_CASE("dropping a request cancels it if it borrows, and detaches it if it owns") {
  const job ranks{2};
  {
    bytes borrowed = pattern(large);
    const request unsent = ranks[0].send(1, 1, borrowed);
    const request unreceived = ranks[1].recv(0, 2, borrowed);
  }
  { const request owning = ranks[0].send(1, 2, pattern(large, 2)); }
  auto received = ranks[1].recv_new(0, any_tag);
  CHECK(finish(received).tag == 2);
  CHECK(same(received.take(), pattern(large, 2)));
}

TEST_CASE("detach needs a buffer that is owned or explicitly borrowed") {
  const job ranks{1};
  const bytes data = pattern(medium);
  CHECK_HAS(thrown_by([&] { ranks[0].send(0, 1, data).detach(); }).what(), "troupe::borrow");
  ranks[0].send(0, 2, borrow(data)).detach();
  CHECK(finish(ranks[0].recv_new(0, any_tag)).tag == 2);
}

TEST_CASE("transfers finish while the application calls nothing") {
  for (const char* single_copy : {"on", "off"}) {
    const job ranks{2, {{{"shm_single_copy", single_copy}}}};
    bytes in(8 << 20);
    // One byte too many, since `failure` is the one call that never runs the engine.
    request sent = ranks[0].send(1, 0, pattern(in.size() + 1));
    request received = ranks[1].recv(0, 0, in);
    const deadline limit{patience};
    while (!received.failure()) {
      REQUIRE(deadline::clock::now() < limit.when());
      std::this_thread::yield();
    }
    CHECK(same(in, pattern(in.size())));
  }
}

TEST_CASE("many threads may post and wait on one node at once") {
  const job ranks{2};
  std::atomic<int> correct = 0;
  constexpr int threads = 4;
  constexpr std::uint64_t rounds = 1500;
  const auto converse = [&](int rank, std::uint64_t tag) {
    for (std::uint64_t round = 0; round < rounds; ++round) {
      const std::size_t size = round % 100 == 0 ? large / 5 : 8 + round % 64;
      request sent = ranks[rank].send(1 - rank, tag, pattern(size, round));
      const bytes got = ranks[rank].recv_new(1 - rank, tag, {.deadline = patience}).take();
      correct += same(got, pattern(size, round)) ? 1 : 0;
      sent.wait();
    }
  };
  {
    std::vector<std::jthread> all;
    all.reserve(std::size_t{2} * threads);
    for (int thread = 0; thread < 2 * threads; ++thread)
      all.emplace_back(converse, thread % 2, thread / 2);
  }
  CHECK(correct == rounds * 2 * threads);
}

} // namespace
} // namespace troupe::test
