// The program that the multi-process tests of collectives launch. Its argument names a scenario.

#include <unistd.h>

#include <bit>
#include <csignal>
#include <map>
#include <random>
#include <thread>

#include <troupe/troupe.hpp>

#include "tests/support/trial.hpp"

namespace troupe::test {
namespace {

void run_trials(const group& ranks) {
  int turn = 0;
  for (const std::size_t count : {3U, 30'001U}) {
    for (const collective_kind kind : all_kinds()) {
      for (int root = 0; root < ranks.size(); root += 2) {
        const trial call{kind, ranks.size(), root, count, turn % 2 == 0, turn % 4 >= 2};
        const words expected = call.results()[static_cast<std::size_t>(ranks.rank())];
        trial::hand mine = call.deal(ranks.rank(), expected.size());
        call.run(ranks, mine).wait();
        if (mine.result() != expected)
          throw std::runtime_error{call.name() + " is wrong"};
        ++turn;
      }
    }
  }
}

void trials(const group& world) {
  run_trials(world);
  const group host = world.split_by_host().take();
  run_trials(host);

  std::vector<int> others(static_cast<std::size_t>(world.size() - 1));
  std::iota(others.begin(), others.end(), 1);
  const words data = trial{trial::broadcast, 1, 0, 300'000}.input(0);
  if (world.rank() == 0)
    world.multicast(others, 0, data).wait();
  else if (world.recv_new<words>(0, 0).take() != data)
    throw std::runtime_error{"a multicast is wrong"};

  fmt::print("{} with {}, {} with {}\n", world.size(), world.driver_name().take(), host.size(),
             host.driver_name().take());
}

/// Prints a hash of the bits of sums whose rounding depends on their order.
void delayed_sums(const group& world) {
  std::minstd_rand delays{static_cast<unsigned>(::getpid())};
  std::uint64_t hash = 0;
  for (int round = 0; round < 60; ++round) {
    std::vector<double> values(round % 10 == 0 ? 30'000 : 3);
    for (int at = world.rank(); double& each : values)
      each = std::array{1e16, 1.0, -1e16}.at(static_cast<std::size_t>(at++ % 3));
    std::this_thread::sleep_for(std::chrono::microseconds{delays() % 500});
    world.allreduce(values, sum).wait();
    for (const double each : values)
      hash = std::rotl(hash * 31, 7) + std::bit_cast<std::uint64_t>(each);
  }
  fmt::print("{:x}\n", hash);
}

/// Rank 2 is killed in the middle of an allreduce.
void death(const group& world) {
  std::signal(SIGTERM, SIG_IGN); // More time to report, on a loaded machine.
  std::vector<int> values(200'000);
  std::error_code may_meet_the_death;
  world.barrier().wait(may_meet_the_death);
  for (std::error_code code; !code;) {
    request summed = world.allreduce(values, [&, calls = std::make_shared<int>()](int, int) {
      return world.rank() == 2 && ++*calls == 1000 ? ::raise(SIGKILL) : 0;
    });
    summed.wait(code);
    if (code)
      fmt::print("{} {}\n", summed.failure()->rank().value_or(-1), code.message());
  }
}

/// Rank `Victim` dies while a multicast waits for room at rank 1, on its way down a chain.
template <int Victim>
void multicast_death(const group& world) {
  std::signal(SIGTERM, SIG_IGN);
  world.barrier().wait();
  if (world.rank() == 0) {
    world.multicast({1, 2}, 1, words(1 << 20), {.tree = "chain"}).detach();
    world.multicast({1, 2, 3}, 2, words(1 << 20), {.tree = "chain"}).detach();
  } else {
    world.probe(0, 2).wait();
  }
  if (world.rank() == 2)
    world.recv_new(0, 1).wait();
  request received = world.rank() >= 2 ? request{world.recv_new(0, 2)} : request{};
  std::error_code code;
  world.waitall(Victim).wait(code);
  if (world.rank() == Victim)
    ::raise(SIGKILL);
  // Rank 1 stays until the others have given up, since closing would make room.
  if (world.rank() < 2)
    world.recv_new(3, 0).wait(code);
  received.wait(code);
  if (code)
    fmt::print("{} {}\n", received.failure()->rank().value_or(-1), code.message());
}

void two_roots(const group& world) {
  world.broadcast(world.rank(), std::vector{1}, {.tag = 5}).wait();
  world.barrier({.tag = 6}).wait();
  world.broadcast(world.rank(), std::vector{1}).wait();
}

} // namespace
} // namespace troupe::test

int main(int argc, char** argv) {
  using namespace troupe::test;
  const std::map<std::string_view, void (*)(const troupe::group&)> scenarios{
      {"trials", trials},
      {"delayed_sums", delayed_sums},
      {"death", death},
      {"root_death", multicast_death<0>},
      {"relay_death", multicast_death<1>},
      {"two_roots", two_roots}};
  try {
    const troupe::node self;
    scenarios.at(argc > 1 ? argv[1] : "")(self.world());
    return 0;
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
  }
}
