// Troupe at scale:
//
//   troupe run -n 64 scale alltoall      the memory of all ranks together
//   troupe run -n 2 scale queues         time and memory for each waiting receive and message
//   troupe run -n 3 scale soak MINUTES   memory and descriptors under mixed work

#include <malloc.h>

#include <filesystem>
#include <random>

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
    const auto descriptors =
        std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
    const auto totals = world
                            .allreduce(std::vector{cli::memory_in_use(), heap() / (1 << 20),
                                                   static_cast<double>(descriptors)},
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
    } else if (what == "soak" && argc == 3) {
      soak(self, std::stoi(argv[2]));
    } else {
      throw std::runtime_error{"give alltoall, queues with two ranks, or soak MINUTES"};
    }
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "scale: %s\n", failure.what());
    return 1;
  }
}
