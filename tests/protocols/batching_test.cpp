#include <doctest/doctest.h>

#include "protocols/batching.hpp"

namespace troupe::protocols {
namespace {

using namespace std::chrono_literals;

struct one_link {
  bool holds_back() { return policy.holds_back(32, polls, now); }

  /// One message leaves, and `more` follow it closely.
  void burst(std::size_t more) {
    const bool has_waited = holds_back();
    if (!has_waited) {
      policy.note_packet(32, polls, now);
      REQUIRE(holds_back());
    }
    ++polls;
    REQUIRE_FALSE(holds_back());
    policy.note_packet(32 * (more + (has_waited ? 1 : 0)), polls, now);
    ++polls;
  }

  batching policy{10us};
  std::uint64_t polls = 1;
  batching::clock::time_point now{1h};
};

TEST_CASE_FIXTURE(one_link, "a message leaves at once after a poll, or after a pause") {
  policy.note_packet(32, polls++, now);
  CHECK_FALSE(holds_back());
  policy.note_packet(32, polls, now);
  now += 10us;
  CHECK_FALSE(holds_back());
}

TEST_CASE_FIXTURE(one_link, "the first message of a burst waits only while bursts keep coming") {
  burst(5);
  CHECK(holds_back());
  burst(0);
  CHECK_FALSE(holds_back());
  burst(5);
  now += 1ms;
  CHECK_FALSE(holds_back());
}

TEST_CASE_FIXTURE(one_link, "pairs of messages, such as a put and its flush, share a packet") {
  for (int pair = 0; pair < 3; ++pair) {
    burst(1);
    CHECK(holds_back());
  }
  burst(0);
  CHECK_FALSE(holds_back());
}

TEST_CASE_FIXTURE(one_link,
                  "once a message has waited in vain, pairs are tried only now and then") {
  burst(1);
  burst(0);
  int pairs = 0;
  for (; pairs < 100 && !policy.is_bursting(); ++pairs)
    burst(1);
  CHECK(pairs == 32);
}

} // namespace
} // namespace troupe::protocols
