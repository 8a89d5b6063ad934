#include "tests/simulation/timeline.hpp"

#include <algorithm>
#include <ctime>
#include <span>

#include <sodium.h>

namespace troupe::simulation {
namespace {

thread_local const timeline* current = nullptr;
thread_local std::mt19937_64 secrets;

void draw_bytes(void* out, std::size_t bytes) {
  std::ranges::generate(std::span{static_cast<unsigned char*>(out), bytes}, std::ref(secrets));
}

randombytes_implementation seeded{[] { return "seeded"; },
                                  [] { return static_cast<std::uint32_t>(secrets()); },
                                  nullptr,
                                  nullptr,
                                  draw_bytes,
                                  nullptr};

} // namespace

timeline::timeline(std::uint64_t seed) : random_{seed} {
  ::randombytes_set_implementation(&seeded);
  secrets.seed(~seed);
  current = this;
}

timeline::~timeline() {
  current = nullptr;
}

bool timeline::step(moment limit) {
  if (events_.empty() || events_.begin()->first > limit) {
    now_ = limit;
    return false;
  }
  const auto next = events_.extract(events_.begin());
  now_ = next.key();
  next.mapped()();
  return true;
}

void timeline::note(std::uint64_t fact) noexcept {
  for (const auto each : {fact, static_cast<std::uint64_t>(elapsed().count())})
    fingerprint_ = (fingerprint_ ^ each) * 0x100'0000'01b3;
}

} // namespace troupe::simulation

// This takes the place of the standard library's, in the engine too.
std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept {
  if (troupe::simulation::current != nullptr)
    return troupe::simulation::current->reading();
  timespec real{};
  ::clock_gettime(CLOCK_MONOTONIC, &real);
  return time_point{seconds{real.tv_sec} + nanoseconds{real.tv_nsec}};
}
