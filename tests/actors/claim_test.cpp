// Looking at a message, and setting it aside.

#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

TEST_CASE("try_probe tells of a waiting message, and leaves it") {
  const job ranks{2};
  CHECK_FALSE(ranks[1].try_probe(any_source, any_tag));
  const request sent = ranks[0].send(1, 7, pattern(24, 1));
  catch_up(ranks[0], ranks[1]);
  CHECK_FALSE(ranks[1].try_probe(0, 8));
  CHECK_FALSE(ranks[1].try_claim(0, 8));
  const status seen = ranks[1].try_probe(any_source, any_tag).value_or(status{});
  CHECK(seen.source == 0);
  CHECK(seen.tag == 7);
  CHECK(seen.bytes == 24);
  CHECK(finish(ranks[1].recv(0, 7, bytes(24))).bytes == 24);
  CHECK(thrown_by([&] { ranks[1].try_probe(2, 7); }).code() ==
        failure_of(ranks[1].probe(2, 7)).code());
}

TEST_CASE("a claimed message goes to its own receive only, whether it came before or after") {
  const job ranks{2};
  for (const std::size_t size : {0UL, 8UL, medium, large}) {
    CAPTURE(size);
    claim_request early = ranks[1].claim(any_source, any_tag);
    std::vector<request> sends;
    for (std::size_t turn = 0; turn < 3; ++turn)
      sends.push_back(ranks[0].send(1, 7, pattern(size, turn)));
    REQUIRE(early.wait_for(patience));
    const claimed_message first = early.take();
    CHECK(first.envelope.bytes == size);
    finish(ranks[1].probe(0, 7));
    const std::optional<claimed_message> second = ranks[1].try_claim(0, 7);
    REQUIRE(second);

    bytes in(size);
    finish(ranks[1].recv(0, 7, in));
    CHECK(same(in, pattern(size, 2)));
    CHECK_FALSE(ranks[1].try_probe(any_source, any_tag));
    finish(second.value_or(first).recv(in));
    CHECK(same(in, pattern(size, 1)));
    CHECK(finish(first.recv(in)).tag == 7);
    CHECK(same(in, pattern(size, 0)));
    for (request& each : sends)
      finish(each);
  }
}

TEST_CASE("a claim that is dropped or times out leaves the next message to others") {
  const job ranks{2};
  { const claim_request dropped = ranks[1].claim(0, any_tag); }
  CHECK(failure_of(ranks[1].claim(0, any_tag, {.deadline = 1ms})).code() == errc::timed_out);
  check_transfer(ranks[0], ranks[1], 8);
}

} // namespace
} // namespace troupe::test
