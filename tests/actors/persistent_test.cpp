// Requests that are started many times, and looking at requests without waiting.

#include <array>

#include "tests/support/job.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a persistent request moves what its buffer holds at each start, one start at a time") {
  const job ranks{2};
  std::array<int, 4> out{};
  std::array<int, 2> in{};
  const type_map every_other = type_map{sizeof(int)}.repeated(2, 2 * sizeof(int));
  persistent_request sent{[&] { return ranks[0].send(1, 7, every_other.at(out.data())); }};
  persistent_request received{[&] { return ranks[1].recv(0, 7, in); }};
  CHECK(received.has_finished());
  for (int turn = 1; turn <= 3; ++turn) {
    received.start();
    CHECK(thrown_by([&] { received.start(); }).code() == errc::invalid_argument);
    out = {turn, 0, -turn, 0};
    sent.start();
    finish(sent);
    finish(received);
    CHECK(in == std::array{turn, -turn});
  }
}

TEST_CASE("has_finished and has_succeeded tell pending, failed and successful requests apart") {
  const job ranks{2};
  request fits = ranks[1].recv(0, 1, bytes(8));
  request too_short = ranks[1].recv(0, 2, bytes(4));
  CHECK_FALSE(fits.has_finished());
  CHECK_FALSE(fits.has_succeeded());

  const std::array<request*, 2> both{&fits, &too_short};
  finish(ranks[0].send(1, 2, bytes(8)));
  REQUIRE(too_short.wait_for(patience));
  CHECK(wait_any(both) == 1);
  CHECK(too_short.has_finished());
  CHECK_FALSE(too_short.has_succeeded());
  finish(ranks[0].send(1, 1, bytes(8)));
  CHECK(wait_any(both) == 0);
  CHECK(fits.has_succeeded());
  CHECK_FALSE(wait_any(both));
}

} // namespace
} // namespace troupe::test
