#include <doctest/doctest.h>

#include "protocols/path_watch.hpp"

namespace troupe::protocols {
namespace {

using namespace std::chrono_literals;

struct watched_path {
  /// How long it takes to fail while `change` is applied before each tick; 0 if it never does.
  template <class Change>
  std::chrono::seconds lifetime(Change change) {
    for (auto time = 1s; time < 200s; ++time) {
      change(time);
      if (watch.tick(now) == path_watch::decision::failed)
        return time;
    }
    return 0s;
  }

  path_watch watch{20s, 1s};
  path_reading now;
};

constexpr path_reading unacknowledged{
    .awaits_answer = true, .is_sending = true, .since_answer = 1h};

TEST_CASE_FIXTURE(watched_path, "a path fails when its data has gone unanswered for the timeout") {
  now = unacknowledged;
  CHECK(lifetime([](auto) {}) == 21s);
}

TEST_CASE_FIXTURE(watched_path, "an idle path fails when its probes have gone unanswered") {
  now = {.awaits_answer = true, .since_answer = 2s};
  CHECK(lifetime([](auto) {}) == 21s);
}

TEST_CASE_FIXTURE(watched_path, "a slow path, or one to a process that reads nothing, is sound") {
  now = unacknowledged;
  CHECK(lifetime([&](auto time) { now.bytes_acknowledged += time % 15s == 0s ? 1 : 0; }) == 0s);
  // Probes of a closed window come ever more rarely, and a tick may catch one on its way.
  CHECK(lifetime([&](auto time) {
          now = {.awaits_answer = time % 60s == 0s, .since_answer = 60s};
        }) == 0s);
}

TEST_CASE("a path that heals within the timeout is given the time of TCP's next try") {
  for (auto cut = 1s; cut <= 20s; ++cut) {
    CAPTURE(cut.count());
    auto next_try = 200ms;
    while (next_try < cut)
      next_try = 2 * next_try + 200ms;
    watched_path path{.now = unacknowledged};
    CHECK(path.lifetime([&](auto time) {
      if (time > cut)
        path.watch.note_working_path();
      path.now.bytes_acknowledged += time > next_try ? 1 : 0;
    }) == 0s);
  }
}

TEST_CASE_FIXTURE(watched_path, "a connection that is dead on a working path gains no time") {
  now = unacknowledged;
  now.since_answer = 0s;
  CHECK(lifetime([&](auto) {
          watch.note_working_path();
          ++now.segments_received;
        }) == 21s);
}

TEST_CASE_FIXTURE(watched_path,
                  "bytes that a forwarder keeps fail a path, unless its end is full") {
  watch.expect(100);
  now.has_unread = true;
  CHECK(lifetime([](auto) {}) == 0s);
  now.has_unread = false;
  CHECK(lifetime([](auto) {}) == 21s);
}

TEST_CASE_FIXTURE(watched_path, "a connection fails when its probes pass but bring no answer") {
  CHECK(lifetime([&](auto time) {
          watch.note_probe();
          if (time % 10s == 0s)
            watch.note_answer();
        }) == 0s);
  watch.note_answer();
  CHECK(lifetime([&](auto) { now.bytes_received += 100; }) == 22s);
}

TEST_CASE_FIXTURE(watched_path, "one lost probe of a closed window fails no path that is heard") {
  now = {.awaits_answer = true, .since_answer = 60s};
  CHECK(lifetime([&](auto time) { now.segments_received += time % 2s == 0s ? 1U : 0U; }) == 0s);
}

} // namespace
} // namespace troupe::protocols
