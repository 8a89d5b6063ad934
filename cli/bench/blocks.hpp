// The stream workloads that `troupe bench --streams` shares with its MPI twin.
#pragma once

#include <cstring>
#include <vector>

#include "cli/bench/exercise.hpp"

namespace troupe::cli {

inline constexpr std::size_t bench_block_size = 1 << 20;

/// Rank 0 writes blocks and rank 1 reads them, each through three buffers. `Ends` lends the next
/// buffer to a function, with `write` or `read`.
template <class Ends>
class block_workloads : exercise {
public:
  block_workloads(Ends& ends, int scale) : exercise{scale}, ends_{ends} {}

  void run(const reporter& say) {
    say({"stream", bench_block_size,
         speed([&](std::span<char> block) { produce(block); },
               [&](std::span<const std::byte> block) { consume(block); }),
         "GB/s", "blocks, filled and read in place"});
    std::vector<char> own(bench_block_size);
    say({"stream_copy", bench_block_size,
         speed(
             [&](std::span<char> block) {
               produce(own);
               std::memcpy(block.data(), own.data(), own.size());
             },
             [&](std::span<const std::byte> block) {
               std::memcpy(own.data(), block.data(), own.size());
               consume(std::as_bytes(std::span{own}));
             }),
         "GB/s", "blocks, copied at both ends"});
  }

private:
  template <class Fill, class Use>
  double speed(Fill fill, Use use) {
    const int blocks = std::max(1, 480 / scale());
    const double batch = time(ends_, 1, [&] {
      for (int i = 0; i < blocks; ++i)
        ends_.rank() == 0 ? ends_.write(fill) : ends_.read(use);
      ends_.barrier();
    });
    return static_cast<double>(bench_block_size) * blocks / batch / 1e3;
  }

  Ends& ends_;
};

} // namespace troupe::cli
