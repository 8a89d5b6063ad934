#include "cli/bench/streams.hpp"

#include <future>
#include <thread>

#include <troupe/troupe.hpp>

#include "cli/bench/blocks.hpp"
#include "cli/bench/memory.hpp"

namespace troupe::cli {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;
using seconds = std::chrono::duration<double>;

/// From rank 0 to rank 1.
stream between_ranks(const node& self, std::string_view name) {
  const peer_map other{self.world().peers().at(self.world().rank() == 0 ? 1 : 0)};
  return {self, name,
          self.world().rank() == 0 ? stream_options{.to = other, .block_size = bench_block_size}
                                   : stream_options{.from = other, .block_size = bench_block_size}};
}

class troupe_ends {
public:
  explicit troupe_ends(const node& self)
      : world_{self.world()}, blocks_{between_ranks(self, "blocks")} {}

  int rank() const { return world_.rank(); }
  void barrier() const { world_.barrier().wait(); }

  template <class Fill>
  void write(Fill fill) const {
    draft next = blocks_.reserve().take();
    fill({reinterpret_cast<char*>(next.data()), next.size()});
    blocks_.commit(std::move(next), bench_block_size);
  }

  template <class Use>
  void read(Use use) const {
    use(blocks_.borrow().take().data);
  }

private:
  group world_;
  stream blocks_;
};

/// Millions a second, each appended by a call of its own, and checked.
double record_rate(const node& self, int scale) {
  struct sample {
    std::uint64_t number;
    double value;
  };
  const group world = self.world();
  const stream samples = between_ranks(self, "records");
  const std::uint64_t count = 20'000'000 / static_cast<std::uint64_t>(scale);
  const auto write = [&] {
    for (std::uint64_t number = 0; number < count; ++number)
      samples.append(sample{number, 0.5});
    samples.flush().wait();
  };
  const auto read = [&] {
    for (std::uint64_t next = 0; next < count;) {
      const block arrived = samples.borrow().take();
      for (const sample& each : arrived.records<sample>())
        if (each.number != next++)
          throw std::runtime_error{"a record is out of order"};
    }
  };
  return static_cast<double>(count) / median_batch([&] {
           world.rank() == 0 ? write() : read();
           world.barrier().wait();
         });
}

/// The percentage of four readers' summed rate that a writer reaches, when one is ten times slower.
/// They sleep for their work, so that the figure does not depend on the number of cores.
double share_of_readers(balance how, seconds length) {
  const std::vector<node> nodes = node::local_job({{"writer", 1}, {"readers", 4}});
  const auto start = clock::now();
  struct reader_totals {
    double blocks_in_time = 0;
    double rate = 0;
  };
  const auto read = [&](const node& self, clock::duration work) {
    const stream in{self, "work", {.from = self.map("writer", mapping::all_to_all)}};
    reader_totals mine;
    double blocks = 0;
    seconds busy{};
    while (const block next = in.borrow().take()) {
      const auto begun = clock::now();
      std::this_thread::sleep_for(work);
      busy += clock::now() - begun;
      mine.rate = ++blocks / busy.count();
      mine.blocks_in_time += clock::now() - start < length ? 1 : 0;
    }
    return mine;
  };
  std::vector<std::future<reader_totals>> readers;
  for (std::size_t rank = 1; rank < nodes.size(); ++rank)
    readers.push_back(
        std::async(std::launch::async, read, std::cref(nodes[rank]), rank == 1 ? 20ms : 2ms));
  const stream out{
      nodes[0], "work", {.to = nodes[0].map("readers", mapping::all_to_all), .writing = how}};
  while (clock::now() - start < length)
    out.commit(out.reserve().take(), out.block_size());
  out.close().wait();
  reader_totals all;
  for (std::future<reader_totals>& each : readers) {
    const reader_totals its = each.get();
    all = {all.blocks_in_time + its.blocks_in_time, all.rate + its.rate};
  }
  return all.rate > 0 ? 100 * all.blocks_in_time / length.count() / all.rate : 0;
}

/// What a writer and a reader take together, when the reader takes one block for each thousand
/// that it is offered.
double memory_of_lagging_reader(int scale) {
  const std::vector<node> nodes = node::local_job({{"writer", 1}, {"reader", 1}});
  const std::vector<char> data(bench_block_size, 1);
  const group world = nodes[0].universe();
  wait_all(world.send(1, 0, data), nodes[1].universe().recv_new<std::vector<char>>(0, 0));
  const double before = memory_in_use();
  const stream out{nodes[0], "lag", {.to = nodes[0].map("reader", mapping::fixed)}};
  const stream in{nodes[1], "lag", {.from = nodes[1].map("writer", mapping::fixed)}};
  for (int offer = 1; offer <= 1'000'000 / scale; ++offer)
    if (!out.try_write(data) && offer % 1000 == 0)
      in.borrow().wait();
  const double after = memory_in_use();
  const request closed = out.close();
  while (in.borrow().take()) {
  }
  return after - before;
}

} // namespace

void measure_streams(const node& self, const reporter& say, int scale) {
  troupe_ends ends{self};
  block_workloads{ends, scale}.run(say);
  say({"records", 16, record_rate(self, scale), "M/s", "one append each"});
  if (self.world().rank() == 0) {
    const seconds length = std::max<seconds>(3.0s / scale, 50ms);
    say({"round_robin", bench_block_size, share_of_readers(balance::round_robin, length), "%",
         "of four readers' summed rate, one ten times slower"});
    say({"least_loaded", bench_block_size, share_of_readers(balance::least_loaded, length), "%",
         "likewise"});
    say({"lag_memory", bench_block_size, memory_of_lagging_reader(scale), "MiB",
         "of both ends, which have six buffers"});
  }
  ends.barrier();
}

} // namespace troupe::cli
