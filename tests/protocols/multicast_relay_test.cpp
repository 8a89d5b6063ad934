#include <doctest/doctest.h>

#include "protocols/multicast_relay.hpp"

namespace troupe::protocols {
namespace {

struct stepped_relay {
  using kind = multicast_relay::action::kind;
  using kinds = std::vector<kind>;

  static constexpr peer root{1};
  static constexpr peer parent{2};
  static constexpr peer child{3};

  /// Orders a multicast of two segments, for which this relay has one child.
  void order(std::uint64_t id, std::uint64_t bytes = 5000) {
    relay.order(root, {0, id, bytes, 2, 1, {2, 3}});
  }

  void start(std::uint64_t id) {
    order(id);
    REQUIRE(step() == kinds{kind::prepare});
    relay.begin(id, std::nullopt);
    REQUIRE(step() == kinds{kind::receive, kind::receive});
  }

  kinds step() {
    last = relay.take_actions();
    kinds all;
    for (const multicast_relay::action& each : last)
      all.push_back(each.what);
    return all;
  }

  multicast_relay relay{8000};
  std::vector<multicast_relay::action> last;
};

TEST_CASE_FIXTURE(stepped_relay, "a relay passes segments on, and keeps them for its own receive") {
  start(10);
  order(20);
  CHECK(step().empty());
  for (const std::uint32_t segment : {1U, 0U}) {
    relay.land(10, segment);
    REQUIRE(step() == kinds{kind::send});
    CHECK((last[0].with == child && last[0].segment == segment && !last[0].why));
    relay.sent(10, segment, child);
    CHECK(step().empty());
  }
  CHECK_FALSE(relay.tick());
  CHECK(relay.claim(10));
  // Only now is there memory for the second multicast.
  CHECK(step() == kinds{kind::deliver, kind::forget, kind::prepare});
  CHECK_FALSE(relay.claim(10));
}

TEST_CASE_FIXTURE(stepped_relay, "a lost root fails a multicast here and below, in its own name") {
  start(10);
  REQUIRE(relay.claim(10));
  relay.lose(root, true);
  CHECK(step().empty());
  relay.lose(root, false);
  CHECK(step() == kinds{kind::cancel_receive, kind::cancel_receive});
  relay.land(10, 0, errc::cancelled);
  relay.land(10, 1, errc::cancelled);
  REQUIRE(step() == kinds{kind::send, kind::send, kind::deliver});
  for (const multicast_relay::action& each : last)
    CHECK((each.why && each.why->code == errc::peer_lost && each.why->culprit == root));
}

TEST_CASE_FIXTURE(stepped_relay,
                  "a relay that waits asks its parent, and ends if that has no part") {
  start(10);
  REQUIRE(relay.claim(10));
  for (int ticks = 0; ticks < 100 && step().empty(); ++ticks)
    REQUIRE(relay.tick());
  REQUIRE(last.size() == 1);
  CHECK((last[0].what == kind::query && last[0].with == parent));
  relay.hear_denial(parent, 10);
  CHECK(step() == kinds{kind::cancel_receive, kind::cancel_receive});
  SUBCASE("the segments had matched already") {
    relay.land(10, 0);
    relay.land(10, 1);
    REQUIRE(step().back() == kind::deliver);
    CHECK_FALSE(last.back().why);
  }
  SUBCASE("they will never come") {
    relay.land(10, 0, errc::cancelled);
    relay.land(10, 1, errc::cancelled);
    REQUIRE(step().back() == kind::deliver);
    CHECK((last.back().why && last.back().why->culprit == root));
  }
}

TEST_CASE_FIXTURE(stepped_relay, "a relay denies a multicast only once it has lost the root") {
  relay.hear_query(child, 10, root);
  CHECK(step() == kinds{kind::watch});
  relay.lose(root, false);
  relay.hear_query(child, 10, root);
  CHECK(step() == kinds{kind::deny});
}

TEST_CASE_FIXTURE(stepped_relay,
                  "a relay closes once its children have all that they were promised") {
  start(10);
  relay.close();
  relay.land(10, 0);
  relay.land(10, 1);
  relay.sent(10, 0, child);
  CHECK(step() == kinds{kind::send, kind::send});
  relay.sent(10, 1, child);
  CHECK(step() == kinds{kind::forget, kind::closed});
  order(20);
  CHECK(step().empty());
}

} // namespace
} // namespace troupe::protocols
