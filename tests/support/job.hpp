// Whole jobs inside the test's process.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include <troupe/troupe.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/pattern.hpp"

namespace troupe::test {

using namespace std::chrono_literals;

/// Longer than anything takes that is going to finish.
inline constexpr auto patience = 60s;

/// Two sizes that go by rendezvous over shm: `medium` is streamed, and `large` is copied once.
inline constexpr std::size_t medium = 40'000;
inline constexpr std::size_t large = 1'500'001;

class job {
public:
  /// One thread drives every rank, so the others' progress threads must be quick to take over.
  explicit job(int size, node_options options = {}) {
    options.settings.emplace("takeover_time", "100us");
    options.settings.emplace("spin_time", "50us");
    nodes = node::local_job(size, options);
    for (const node& each : nodes)
      worlds_.push_back(each.world());
  }

  const group& operator[](int rank) const { return worlds_.at(static_cast<std::size_t>(rank)); }

  lane lane_of(int rank) const { return nodes.at(static_cast<std::size_t>(rank)).main_lane(); }

  std::vector<node> nodes;

private:
  std::vector<group> worlds_;
};

/// Waits with a deadline.
inline status finish(request& pending) {
  REQUIRE(pending.wait_for(patience));
  return pending.wait();
}

inline status finish(request&& pending) {
  return finish(pending);
}

/// The error with which `pending` fails.
inline error failure_of(request& pending) {
  return thrown_by([&] { finish(pending); });
}

inline error failure_of(request&& pending) {
  return failure_of(pending);
}

/// Returns once `to` has handled all that `from` has put on the small track.
inline void catch_up(const group& from, const group& to) {
  const request sent = from.scope("catch up").send(to.rank(), 0, bytes{});
  finish(to.scope("catch up").recv(from.rank(), 0, bytes{}));
}

/// Runs `home` until `done`.
inline void await(const lane& home, const std::function<bool()>& done) {
  REQUIRE(home.progress_until(done, patience));
}

/// Sends `size` bytes, and checks that they arrive.
inline void check_transfer(const group& from, const group& to, std::size_t size) {
  CAPTURE(size);
  const bytes out = pattern(size, size);
  bytes in(size);
  request received = to.recv(from.rank(), 99, in);
  finish(from.send(to.rank(), 99, out));
  CHECK(finish(received).bytes == size);
  CHECK(same(in, out));
}

} // namespace troupe::test
