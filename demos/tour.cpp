// A tour of Troupe, on three ranks or more:
//
//   troupe run -n 4 --keep-going build/demos/tour
//
// It shows remote actors, a collective and a stream. Then the last rank kills itself, and the
// others go on.

#include <csignal>
#include <cstdio>
#include <vector>

#include <caf/all.hpp>
#include <troupe/actors.hpp>

namespace {

caf::behavior squarer() {
  return {[](int number) { return number * number; }};
}

void ask_actors(caf::actor_system& system, const troupe::node& node) {
  const caf::scoped_actor self{system};
  for (int rank = 1; rank < node.world().size(); ++rank)
    self->request(node.lookup(rank, "squarer"), std::chrono::seconds{30}, 10 + rank)
        .receive(
            [&](int square) {
              std::printf("actors:     the one on rank %d squares %d to %d\n", rank, 10 + rank,
                          square);
            },
            [](const caf::error& why) { throw std::runtime_error{troupe::describe(why)}; });
}

void add_up_ranks(const troupe::group& ranks) {
  const int total = ranks.allreduce(std::vector{ranks.rank()}, troupe::sum).take()[0];
  if (ranks.rank() == 0)
    std::printf("collective: the numbers of %d ranks add up to %d\n", ranks.size(), total);
}

void write_samples(const troupe::node& node) {
  const troupe::stream out{node, "samples", {.to = node.world().peer_of(0)}};
  for (int sample = 0; sample < 1'000'000; ++sample)
    out.append(sample);
  out.close().wait();
}

void read_samples(const troupe::node& node) {
  const std::vector<troupe::peer> all = node.world().peers();
  const troupe::stream in{node, "samples", {.from = std::vector(all.begin() + 1, all.end())}};
  std::size_t count = 0;
  while (const troupe::block next = in.borrow().take())
    count += next.records<int>().size();
  std::printf("stream:     rank 0 has read %zu samples from %zu writers\n", count, all.size() - 1);
}

troupe::group lose_last_rank(const troupe::group& world) {
  const int last = world.size() - 1;
  world.waitall(last).wait();
  if (world.rank() == last)
    std::raise(SIGKILL);
  try {
    world.recv_new(last, 0).wait();
  } catch (const troupe::error& failure) {
    if (world.rank() == 0)
      std::printf("crash:      %s\n", failure.what());
  }
  world.agree(0).wait(); // All have seen the death, before a shrink fails their receives.
  return world.shrink().take().ranks;
}

} // namespace

int main() {
  try {
    troupe::config settings;
    caf::actor_system system{settings};
    const troupe::node node{system};
    const troupe::group world = node.world();
    if (world.size() < 3)
      throw std::runtime_error{"it needs three ranks or more: troupe run -n 4 --keep-going tour"};

    node.publish(system.spawn(squarer), "squarer");
    if (world.rank() == 0)
      ask_actors(system, node);
    add_up_ranks(world);
    node.unpublish("squarer");
    world.rank() == 0 ? read_samples(node) : write_samples(node);
    add_up_ranks(lose_last_rank(world));
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "tour: %s\n", failure.what());
    return 1;
  }
}
