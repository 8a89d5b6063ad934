#include <numeric>

#include "tests/support/collectives.hpp"

namespace troupe::test {
namespace {

void check_received(const group& at, int root, std::uint64_t tag, const bytes& expected) {
  auto received = at.recv_new(any_source, tag);
  CHECK(finish(received).source == root);
  CHECK(same(received.take(), expected));
}

TEST_CASE("a multicast reaches just its recipients, by any tree") {
  const job ranks{9};
  const std::vector recipients{8, 0, 3, 4, 1, 6, 7};
  for (const char* tree : {"", "flat", "binomial", " Chain"}) {
    for (const std::size_t size : {std::size_t{0}, std::size_t{100}, medium, large}) {
      INFO(std::string{tree}, " ", size);
      const bytes data = pattern(size, size);
      request sent = ranks[3].multicast(recipients, 5, data, {.tree = tree});
      std::vector<bytes> buffers(recipients.size(), bytes(size));
      std::vector<request> pending;
      pending.reserve(buffers.size());
      for (bytes& each : buffers)
        pending.push_back(ranks[recipients[pending.size()]].recv(3, 5, each));
      finish_all(std::move(pending));
      finish(sent);
      CHECK(std::ranges::all_of(buffers, [&](const bytes& each) { return same(each, data); }));
    }
  }
  catch_up(ranks[3], ranks[2]);
  CHECK_FALSE(ranks[2].probe(any_source, any_tag).test());
  finish(ranks[3].multicast({}, 5, bytes(1)));
}

TEST_CASE("relays pass a multicast on before they receive it") {
  const job ranks{5};
  const bytes data = pattern(large);
  finish(ranks[0].multicast({1, 2, 3, 4}, 5, data, {.tree = "chain"}));
  for (const int rank : {4, 2, 3, 1})
    check_received(ranks[rank], 0, 5, data);
}

TEST_CASE("a multicast keeps its place among its root's messages") {
  const job ranks{5};
  std::vector<request> sent;
  for (std::uint64_t turn = 0; turn < 6; ++turn)
    sent.push_back(turn % 2 == 0 ? ranks[0].multicast({1, 2, 3, 4}, 5, pattern(large, turn))
                                 : ranks[0].send(4, 5, pattern(8, turn)));
  CHECK(finish(ranks[4].probe(0, 5)).bytes == large);
  for (const int rank : {4, 3, 2, 1})
    for (std::uint64_t turn = 0; turn < 6; turn += rank == 4 ? 1 : 2)
      check_received(ranks[rank], 0, 5, pattern(turn % 2 == 0 ? large : 8, turn));
  finish_all(std::move(sent));
}

TEST_CASE("a multicast takes layouts, and a short buffer harms only its own rank") {
  const job ranks{4};
  words data(400'000);
  std::iota(data.begin(), data.end(), 0);
  request sent =
      ranks[0].multicast({1, 2, 3}, 5, strided(data, {{200'000, 2}}), {.tree = "binomial"});
  words spread(600'000);
  for (const int rank : {1, 2}) {
    words few(70'000);
    CHECK(failure_of(ranks[rank].recv(0, 5, few)).code() == errc::truncated);
    CHECK(few.back() == 2 * 69'999);
  }
  finish(ranks[3].recv(0, 5, strided(spread, {{200'000, 3}})));
  finish(sent);
  for (std::size_t i = 0; i < spread.size(); i += 997)
    REQUIRE(spread[i] == (i % 3 == 0 ? i / 3 * 2 : 0));
}

TEST_CASE("beyond relay_memory, a relay waits for its own receives") {
  const job ranks{3, {{{"relay_memory", "1MiB"}}}};
  std::array sent{ranks[0].multicast({1, 2}, 0, pattern(large, 0), {.tree = "chain"}),
                  ranks[0].multicast({1, 2}, 1, pattern(large, 1), {.tree = "chain"})};
  check_received(ranks[2], 0, 0, pattern(large, 0));
  CHECK_FALSE(sent[1].wait_for(20ms));
  for (const auto& [rank, tag] : {std::pair{1, 0U}, {2, 1U}, {1, 1U}})
    check_received(ranks[rank], 0, tag, pattern(large, tag));
  wait_all(sent);
}

TEST_CASE("a receive behind a full relay ends at its deadline, however distant that is") {
  const job ranks{3, {{{"relay_memory", "1MiB"}, {"failure_timeout", "1s"}}}};
  std::array sent{ranks[0].multicast({1, 2}, 0, pattern(large, 0), {.tree = "chain"}),
                  ranks[0].multicast({1, 2}, 1, pattern(large, 1), {.tree = "chain"})};
  check_received(ranks[2], 0, 0, pattern(large, 0));
  bytes landing(large);
  const error why = failure_of(ranks[2].recv(0, 1, landing, {.deadline = 2500ms}));
  CHECK(why.code() == errc::timed_out);
  CHECK_HAS(why.what(), "the message that it had matched is used up");
  for (const unsigned tag : {0U, 1U})
    check_received(ranks[1], 0, tag, pattern(large, tag));
  CHECK(std::ranges::all_of(sent, [](request& each) { return each.wait_for(patience); }));
  std::ranges::for_each(sent, [](request& each) { std::ignore = each.failure(); });
  catch_up(ranks[1], ranks[2]);
  CHECK((landing == bytes(large)));
}

TEST_CASE("a relay that closes first passes on what it was promised") {
  job ranks{3};
  request sent = ranks[0].multicast({1, 2}, 5, pattern(large), {.tree = "chain"});
  check_received(ranks[1], 0, 5, pattern(large));
  request closing = ranks.nodes[1].start_close(patience);
  check_received(ranks[2], 0, 5, pattern(large));
  wait_all(sent, closing);
}

TEST_CASE("a relay that has gone is an error at the root and behind it, and no hang") {
  job ranks{4};
  meet(members_of(ranks));
  ranks.nodes[1].close();
  CHECK(failure_of(ranks[0].recv_new(1, 0)).code() == errc::peer_lost);
  request sent = ranks[0].multicast({1, 2, 3}, 5, pattern(large), {.tree = "chain"});
  for (const int rank : {2, 3})
    CHECK_HAS(failure_of(ranks[rank].recv_new(0, 5)).what(), "rank 1, which was to pass it on");
  CHECK(failure_of(sent).rank() == 1);
}

TEST_CASE("a multicast that nobody receives ends at its deadline") {
  const job ranks{3};
  CHECK(failure_of(
            ranks[0].multicast({1, 2}, 5, pattern(large), {.deadline = 5ms, .tree = "binomial"}))
            .code() == errc::timed_out);
  CHECK_HAS(failure_of(ranks[2].recv_new(0, 5)).what(), "it failed on its way, at rank 0");
  check_transfer(ranks[0], ranks[2], large);
}

TEST_CASE("a bad recipient or tree is refused, and nothing is sent") {
  const job ranks{3};
  CHECK_HAS(failure_of(ranks[0].multicast({1, 3}, 5, bytes(1))).what(), "there is no rank 3");
  CHECK_HAS(failure_of(ranks[0].multicast({1, 2, 1}, 5, bytes(1))).what(),
            "rank 1 is listed twice");
  CHECK_HAS(failure_of(ranks[0].multicast({1}, 5, bytes(1), {.tree = "oak"})).what(), "\"oak\"");
  catch_up(ranks[0], ranks[1]);
  CHECK_FALSE(ranks[1].probe(any_source, any_tag).test());
}

} // namespace
} // namespace troupe::test
