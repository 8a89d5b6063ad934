#include <atomic>
#include <list>
#include <random>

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

TEST_CASE("a send that has left inside its call acts as any finished request") {
  const job ranks{2};
  check_transfer(ranks[0], ranks[1], 8);
  const std::array<int, 3> three{};
  std::array<request, 2> sends{ranks[0].send(1, 5, three), ranks[0].send(1, 6, three)};
  std::array<request, 2> mixed{ranks[0].probe(7, 0), ranks[0].send(1, 7, three)};
  CHECK(wait_any(mixed) == 0U);
  CHECK(wait_any(sends) == 0U);
  request moved = std::move(sends[1]);
  CHECK_FALSE(wait_any(sends));
  moved.cancel();
  const status result = moved.wait();
  CHECK((result.source == 0 && result.tag == 6 && result.bytes == sizeof three));
  CHECK(moved.wait().tag == 6);
  CHECK_FALSE(moved.failure());
}

TEST_CASE("short messages of mixed scopes, tags and sizes meet the receives that they should") {
  const job ranks{2};
  std::mt19937_64 random{8};
  const std::array<std::uint64_t, 3> tags{1, 0xffff'ffff, std::uint64_t{1} << 32 | 1};
  for (int round = 0; round < 40; ++round) {
    std::vector<std::tuple<std::string, std::uint64_t, bytes>> messages;
    messages.reserve(50);
    for (int i = 0; i < 50; ++i)
      messages.emplace_back(random() % 9 == 0 ? "rare" : "usual", tags.at(random() % 7 % 3),
                            pattern(random() % 40, random()));
    std::vector<bytes> in(messages.size(), bytes(40));
    std::vector<request> receives;
    const auto post_until = [&](std::size_t count) {
      for (std::size_t i = receives.size(); i < count; ++i) {
        const auto& [scope, tag, payload] = messages[i];
        receives.push_back(
            ranks[1].scope(scope).recv(random() % 4 == 0 ? any_source : 0, tag, in[i]));
      }
    };
    post_until(random() % messages.size());
    for (const auto& [scope, tag, payload] : messages)
      finish(ranks[0].scope(scope).send(1, tag, payload));
    post_until(messages.size());
    for (std::size_t i = 0; i < messages.size(); ++i) {
      in[i].resize(finish(receives[i]).bytes);
      REQUIRE(same(in[i], std::get<bytes>(messages[i])));
    }
  }
}

TEST_CASE("a long run of tiny messages keeps each one's bytes, tag and order, and writes no more") {
  // Only a thread that has had its lane for long takes the shortest path.
  const job ranks{2, {.settings = {{"takeover_time", "1s"}}}};
  const std::array senders{ranks[0], ranks[0].scope("rare")};
  const std::array receivers{ranks[1], ranks[1].scope("rare")};
  std::mt19937_64 random{9};
  constexpr std::size_t burst = 30;
  for (int round = 0; round < 300; ++round) {
    std::vector<bytes> in(burst, pattern(20));
    std::vector<bytes> expected = in;
    std::vector<request> all;
    std::vector<std::size_t> sizes;
    const std::size_t rare = random() % (2 * burst);
    for (std::size_t i = 0; i < burst; ++i) {
      sizes.push_back(random() % 18);
      all.push_back(receivers.at(i == rare ? 1 : 0)
                        .recv(random() % 40 == 0 ? any_source : 0,
                              random() % 2 == 0 ? any_tag : tag_pattern{i}, std::span{in[i]}));
    }
    for (std::size_t i = 0; i < burst; ++i) {
      std::ranges::copy(pattern(sizes[i], random()), expected[i].begin());
      all.push_back(
          senders.at(i == rare ? 1 : 0).send(1, i, std::span{expected[i]}.first(sizes[i])));
    }
    for (const deadline limit{patience}; !std::ranges::all_of(all, &request::has_finished);) {
      REQUIRE(deadline::clock::now() < limit.when());
      ranks.lane_of(0).progress();
      ranks.lane_of(1).progress();
    }
    for (std::size_t i = 0; i < burst; ++i) {
      const status came = all[i].wait();
      REQUIRE(std::tuple{came.source, came.tag, came.bytes} == std::tuple{0, i, sizes[i]});
    }
    REQUIRE(in == expected);
  }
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

TEST_CASE("a send is delivered although its request is dropped or overwritten") {
  for (const std::size_t size : {std::size_t{8}, medium, large}) {
    CAPTURE(size);
    const job ranks{2};
    const bytes data = pattern(size);
    std::jthread sender{[&] {
      request sent = ranks[0].send(1, 1, data);
      sent = ranks[0].send(1, 2, data);
      sent = ranks[0].multicast({1}, 3, data);
      sent = ranks[0].send(1, 4, bytes{data});
    }};
    for (std::uint64_t tag = 1; tag <= 4; ++tag)
      CHECK(same(ranks[1].recv_new(0, tag, {.deadline = patience}).take(), data));
  }
}

TEST_CASE("an active message, a put and a get happen although their requests are dropped") {
  const job ranks{2};
  const completion_queue heard{ranks.lane_of(1)};
  ranks[1].on_active("name", heard);
  const bytes data = pattern(medium);
  bytes memory(medium);
  bytes back(medium);
  const region exposed = ranks[1].expose(memory);
  static_cast<void>(ranks[0].send_active(1, "name", 0, data));
  static_cast<void>(ranks[0].put(exposed.key(), 0, data));
  finish(ranks[0].flush(1));
  static_cast<void>(ranks[0].get(exposed.key(), 0, back));
  CHECK(same(back, data));
  CHECK(same(heard.pop(patience).data, data));
}

TEST_CASE("a receive that is dropped takes no message, even if it owns its buffer") {
  const job ranks{2};
  bytes borrowed(8);
  static_cast<void>(ranks[1].recv(0, 1, borrowed));
  static_cast<void>(ranks[1].recv(0, 1, bytes(8)));
  static_cast<void>(ranks[1].recv_new(0, 1));
  catch_up(ranks[1], ranks[1]);
  finish(ranks[0].send(1, 1, pattern(8)));
  CHECK(same(ranks[1].recv_new(0, 1, {.deadline = patience}).take(), pattern(8)));
}

TEST_CASE("an exception withdraws the sends that it unwinds past, but not those made meanwhile") {
  const job ranks{2};
  const bytes data = pattern(large);
  auto received = ranks[1].recv_new(0, 2);
  try {
    const std::shared_ptr<void> guard{
        nullptr, [&](void* /*nothing*/) { static_cast<void>(ranks[0].send(1, 2, data)); }};
    const request unsent = ranks[0].send(1, 1, data);
    throw std::runtime_error{"on its way"};
  } catch (const std::runtime_error&) {
    CHECK(finish(received).bytes == large);
  }
  CHECK(failure_of(ranks[1].probe(0, 1, {.deadline = 0s})).code() == errc::timed_out);
}

TEST_CASE("an attempt that was posted and is dropped waits for its request") {
  const job ranks{2};
  const bytes data = pattern(large);
  bytes in(large);
  std::uint64_t word = 0;
  const region exposed = ranks[1].expose(value(word));
  std::jthread sender{[&] {
    while (!ranks[0].try_fetch_add(exposed.key(), 0, 5)) {
    }
    while (!ranks[0].try_send(1, 0, data)) {
    }
  }};
  while (!ranks[1].try_recv(0, 0, in, {.deadline = patience})) {
  }
  CHECK(same(in, data));
  CHECK(word == 5);
}

TEST_CASE("a duration in options counts from each call, and a moment stays") {
  const recv_options relative{.deadline = 1h};
  const recv_options absolute{.deadline = deadline{1h}};
  const auto later = deadline::clock::now() + 1h;
  CHECK(relative.deadline.when() >= later);
  CHECK(absolute.deadline.when() <= later);
  CHECK(call_options{}.deadline.is_set());
  CHECK_FALSE(time_limit{std::chrono::hours::max()}.is_set());
  CHECK(time_limit{-1s}.when() < deadline::clock::now());
  CHECK(time_limit{deadline::clock::time_point::min()}.when() < deadline::clock::now());

  const job ranks{1};
  const recv_options brief{.deadline = 20ms};
  for (int round = 0; round < 3; ++round) {
    const auto start = deadline::clock::now();
    CHECK(failure_of(ranks[0].probe(0, 0, brief)).code() == errc::timed_out);
    CHECK(deadline::clock::now() - start >= 20ms);
  }
}

template <class Request>
concept can_be_left = requires(Request pending) {
  pending.detach();
}
|| requires(Request pending, counter tally) {
  std::move(pending).signal(tally);
}
|| requires(Request pending) {
  std::move(pending).then(0, 0, 0);
};

TEST_CASE("pointers cannot be sent, and a request that borrows cannot be left alone") {
  static_assert(!readable<std::vector<std::string_view>> && !readable<std::vector<int*>&>);
  static_assert(!readable<std::vector<std::array<const char*, 2>>>);
  static_assert(!writable<std::vector<std::optional<std::span<int>>>&>);
  static_assert(readable<std::string_view> && readable<std::vector<std::array<int, 2>>>);
  const job ranks{1};
  bytes data = pattern(medium);
  static_assert(!can_be_left<decltype(ranks[0].recv(0, 0, data))>);
  static_assert(!can_be_left<decltype(ranks[0].send(0, 0, std::span{data}))>);
  static_assert(!can_be_left<decltype(ranks[0].allgather(data, bytes{}))>);
  static_assert(can_be_left<decltype(ranks[0].recv(0, 0, borrow(data)))>);
  request forgetful = ranks[0].send(0, 1, data);
  CHECK_HAS(thrown_by([&] { forgetful.detach(); }).what(), "troupe::borrow");
  CHECK(forgetful.cancel());
  ranks[0].send(0, 2, borrow(data)).detach();
  CHECK(finish(ranks[0].recv_new(0, any_tag)).tag == 2);
}

TEST_CASE("transfers finish while the application calls nothing") {
  for (const char* single_copy : {"on", "off"}) {
    const job ranks{2, {{{"shm_single_copy", single_copy}}}};
    bytes in(8 << 20);
    // One byte too many makes the receive fail, which `failure` sees without running the engine.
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
