// Troupe at scale:
//
//   troupe run -n 64 scale alltoall      the memory of all ranks together
//   troupe run -n 2 scale queues         time and memory for each waiting receive and message
//   troupe run -n 2 scale crowds         the time for one of many things, among few and many
//   troupe run -n 129 scale peers        an idle poll and a short message, by the linked peers
//   troupe run -n 3 scale soak MINUTES   memory and descriptors under mixed work

#include <malloc.h>
#include <sched.h>

#include <filesystem>
#include <mutex>
#include <random>
#include <thread>

#include <fmt/format.h>
#include <troupe/troupe.hpp>

#include "cli/bench/memory.hpp"

namespace {

using namespace troupe;
using clock = std::chrono::steady_clock;
using bytes = std::vector<char>;

/// Once by the collective, and once by messages, which link every pair.
void alltoall(const group& world) {
  constexpr std::size_t each = 64 << 10;
  bytes out(each * static_cast<std::size_t>(world.size()), 1);
  bytes in(out.size());
  const auto start = clock::now();
  world.alltoall(out, in).wait();
  std::vector<request> pending;
  for (int rank = 0; rank < world.size(); ++rank) {
    const std::size_t offset = each * static_cast<std::size_t>(rank);
    pending.push_back(world.recv(rank, 0, std::span{in}.subspan(offset, each)));
    pending.push_back(world.send(rank, 0, std::span{out}.subspan(offset, each)));
  }
  wait_all(pending);
  world.barrier().wait();
  const std::chrono::duration<double> took = clock::now() - start;
  const double total = world.allreduce(std::vector{cli::memory_in_use()}, sum).take()[0];
  if (world.rank() == 0)
    fmt::print("{} ranks, 64 KiB for each pair: {:.2f} s, {:.0f} MiB\n", world.size(), took.count(),
               total);
}

/// The bytes that are allocated, without what the allocator keeps for later.
double heap() {
  return static_cast<double>(::mallinfo2().uordblks + ::mallinfo2().hblkhd);
}

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
}

/// The receives have the tags in the opposite order.
void queue_up(const group& world, std::uint64_t count, bool receives_first) {
  std::vector<request> pending(count);
  char byte = 0;
  const auto post = [&] {
    for (std::uint64_t tag = 0; tag < count; ++tag)
      pending[tag] = world.rank() == 0 ? world.recv(1, count - 1 - tag, value(byte))
                                       : world.send(0, tag, value(byte));
  };
  const double before = heap();
  world.barrier().wait();
  const auto start = clock::now();
  const bool is_first = (world.rank() == 0) == receives_first;
  if (is_first)
    post();
  // A message, unlike a barrier, comes behind all that were sent before it.
  wait_all(world.send(1 - world.rank(), count, bytes{}),
           world.recv(1 - world.rank(), count, bytes{}));
  const double held = heap() - before;
  if (!is_first)
    post();
  wait_all(pending);
  const std::chrono::duration<double, std::micro> took = clock::now() - start;
  if (const auto many = static_cast<double>(count); world.rank() == 0)
    fmt::print("{:>7} {}: {:.2f} us and {:.0f} bytes each\n", count,
               receives_first ? "pending receives" : "unexpected messages", took.count() / many,
               held / many);
}

/// Microseconds for each of `count` things that `work` does.
template <class Work>
double time_each(std::size_t count, Work work) {
  const auto start = clock::now();
  work();
  return std::chrono::duration<double, std::micro>{clock::now() - start}.count() /
         static_cast<double>(count);
}

void cancel_from_last(std::vector<request>& pending) {
  std::error_code ignored;
  for (; !pending.empty(); pending.pop_back()) {
    pending.back().cancel();
    pending.back().wait(ignored);
  }
}

/// Rank 0 works, while rank 1 holds up the active messages by a handler that does not return.
void crowds(const node& self) {
  const group world = self.world();
  if (world.rank() != 0) {
    world.on_active("slow", [](const active_message& /*message*/) {
      static std::once_flag first;
      std::call_once(first, [] { std::this_thread::sleep_for(std::chrono::seconds{2}); });
    });
    wait_all(world.barrier(), world.barrier());
    return;
  }
  world.barrier().wait();
  const auto report = [](std::string_view what, std::size_t many, auto measure) {
    measure(500);
    const double few = measure(500);
    fmt::print("{}: {:.2f} us among 500, {:.2f} among {}\n", what, few, measure(many), many);
  };
  const bytes block(4096, 1);
  std::vector<request> pending;
  for (int i = 0; i < 10'000; ++i)
    world.send_active(1, "slow", 0, bytes{block}).detach();
  report("cancel an active message", 20'000, [&](std::size_t count) {
    while (pending.size() < count)
      pending.push_back(world.send_active(1, "slow", 0, block));
    return time_each(count, [&] { cancel_from_last(pending); });
  });
  report("make a subgroup", 30'000, [&](std::size_t count) {
    std::vector<group> kept;
    return time_each(count, [&] {
      while (kept.size() < count)
        kept.push_back(world.subgroup({0}, std::to_string(kept.size())));
    });
  });
  const stream silent{self, "silent", {.open = true}};
  report("let a stream read time out", 50'000, [&](std::size_t count) {
    const auto limit = clock::now() + std::chrono::milliseconds{500};
    while (pending.size() < count)
      pending.push_back(silent.borrow({limit - std::chrono::nanoseconds{pending.size()}}));
    const std::clock_t before = std::clock();
    for (std::error_code ignored; !pending.empty(); pending.pop_back())
      pending.back().wait(ignored);
    return 1e6 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC /
           static_cast<double>(count);
  });
  report("allocate among holes", 15'000, [&](std::size_t count) {
    std::vector<decltype(self.allocate<char>(1))> kept(2 * count);
    std::ranges::generate(kept, [&] { return self.allocate<char>(1); });
    for (std::size_t i = 0; i < kept.size(); i += 2)
      kept[i] = {};
    return time_each(1000, [&] {
      for (int i = 0; i < 1000; ++i)
        std::ignore = self.allocate<char>(8192);
    });
  });
  report("make a copy", 100'000, [&](std::size_t count) {
    bytes to(count);
    return time_each(count, [&] {
      while (pending.size() < count)
        pending.push_back(
            world.copy(std::span{block}.first(1), std::span{to}.subspan(pending.size(), 1)));
      wait_all(pending);
      pending.clear();
    });
  });
  world.barrier().wait();
}

/// With more ranks than processors a plain wait would yield, which takes longer than a message.
void ping_pong(const group& world, const lane& home, std::size_t messages) {
  const int other = 1 - world.rank();
  char byte = 0;
  for (std::size_t i = 0; i < messages; ++i) {
    const bool sends = static_cast<int>(i % 2) == world.rank();
    request turn = sends ? world.send(other, 0, value(byte)) : world.recv(other, 0, value(byte));
    for (int polls = 0; !sends && polls < 1000 && !home.progress();)
      ++polls;
    turn.wait();
  }
}

/// Ranks 0 and 1 measure, before and after each has heard from all others, which then sleep.
void peers(const node& self) {
  constexpr std::size_t rounds = 20'000;
  const group world = self.world();
  const lane home = self.main_lane();
  char byte = 0;
  const auto measure = [&](int linked) {
    double message = 1e9;
    double poll = 1e9;
    for (int repeat = 0; repeat < 9; ++repeat) {
      message =
          std::min(message, time_each(2 * rounds, [&] { ping_pong(world, home, 2 * rounds); }));
      poll = std::min(poll, time_each(rounds, [&] {
                        for (std::size_t i = 0; i < rounds; ++i)
                          home.progress();
                      }));
    }
    if (world.rank() == 0)
      fmt::print("{} linked peers: a message {:.3f} us, an idle poll {:.4f} us, {} descriptors\n",
                 linked, message, poll, open_descriptors());
  };
  if (world.rank() > 1) {
    // A receive that names its source would make the link.
    for (int i = 0; i < 2; ++i)
      world.send(world.recv(any_source, 1, value(byte)).wait().source, 1, value(byte)).wait();
    world.recv(0, 2, value(byte)).wait();
    return;
  }
  const cpu_set_t own_processor{{1UL << world.rank()}};
  ::sched_setaffinity(0, sizeof own_processor, &own_processor);
  std::this_thread::sleep_for(std::chrono::seconds{2});
  measure(1);
  for (int rank = 2; rank < world.size(); ++rank)
    wait_all(world.send(rank, 1, bytes(1)), world.recv(rank, 1, value(byte)));
  std::this_thread::sleep_for(std::chrono::seconds{2});
  measure(world.size() - 1);
  for (int rank = 2; rank < world.size() && world.rank() == 0; ++rank)
    world.send(rank, 2, value(byte)).wait();
}

void mixed_round(const node& self, const std::vector<region_key>& keys, std::size_t size) {
  const group world = self.world();
  const int next = (world.rank() + 1) % world.size();
  const int last = (world.rank() + world.size() - 1) % world.size();
  const region_key& theirs = keys[static_cast<std::size_t>(next)];
  const bytes out(size, 1);
  bytes in(size);
  wait_all(world.recv(last, 0, in), world.send(next, 0, out),
           world.send_active(next, "soak", 0, out));
  wait_all(world.put(theirs, 0, out), world.get(theirs, 0, in));
  world.flush(next).wait();
  world.copy(view<char>{theirs}.strided({{size, 1}}), in).wait();
  wait_all(world.recv(last, 1, in), world.multicast({next}, 1, out, {.tree = "chain"}));
  const stream both{
      self, "soak", {.from = world.peer_of(last), .to = world.peer_of(next), .block_size = size}};
  request written = both.write(out);
  wait_all(written, both.read(in), both.close());
  world.split(0).take().allreduce(std::vector<float>(size / 4), sum).wait();
}

void soak(const node& self, int minutes) {
  const group world = self.world();
  bytes memory(1 << 20);
  const region exposed = world.expose(memory);
  std::vector<region_key> keys(static_cast<std::size_t>(world.size()));
  world.on_active("soak", [](const active_message& /*message*/) {});
  world.allgather(std::vector{exposed.key()}, keys).wait();
  std::mt19937 random{1};
  const auto start = clock::now();
  for (int minute = 1, rounds = 0; minute <= minutes; ++rounds) {
    mixed_round(self, keys, 1 + random() % (std::size_t{1} << random() % 21));
    const bool is_due = clock::now() - start > std::chrono::minutes{minute};
    if (world.allreduce(std::vector{is_due ? 1 : 0}, max).take()[0] == 0)
      continue;
    const auto totals = world
                            .allreduce(std::vector{cli::memory_in_use(), heap() / (1 << 20),
                                                   static_cast<double>(open_descriptors())},
                                       sum)
                            .take();
    if (world.rank() == 0)
      fmt::print("minute {}: {} rounds, {:.1f} MiB, {:.1f} allocated, {} descriptors\n", minute,
                 rounds, totals[0], totals[1], totals[2]);
    ++minute;
  }
}

} // namespace

int main(int argc, char** argv) {
  try {
    const node self;
    const std::string what = argc > 1 ? argv[1] : "";
    if (what == "alltoall") {
      alltoall(self.world());
    } else if (what == "queues" && self.world().size() == 2) {
      for (const bool receives_first : {true, false})
        for (const std::uint64_t count : {100'000U, 300'000U, 1'000'000U})
          queue_up(self.world(), count, receives_first);
    } else if (what == "crowds" && self.world().size() == 2) {
      crowds(self);
    } else if (what == "peers" && self.world().size() > 1) {
      peers(self);
    } else if (what == "soak" && argc == 3) {
      soak(self, std::stoi(argv[2]));
    } else {
      throw std::runtime_error{
          "give alltoall, peers, queues or crowds with two ranks, or soak MINUTES"};
    }
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "scale: %s\n", failure.what());
    return 1;
  }
}
