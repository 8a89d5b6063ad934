// How the workloads of `troupe bench` are timed and reported.
#pragma once

#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <functional>
#include <span>

namespace troupe::cli {

struct figure {
  const char* name;
  std::size_t bytes;
  double value;
  const char* unit;
  const char* meaning;
};

inline void print_plain(const figure& measured) {
  std::printf("%s %zu %.4g %s\n", measured.name, measured.bytes, measured.value, measured.unit);
  std::fflush(stdout);
}

/// Microseconds for `batch`: the median of five, after one to warm up.
template <class Batch>
double median_batch(Batch batch) {
  std::array<double, 6> times{};
  for (double& each : times) {
    const auto start = std::chrono::steady_clock::now();
    batch();
    each =
        std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - start}.count();
  }
  std::sort(times.begin() + 1, times.end());
  return times[3];
}

/// Frees this thread from the one core to which a launcher binds a rank.
inline void run_anywhere() {
  cpu_set_t any;
  std::memset(&any, 0xff, sizeof any);
  ::sched_setaffinity(0, sizeof any, &any);
}

using reporter = std::function<void(const figure&)>;

/// Only rank 0 reports.
inline reporter reporter_for(int rank, const reporter& report) {
  return rank == 0 ? report : [](const figure& /*measured*/) {};
}

/// As an application would, a sender writes every cache line of a payload and a receiver reads it.
class exercise {
protected:
  static constexpr std::size_t line = 64;

  /// `scale` divides the number of steps.
  explicit exercise(int scale) : scale_{scale} {}

  int scale() const { return scale_; }

  void produce(std::span<char> payload) {
    const char stamp = ++stamp_;
    for (std::size_t at = 0; at < payload.size(); at += line)
      payload[at] = stamp;
  }

  void consume(std::span<const std::byte> payload) {
    unsigned total = 0;
    for (std::size_t at = 0; at < payload.size(); at += line)
      total += std::to_integer<unsigned>(payload[at]);
    sink_ = total;
  }

  /// Microseconds per step.
  template <class Ranks, class Step>
  double time(Ranks& ranks, int steps, Step step) {
    steps = std::max(1, steps / scale_);
    ranks.barrier();
    return median_batch([&] {
             for (int i = 0; i < steps; ++i)
               step();
           }) /
           steps;
  }

  /// As `time`, but a batch is over only when every rank has finished it.
  template <class Ranks, class Step>
  double time_to_barrier(Ranks& ranks, int steps, Step step) {
    steps = std::max(ranks.size(), steps / scale_);
    ranks.barrier();
    return median_batch([&] {
             for (int i = 0; i < steps; ++i)
               step();
             ranks.barrier();
           }) /
           steps;
  }

private:
  int scale_;
  char stamp_ = 0;
  volatile unsigned sink_ = 0;
};

} // namespace troupe::cli
