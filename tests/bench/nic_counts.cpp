// One kind of traffic between two ranks, so that a tracer can count what each operation costs.
//
//   troupe run -n 2 nic_counts lone|burst|puts|long COUNT

#include <cstdio>
#include <string>
#include <vector>

#include <troupe/troupe.hpp>

namespace {

constexpr int burst = 64;

/// Not inlined, so that callgrind can count it alone.
[[gnu::noinline]] troupe::request post(const troupe::group& world, const troupe::region_key* target,
                                       std::span<std::byte> data) {
  return target != nullptr ? troupe::request{world.put(*target, 0, data)}
                           : troupe::request{world.send(1, 0, data)};
}

void run(const std::string& kind, int count) {
  const troupe::node node;
  const troupe::group world = node.world();
  std::vector<std::byte> data(kind == "long" ? 1 << 20 : 8);
  const troupe::region exposed = world.expose(data);
  troupe::region_key key = exposed.key();
  world.broadcast(1, troupe::value(key)).wait();

  const int at_once = kind == "burst" || kind == "puts" ? burst : 1;
  for (int done = 0; done < count; done += at_once) {
    std::vector<troupe::request> pending;
    for (int each = 0; each < at_once; ++each)
      if (world.rank() == 0)
        pending.push_back(post(world, kind == "puts" ? &key : nullptr, data));
      else if (kind != "puts")
        world.recv(0, 0, data).wait();
    troupe::wait_all(pending);
    if (kind != "puts")
      (world.rank() == 0 ? world.recv(1, 1, std::span{data}.first(0))
                         : world.send(0, 1, std::span{data}.first(0)))
          .wait();
  }
  world.flush().wait();
  world.barrier().wait();
}

} // namespace

int main(int argc, char** argv) try {
  if (argc != 3)
    throw std::invalid_argument{"usage: nic_counts lone|burst|puts|long COUNT"};
  run(argv[1], std::stoi(argv[2]));
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
