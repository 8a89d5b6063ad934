// `troupe bench --copies`: each planned copy beside what it is measured against.

#include <cstring>

#include <troupe/troupe.hpp>

#include "cli/bench/report.hpp"

namespace troupe::cli {
namespace {

constexpr std::size_t mib = 1 << 20;

/// Rank 0 has the sources, and rank 1 the destinations.
class copy_workloads {
public:
  copy_workloads(group world, reporter say, int scale)
      : world_{std::move(world)}, say_{std::move(say)}, scale_{static_cast<std::size_t>(scale)} {}

  void run() {
    local();
    short_rows();
    three_hops();
  }

private:
  bool is_first() const { return world_.rank() == 0; }

  /// Microseconds for `step` on `rank`, while the other serves.
  template <class Step>
  double time_on(int rank, Step step) {
    world_.barrier().wait();
    double time = world_.rank() == rank ? median_batch(step) : 0;
    world_.broadcast(rank, value(time)).wait();
    return time;
  }

  view<char> theirs(const region& mine) const {
    return view<char>{world_.broadcast(1, std::vector{mine.key()}).take()[0]};
  }

  void local() {
    const std::size_t bytes = std::max<std::size_t>(64 * mib / scale_, 1);
    std::vector<char> from(is_first() ? bytes : 0, 1);
    std::vector<char> to(from.size());
    const double plain = time_on(0, [&] { std::memcpy(to.data(), from.data(), bytes); });
    const double planned = time_on(0, [&] { world_.copy(from, to).wait(); });
    say_({"memcpy", bytes, static_cast<double>(bytes) / plain / 1e3, "GB/s", ""});
    say_({"copy_local", bytes, static_cast<double>(bytes) / planned / 1e3, "GB/s", "contiguous"});
    constexpr int plans = 1000;
    const double planning = time_on(0, [&] {
      for (int i = 0; i < plans; ++i)
        world_.plan_copy(from, to).take();
    });
    say_({"plan", bytes, planning / plans, "us", "all of plan_copy, for a cached plan"});
  }

  void short_rows() {
    constexpr std::size_t row = 64;
    const std::size_t rows = std::max<std::size_t>(16384 / scale_, 1);
    const std::vector<dimension> spaced{{rows, 2 * row}, {row, 1}};
    std::vector<char> memory(2 * row * rows, 1);
    const region exposed = world_.expose(memory);
    const region_key key = world_.broadcast(1, std::vector{exposed.key()}).take()[0];
    std::vector<request> pending(rows);
    const double puts = time_on(0, [&] {
      for (std::size_t i = 0; i < rows; ++i)
        pending[i] = world_.put(key, 2 * row * i, std::span{memory}.subspan(2 * row * i, row));
      wait_all(pending);
      world_.flush(1).wait();
    });
    const double planned = time_on(0, [&] {
      world_.copy(view{memory}.strided(spaced), view<char>{key}.strided(spaced)).wait();
    });
    say_({"put_rows", row, static_cast<double>(rows) / puts, "M/s",
          "rows, by a put each and one flush"});
    say_({"copy_rows", row, static_cast<double>(rows) / planned, "M/s", "rows, by one copy"});
  }

  /// Alone, each hop goes round a buffer like the copy's, a chunk at a time.
  void three_hops() {
    constexpr std::size_t row = 256;
    constexpr std::size_t pitch = 320;
    constexpr std::size_t chunk = mib / 2;
    constexpr std::size_t slots = 4;
    const std::size_t chunks = std::max<std::size_t>(2048 / scale_, 1);
    const std::size_t bytes = chunks * chunk;
    std::vector<char> memory(bytes / row * pitch, 1);
    std::vector<char> ring(slots * chunk);
    const auto slot = [&](std::size_t i) {
      return std::span{ring}.subspan(i % slots * chunk, chunk);
    };
    const auto rows_of = [&](std::size_t i) {
      return view{memory}.strided({{chunk / row, pitch}, {row, 1}}, i * chunk / row * pitch);
    };
    const auto for_each_chunk = [&](auto start) {
      return [&, start] {
        std::array<request, slots> pending;
        for (std::size_t i = 0; i < chunks; ++i) {
          pending[i % slots].wait();
          pending[i % slots] = start(i);
        }
        wait_all(pending);
      };
    };
    const double pack =
        time_on(0, for_each_chunk([&](std::size_t i) { return world_.copy(rows_of(i), slot(i)); }));
    const double unpack =
        time_on(1, for_each_chunk([&](std::size_t i) { return world_.copy(slot(i), rows_of(i)); }));
    const double send = median_batch(for_each_chunk([&](std::size_t i) {
      return is_first() ? world_.send(1, 0, slot(i)) : world_.recv(0, 0, slot(i));
    }));

    const region exposed = world_.expose(memory);
    const std::vector<dimension> all{{bytes / row, pitch}, {row, 1}};
    const auto from = view{memory}.strided(all);
    const auto to = theirs(exposed).strided(all);
    const copy_plan plan = is_first() ? world_.plan_copy(from, to).take() : copy_plan{};
    const double planned = time_on(0, [&] { world_.copy(from, to).wait(); });
    say_({"hop_pack", bytes, pack / 1e3, "ms", "rows of 256 bytes"});
    say_({"hop_send", bytes, send / 1e3, "ms", ""});
    say_({"hop_unpack", bytes, unpack / 1e3, "ms", ""});
    say_({"hops_best", bytes, std::max({pack, send, unpack, (pack + send + unpack) / 2}) / 1e3,
          "ms", "the slowest, or half their sum"});
    say_({"copy_hops", bytes, planned / 1e3, "ms", "one copy"});
    say_({"hops", bytes, static_cast<double>(plan.hops.size()), "hops", "in its plan"});
    say_({"buffers", bytes, static_cast<double>(plan.buffer_bytes) / mib, "MiB", "on both ranks"});
  }

  group world_;
  reporter say_;
  std::size_t scale_;
};

} // namespace

int bench_copies(const bench_options& options) {
  const node self;
  const group world = self.world();
  return report(world, options, [&](const reporter& say) {
    copy_workloads{world, say, options.scale}.run();
  });
}

} // namespace troupe::cli
