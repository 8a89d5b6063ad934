#include <doctest/doctest.h>

#include "protocols/spin_gauge.hpp"

namespace troupe::protocols {
namespace {

int sleeps_until_it_spins(spin_gauge& gauge) {
  int sleeps = 0;
  for (; !gauge.pays(); ++sleeps)
    gauge.note_short_sleep();
  return sleeps;
}

TEST_CASE("each time that spinning stops paying, it takes more evidence to spin again") {
  spin_gauge gauge;
  for (const int expected : {1, 2, 4, 8, 16, 32, 64, 128, 256, 256}) {
    CHECK(sleeps_until_it_spins(gauge) == expected);
    gauge.note_spin(false);
  }
}

TEST_CASE("a thread may spin for as long as it has worked, within bounds") {
  using namespace std::chrono_literals;
  spin_allowance allowance;
  allowance.note_work(10us);
  CHECK(allowance.longest_spin() == 50us);
  allowance.note_work(290us);
  CHECK(allowance.longest_spin() == 300us);
  allowance.note_spin(100us);
  CHECK(allowance.longest_spin() == 200us);
  allowance.note_work(1s);
  CHECK(allowance.longest_spin() == 1ms);
  allowance.note_spin(1s);
  CHECK(allowance.longest_spin() == 50us);
}

TEST_CASE("spins that keep finding work outlast a few that do not, and restore trust") {
  spin_gauge gauge;
  for (int i = 0; i < 10; ++i) {
    sleeps_until_it_spins(gauge);
    gauge.note_spin(false);
  }
  sleeps_until_it_spins(gauge);
  for (int i = 0; i < 20; ++i)
    gauge.note_spin(true);
  int misses = 0;
  for (; gauge.pays(); ++misses)
    gauge.note_spin(false);
  CHECK(misses == 4);
  CHECK(sleeps_until_it_spins(gauge) == 2);
}

TEST_CASE("beside a thread that computes, yields cost about a hundredth of the time") {
  using namespace std::chrono_literals;
  yield_gauge gauge;
  const yield_gauge::time_point start{1h};
  std::chrono::nanoseconds absent{};
  for (auto now = start; now < start + 100s; now += 100us) {
    gauge.note_work(now - 100us, now);
    if (!gauge.allows(now))
      continue;
    gauge.note_yield(now, now + 3ms);
    now += 3ms;
    absent += 3ms;
  }
  CHECK(absent > 900ms);
  CHECK(absent < 1100ms);
}

TEST_CASE("yields go on after short absences, and after a pause of any length soon resume") {
  using namespace std::chrono_literals;
  yield_gauge gauge;
  yield_gauge::time_point now{1h};
  for (int i = 0; i < 10'000; ++i, now += 200us)
    gauge.note_yield(now, now + 200us);
  const auto allows_when_busy = [&](yield_gauge::time_point at) {
    gauge.note_work(at - 100us, at);
    return gauge.allows(at);
  };
  CHECK(allows_when_busy(now));
  gauge.note_yield(now, now + 1min);
  CHECK_FALSE(allows_when_busy(now + 1min));
  CHECK(allows_when_busy(now + 61s));
}

TEST_CASE("a thread yields only soon after a long batch") {
  using namespace std::chrono_literals;
  yield_gauge gauge;
  const yield_gauge::time_point now{1h};
  gauge.note_work(now - 3us, now);
  CHECK_FALSE(gauge.allows(now));
  gauge.note_work(now - 100us, now);
  CHECK(gauge.allows(now + 100us));
  CHECK_FALSE(gauge.allows(now + 1ms));
}

} // namespace
} // namespace troupe::protocols
