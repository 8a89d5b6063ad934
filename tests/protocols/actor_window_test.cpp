#include <doctest/doctest.h>

#include "protocols/actor_window.hpp"

namespace troupe::protocols {
namespace {

TEST_CASE("a full window holds messages in order, until their actor has read enough") {
  actor_window<int> window;
  CHECK(window.admit(60, true, 100));
  CHECK(window.admit(500, true, 100));
  CHECK(window.admit(9, false, 100));
  CHECK_FALSE(window.admit(10, true, 100));
  window.hold({1, nullptr, 90, true});
  CHECK_FALSE(window.admit(0, false, 100));
  window.hold({2, nullptr, 0, false});
  window.hold({3, nullptr, 10, true});
  CHECK(window.held_cost() == 100);
  window.note_read(460);
  CHECK_FALSE(window.next(100));
  window.note_read(1);
  CHECK(window.next(100) == 1);
  CHECK(window.next(100) == 2);
  CHECK_FALSE(window.next(100));
  CHECK(window.next(open_window) == 3);
  CHECK(window.held_cost() == 0);
}

TEST_CASE("a responder's own messages pass a full window, and count as unread") {
  const int responder = 0;
  const int other = 0;
  actor_window<int> window;
  REQUIRE(window.admit(100, true, 100));
  window.hold({1, &other, 10, true});
  window.hold({2, &responder, 60, true});
  window.hold({3, &responder, 40, true});
  CHECK(window.take_all_of(&responder) == std::list{2, 3});
  window.note_read(100);
  CHECK_FALSE(window.next(100));
  window.note_read(1000);
  CHECK(window.next(100) == 1);
}

} // namespace
} // namespace troupe::protocols
