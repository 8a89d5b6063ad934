// The workload of `troupe bench --lanes`, shared with its MPI twin.
#pragma once

#include <future>
#include <thread>
#include <vector>

#include "cli/bench/exercise.hpp"

namespace troupe::cli {

inline constexpr std::size_t most_bench_lanes = 8;

/// Runs on both ranks. Each thread of the first sends bursts to its partner in the second, on a
/// lane or a communicator that is theirs alone. `Lanes` adapts a library's calls.
template <class Lanes>
class lane_workloads : exercise {
public:
  lane_workloads(Lanes& lanes, int scale) : exercise{scale}, lanes_{lanes} {}

  /// Doubles the threads for as long as the first rank's host has a processor for each of both
  /// ranks'.
  void run(const reporter& say) {
    constexpr std::array names{"pairs_1", "pairs_2", "pairs_4", "pairs_8"};
    static_assert(std::size_t{1} << (names.size() - 1) == most_bench_lanes);
    std::array<double, 1> processors{static_cast<double>(std::thread::hardware_concurrency())};
    lanes_.broadcast(0, processors);
    std::size_t threads = 1;
    for (const char* const name : names) {
      say({name, 8, rate(threads), "M/s", "messages of all pairs of threads"});
      threads *= 2;
      if (static_cast<double>(2 * threads) > processors[0])
        return;
    }
  }

private:
  static constexpr std::size_t burst = 64;

  void send_bursts(std::size_t thread, int bursts) {
    const bool is_first = lanes_.rank() == 0;
    std::array<char, 8 * burst> memory{};
    std::vector<typename Lanes::request> requests(burst);
    std::vector<typename Lanes::request> reply(1);
    for (int round = 0; round < bursts; ++round) {
      for (std::size_t i = 0; i < burst; ++i) {
        const std::span<char> payload{&memory[8 * i], 8};
        ++payload[0];
        requests[i] =
            is_first ? lanes_.start_send(thread, payload) : lanes_.start_recv(thread, payload);
      }
      lanes_.wait_all(requests);
      reply[0] = is_first ? lanes_.start_recv(thread, {}) : lanes_.start_send(thread, {});
      lanes_.wait_all(reply);
    }
  }

  /// Messages a microsecond. A batch is over when its slowest pair has finished.
  double rate(std::size_t threads) {
    const int bursts = std::max(1, 10000 / scale());
    lanes_.barrier();
    const double taken = median_batch([&] {
      std::vector<std::future<void>> running(threads);
      for (std::size_t thread = 0; thread < threads; ++thread)
        running[thread] = std::async(std::launch::async, [&, thread] {
          run_anywhere();
          send_bursts(thread, bursts);
        });
      for (std::future<void>& each : running)
        each.get();
    });
    return static_cast<double>(threads * burst) * bursts / taken;
  }

  Lanes& lanes_;
};

} // namespace troupe::cli
