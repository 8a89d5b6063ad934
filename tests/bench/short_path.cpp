// Bursts of short messages, of which callgrind counts one side; see tests/bench/instructions.
//
//   short_path send|receive|blocking

#include <valgrind/callgrind.h>

#include <array>
#include <cstdio>
#include <string_view>
#include <thread>

#include <troupe/troupe.hpp>

namespace {

constexpr std::size_t burst = 64;
constexpr int warm_up_rounds = 1500; ///< Until the ring has its full size.
constexpr int counted_rounds = 100;

using numbers = std::array<double, burst>;

void count_if(bool counts, auto work) {
  if (counts)
    CALLGRIND_TOGGLE_COLLECT;
  work();
  if (counts)
    CALLGRIND_TOGGLE_COLLECT;
}

void send_burst(const troupe::group& world, numbers& values) {
  for (double& each : values)
    world.send(1 - world.rank(), 1, troupe::value(each)).wait();
}

void receive_singly(const troupe::group& world, numbers& values) {
  for (double& each : values)
    world.recv(1 - world.rank(), 1, troupe::value(each)).wait();
}

/// It returns once the burst has had time to come, so that no idle poll is counted.
void ask_for_burst(const troupe::group& world) {
  world.send(1, 0, std::span<char>{}).wait();
  std::this_thread::sleep_for(std::chrono::milliseconds{1});
}

void receive_together(const troupe::group& world, numbers& values, bool counts) {
  std::array<troupe::request, burst> requests;
  count_if(counts, [&] {
    for (std::size_t i = 0; i < burst; ++i)
      requests.at(i) = world.recv(1, 1, troupe::value(values.at(i)));
  });
  ask_for_burst(world);
  count_if(counts, [&] {
    troupe::wait_all(requests);
    for (troupe::request& each : requests)
      each = {};
  });
}

void run_round(const troupe::group& world, std::string_view side, bool counts) {
  numbers values{};
  if (world.rank() == 1 && side == "send") {
    receive_singly(world, values);
  } else if (world.rank() == 1) {
    world.recv(0, 0, std::span<char>{}).wait();
    send_burst(world, values);
  } else if (side == "send") {
    count_if(counts, [&] { send_burst(world, values); });
  } else if (side == "receive") {
    receive_together(world, values, counts);
  } else {
    ask_for_burst(world);
    count_if(counts, [&] { receive_singly(world, values); });
  }
}

} // namespace

int main(int argc, char** argv) {
  const troupe::node node;
  const troupe::group world = node.world();
  for (int round = 0; round < warm_up_rounds + counted_rounds; ++round) {
    world.barrier().wait();
    run_round(world, argc > 1 ? argv[1] : "", round >= warm_up_rounds);
  }
  if (world.rank() == 0)
    std::printf("%zu\n", counted_rounds * burst);
}
