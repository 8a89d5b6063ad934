// What is ready does not wait for a timer, or for another actor.

#include <csignal>

#include "tests/support/actor_nodes.hpp"

namespace troupe::test {
namespace {

TEST_CASE("an actor that blocks holds up neither the node nor another actor") {
  actor_job job{2};
  gate blocked;
  const caf::actor slow = job.share(job[1].system.spawn([pass = blocked.pass()] {
    return caf::behavior{[=](std::int32_t x) {
      pass();
      return x;
    }};
  }));
  const caf::actor quick = job.share(job[1].system.spawn(mirror));
  job[0].self->send(slow, 1);
  for (std::int32_t i = 0; i < 20; ++i)
    REQUIRE(job[0].ask<std::int32_t>(quick, i) == i);
  blocked.open();
  CHECK(job[0].receive<std::int32_t>() == 1);
}

TEST_CASE("an actor's thread blocks no signal, so that a process which it starts takes them") {
  actor_job job{2};
  const caf::actor remote = job.share(job[1].system.spawn([] {
    return caf::behavior{[](std::int32_t signal) {
      sigset_t blocked;
      ::pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
      return ::sigismember(&blocked, signal);
    }};
  }));
  for (int i = 0; i < 20; ++i)
    REQUIRE(job[0].ask<std::int32_t>(remote, SIGUSR1) == 0);
}

// If each round waited for a takeover, they would take twice the patience.
constexpr std::int32_t rounds_without_takeover = 1000;

TEST_CASE("a request is answered when the last caller of its node has just left") {
  actor_job job{2, {{{"takeover_time", "1s"}}}};
  const caf::actor remote = job.share(job[1].system.spawn(mirror));
  const deadline limit{patience};
  for (std::int32_t i = 0; i < rounds_without_takeover; ++i) {
    job[1]->main_lane().progress();
    REQUIRE(job[0].ask<std::int32_t>(remote, i) == i);
    REQUIRE(deadline::clock::now() < limit.when());
  }
}

TEST_CASE("a long message moves on while its receiver computes") {
  const job ranks{2, {{{"takeover_time", "1s"}}}};
  const bytes out = pattern(medium);
  bytes in(medium);
  const deadline limit{patience};
  for (std::int32_t i = 0; i < rounds_without_takeover; ++i) {
    request received = ranks[1].recv(0, 0, in);
    REQUIRE(ranks[0].send(1, 0, out).wait_for(limit));
    finish(received);
  }
  CHECK(same(in, out));
}

TEST_CASE("a long put over tcp lands while its target computes") {
  const job ranks{2, {{{"takeover_time", "1s"}, {"drivers", "tcp"}, {"interface", "lo"}}}};
  const bytes out = pattern(100'000);
  bytes in(out.size());
  const region exposed = ranks[1].expose(in);
  const deadline limit{patience};
  for (std::int32_t i = 0; i < rounds_without_takeover; ++i) {
    ranks.lane_of(1).progress();
    REQUIRE(ranks[0].put(exposed.key(), 0, out).wait_for(limit));
  }
  finish(ranks[0].flush(1));
  CHECK(same(in, out));
}

} // namespace
} // namespace troupe::test
