// The program that the multi-process tests of copies launch. Its argument names a scenario.

#include <csignal>

#include <fmt/format.h>
#include <troupe/troupe.hpp>

namespace troupe::test {
namespace {

/// Rank 0 orders a copy from rank 1 to rank 2. `victim` dies in the middle.
void lose(const group& world, int victim) {
  std::vector<int> values(2000);
  int seen = 0;
  const auto pass = [&] {
    if (++seen == 100 && world.rank() == victim)
      ::raise(SIGKILL);
  };
  const region exposed = world.expose(objects{
      values,
      serializer<int>{[pass](const int& /*value*/, std::vector<std::byte>& out) {
                        pass(), out.resize(100'000);
                      },
                      [pass](int& /*value*/, std::span<const std::byte> /*in*/) { pass(); }}});
  const auto keys = world.allgather(std::vector{exposed.key()}, std::vector<region_key>(3)).take();
  if (world.rank() != 0) {
    world.recv(0, 0, std::vector<char>(1)).wait();
    return;
  }
  try {
    world.copy(view<int>{keys[1]}, view<int>{keys[2]}).wait();
  } catch (const error& failure) {
    fmt::print("{}\n", failure.what());
    std::fflush(stdout);
  }
  world.send(3 - victim, 0, std::vector<char>(1)).wait();
}

/// Over 2 GiB in one run, and so in one dimension.
void copy_huge(const group& world) {
  std::vector<char> memory((std::size_t{2} << 30) + 100);
  if (world.rank() == 0)
    memory.back() = memory[1U << 31] = 'x';
  const region exposed = world.expose(memory);
  const region_key key = world.broadcast(0, std::vector{exposed.key()}).take()[0];
  if (world.rank() == 1) {
    const status moved = world.copy(view<char>{key}, memory).wait();
    fmt::print("{} {}{}\n", moved.bytes, memory[1U << 31], memory.back());
  }
  world.barrier().wait();
}

} // namespace
} // namespace troupe::test

int main(int argc, char** argv) {
  const troupe::node node;
  const std::string scenario = argc > 1 ? argv[1] : "";
  scenario == "huge" ? troupe::test::copy_huge(node.world())
                     : troupe::test::lose(node.world(), std::stoi(scenario));
}
