// A rank of the jobs in one_sided_test.cpp. Its argument names what it does.

#include <csignal>
#include <string_view>
#include <thread>

#include <fmt/format.h>
#include <troupe/troupe.hpp>

#include "tests/support/pattern.hpp"

namespace troupe::test {
namespace {

region_key key_of_first(const group& world, const region& mine) {
  std::vector<std::uint64_t> words(sizeof(region_key) / 8);
  region_key key = mine.key();
  if (world.rank() == 0)
    value(key).gather(0, std::as_writable_bytes(std::span{words}));
  world.allreduce(words, sum).wait();
  value(key).scatter(0, std::as_bytes(std::span{words}));
  return key;
}

/// Two threads of each rank count in rank 0's memory.
void count_on_lanes(const node& self) {
  auto total = self.allocate<std::uint64_t>(1);
  const auto work = [&](const char* name) {
    const group world = self.world().on(lane{self, name});
    const region exposed = world.expose(total);
    const region_key key = key_of_first(world, exposed);
    for (int i = 0; i < 100; ++i)
      world.fetch_add(key, 0, 1).wait();
    world.barrier().wait();
  };
  std::thread other{work, "one"};
  work("other");
  other.join();
  if (self.world().rank() == 0)
    fmt::print("{}\n", total[0]);
}

/// Rank 1 dies while it holds a region, and while rank 0's messages wait for it, on a lane.
void die_holding(const node& self) {
  const lane side{self, "side"};
  const group world = self.world().on(side);
  const completion_queue unread{side, {{"cq_type", "array_atomic"}, {"cq_default_length", "1"}}};
  world.on_active("unread", unread);
  bytes memory(64);
  region exposed = world.expose(memory);
  const region_key key = key_of_first(world, exposed);
  if (world.rank() == 1) {
    world.put(key, 0, pattern(8)).wait();
    self.world().barrier().wait();
    std::raise(SIGKILL);
  }
  std::vector<request> sends(10);
  for (request& each : sends)
    each = world.send_active(1, "unread", 0, pattern(1 << 20));
  std::error_code code;
  self.world().barrier().wait(code);
  sends.back().wait(code);
  exposed.release().wait();
  for (request& each : sends)
    each.wait(code);
  fmt::print("{}, and released\n", code.message());
}

} // namespace
} // namespace troupe::test

int main(int argc, char** argv) {
  const troupe::node self;
  if (argc == 2 && argv[1] == std::string_view{"die"})
    troupe::test::die_holding(self);
  else
    troupe::test::count_on_lanes(self);
}
