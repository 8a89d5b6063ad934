// The collective workloads of `troupe bench`, shared with its MPI twin.
#pragma once

#include <utility>
#include <vector>

#include "cli/bench/exercise.hpp"

namespace troupe::cli {

/// Runs on any number of ranks. `Ranks` adapts a library's calls.
template <class Ranks>
class collective_workloads : exercise {
public:
  collective_workloads(Ranks& ranks, int scale) : exercise{scale}, ranks_{ranks} {}

  void run(const reporter& say) {
    constexpr std::array<std::pair<std::size_t, int>, 2> sizes{{{8, 20000}, {1 << 20, 100}}};
    say({"barrier", 0, time(ranks_, 20000, [&] { ranks_.barrier(); }), "us", ""});
    for (const auto& [bytes, steps] : sizes)
      say({"allreduce", bytes, sum(bytes / sizeof(double), steps), "us", "sum of doubles"});
    for (const auto& [bytes, steps] : sizes)
      say({"broadcast", bytes, broadcast(bytes, steps), "us", "from each rank in turn"});
    for (const auto& [bytes, steps] : sizes)
      say({"alltoall", bytes, alltoall(bytes, steps), "us", "so many bytes to each rank"});
  }

private:
  double sum(std::size_t count, int steps) {
    std::vector<double> in(count);
    std::vector<double> out(count);
    return time(ranks_, steps, [&] {
      for (std::size_t i = 0; i < count; i += line / sizeof(double))
        in[i] += 1;
      ranks_.sum(in, out);
      consume(std::as_bytes(std::span{out}));
    });
  }

  /// A root that stayed the same would run ahead, and the row would be a rate.
  double broadcast(std::size_t bytes, int steps) {
    std::vector<char> data(bytes);
    int root = 0;
    return time(ranks_, steps, [&] {
      root = root + 1 == ranks_.size() ? 0 : root + 1;
      if (root == ranks_.rank())
        produce(data);
      ranks_.broadcast(root, data);
      if (root != ranks_.rank())
        consume(std::as_bytes(std::span{data}));
    });
  }

  double alltoall(std::size_t bytes, int steps) {
    std::vector<char> out(bytes * static_cast<std::size_t>(ranks_.size()));
    std::vector<char> in(out.size());
    return time(ranks_, steps, [&] {
      produce(out);
      ranks_.alltoall(out, in);
      consume(std::as_bytes(std::span{in}));
    });
  }

  Ranks& ranks_;
};

} // namespace troupe::cli
