#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

/// Sends an int that says which message it is.
void say(const group& from, int to, std::uint64_t tag, int what) {
  finish(from.send(to, tag, value(what)));
}

int hear(const group& self, int source, tag_pattern tag) {
  int what = 0;
  finish(self.recv(source, tag, value(what)));
  return what;
}

TEST_CASE("a receive takes the oldest message that its source and tag accept") {
  const job ranks{3};
  constexpr std::uint64_t high = 0xfedc'ba98'7654'3210;
  say(ranks[1], 0, 0x21, 1);
  say(ranks[1], 0, high, 2);
  say(ranks[1], 0, 0x32, 3);
  catch_up(ranks[1], ranks[0]);
  say(ranks[2], 0, 0x32, 4);
  say(ranks[2], 0, 0x21, 5);
  const status seen = finish(ranks[0].probe(2, any_tag));
  CHECK(seen.source == 2);
  CHECK(seen.tag == 0x32);
  CHECK(seen.bytes == sizeof(int));
  CHECK(hear(ranks[0], any_source, masked(0x30, 0xf0)) == 3);
  CHECK(hear(ranks[0], 2, 0x21) == 5);
  CHECK(hear(ranks[0], any_source, high) == 2);
  CHECK(hear(ranks[0], any_source, any_tag) == 1);
  CHECK(hear(ranks[0], 2, any_tag) == 4);
}

TEST_CASE("a lone receive passes over what it does not accept, and reports a message too long") {
  const job ranks{2};
  const group other = ranks[1].scope("other");
  // Enough rounds that the waits take every path, and that credit has to come back.
  for (int round = 0; round < 3000; ++round) {
    int got = 0;
    request lone = ranks[0].recv(1, masked(0x30, 0xf0), value(got));
    if (round % 3 == 1)
      say(ranks[1], 0, 0x41, -1);
    if (round % 3 == 2)
      say(other, 0, 0x31, -2);
    say(ranks[1], 0, 0x32, round);
    const status result = lone.wait();
    REQUIRE(std::tuple{got, result.source, result.tag, result.bytes} ==
            std::tuple{round, 1, std::uint64_t{0x32}, std::uint64_t{sizeof got}});
    if (round % 3 != 0)
      REQUIRE(hear(round % 3 == 1 ? ranks[0] : ranks[0].scope("other"), 1, any_tag) ==
              -(round % 3));
  }
  char small = 0;
  request cut = ranks[0].recv(1, 5, value(small));
  say(ranks[1], 0, 5, 7);
  CHECK(thrown_by([&] { cut.wait(); }).code() == errc::truncated);
}

TEST_CASE("recv_wait gives the status or the error that a receive's wait would") {
  const job ranks{2};
  for (const std::uint64_t tag : {3U, 4U, 5U})
    finish(ranks[0].send(1, tag, std::vector{1, 2}));
  std::array<int, 2> got{};
  const status exact = ranks[1].recv_wait(0, 4, got);
  CHECK(std::array<std::uint64_t, 2>{exact.tag, exact.bytes} == std::array<std::uint64_t, 2>{4, 8});
  CHECK(got == std::array{1, 2});
  CHECK(ranks[1].recv_wait(any_source, any_tag, got).tag == 3);
  const error cut = thrown_by([&] { ranks[1].recv_wait(0, any_tag, std::span{got}.first(1)); });
  CHECK(cut.code() == errc::truncated);
  CHECK(cut.tag() == 5);
  CHECK(thrown_by([&] { ranks[1].recv_wait(2, 4, got); }).code() == errc::invalid_rank);
  finish(ranks[0].send(1, 6, std::vector{7}));
  ranks[1].recv_wait(0, 6, value(got[1]));
  CHECK(got[1] == 7);
}

TEST_CASE("of several receives that fit, the oldest wins") {
  const job ranks{2};
  std::array<int, 4> got{};
  std::array receives{ranks[0].recv(1, any_tag, value(got[0])), ranks[0].recv(1, 7, value(got[1])),
                      ranks[0].recv(any_source, any_tag, value(got[2])),
                      ranks[0].recv(any_source, 7, value(got[3]))};
  for (int what = 1; what <= 4; ++what)
    say(ranks[1], 0, 7, what);
  wait_all(receives);
  CHECK(got == std::array{1, 2, 3, 4});
}

TEST_CASE("scopes keep two libraries' messages apart, even from wildcards") {
  const job ranks{2};
  say(ranks[0].scope("solver"), 1, 1, 1);
  say(ranks[0].scope("solver").scope("io"), 1, 1, 2);
  say(ranks[0].scope("io"), 1, 1, 3);
  const request barrier = ranks[0].barrier();
  say(ranks[0], 1, 1, 4);
  CHECK(hear(ranks[1], any_source, any_tag) == 4);
  CHECK(hear(ranks[1].scope("io"), any_source, any_tag) == 3);
  CHECK(hear(ranks[1].scope("solver").scope("io"), any_source, any_tag) == 2);
  CHECK(hear(ranks[1].scope("solver"), any_source, any_tag) == 1);
  finish(ranks[1].barrier());
}

TEST_CASE("a receive that is cancelled or times out takes no message") {
  const job ranks{2};
  int what = 0;
  request cancelled = ranks[1].recv(0, 1, value(what));
  CHECK(cancelled.cancel());
  const error late = failure_of(ranks[1].recv(0, 1, value(what), {.deadline = 1ms}));
  CHECK(late.code() == errc::timed_out);
  CHECK(late.what() ==
        std::string{"rank 1: receive from rank 0 (tag 1) failed: its deadline passed"});
  CHECK(failure_of(ranks[1].probe(any_source, any_tag, {.deadline = 0s})).code() ==
        errc::timed_out);
  say(ranks[0], 1, 1, 5);
  request matched = ranks[1].recv(0, 1, value(what), {.deadline = std::chrono::hours::max()});
  catch_up(ranks[0], ranks[1]);
  CHECK_FALSE(matched.cancel());
  CHECK(what == 5);
}

TEST_CASE("a message that recv_new refuses can still be received") {
  const job ranks{2};
  for (const std::size_t size : {std::size_t{10}, medium + 2}) {
    request too_small = ranks[1].recv_new(0, 1, {.max_bytes = 9});
    const request sent = ranks[0].send(1, 1, pattern(size));
    CHECK(failure_of(too_small).code() == errc::limit_exceeded);
    CHECK(failure_of(ranks[1].recv_new<std::vector<int>>(0, 1)).code() == errc::invalid_argument);
    CHECK(ranks[1].recv_new<std::string>(0, 1).take().size() == size);
  }
}

TEST_CASE("an unknown rank or a null buffer fails its own request by name, and nothing else") {
  const job ranks{2};
  for (const int rank : {2, -1, 1000}) {
    auto sent = ranks[0].send(rank, 0, pattern(4));
    for (const error& failure : {failure_of(sent), failure_of(ranks[0].recv_new(rank, 0)),
                                 failure_of(ranks[0].probe(rank, 0))}) {
      CHECK(failure.code() == errc::invalid_rank);
      CHECK(failure.rank() == rank);
      CHECK_HAS(failure.what(), "no rank " + std::to_string(rank) + "; the group has ranks 0 to 1");
    }
    CHECK(same(sent.take(), pattern(4)));
  }
  CHECK(failure_of(ranks[0].send(any_source, 0, bytes{})).code() == errc::invalid_rank);
  CHECK(failure_of(ranks[0].recv(1, 0, std::span{static_cast<char*>(nullptr), 5})).code() ==
        errc::invalid_argument);
  check_transfer(ranks[0], ranks[1], 8);
}

} // namespace
} // namespace troupe::test
