// One rank of the jobs that tests/jobs/stream_test.cpp launches. The first argument names its part.

#include <unistd.h>

#include <csignal>
#include <map>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <troupe/troupe.hpp>

namespace {

using namespace troupe;
using arguments = std::vector<std::string>;

constexpr std::size_t block_size = 100'000;

void say(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

void describe(const node& self, const arguments& given) {
  const group world = self.world();
  const int in_world = world.allreduce(std::vector{1}, sum).take()[0];
  const int in_universe = self.universe().allreduce(std::vector{1}, sum).take()[0];
  std::vector<std::string> all;
  for (const partition& each : self.partitions())
    all.push_back(fmt::format("{}={}", each.name, each.peers.size()));
  say(fmt::format("{} {}/{} {}/{} {} [{}]", self.own_partition().name, world.rank(), in_world,
                  self.universe().rank(), in_universe, fmt::join(all, ","), fmt::join(given, " ")));
}

/// Writes the numbers from 1, each filling a block. Then it ends as its last argument says.
void write_to(const node& self, const peer_map& readers, const arguments& given) {
  const stream out{self, "numbers", {.to = readers, .block_size = block_size}};
  for (int number = 1; number <= std::stoi(given.at(1)); ++number)
    out.write(std::vector<int>(block_size / sizeof(int), number)).wait();
  if (given.at(2) == "forget")
    return out.close().detach();
  if (given.at(2) == "throw") {
    out.flush().wait();
    throw std::runtime_error{"thrown"};
  }
  if (given.at(2) == "die" || given.at(2) == "freeze") {
    out.flush().wait();
    if (given.at(2) == "freeze")
      std::raise(SIGSTOP);
    ::_exit(0);
  }
  out.close().wait();
}

/// Adds up the blocks. With a second argument N, rank 0 reads N blocks and dies holding the next.
void read(const node& self, const arguments& given) {
  const stream in{self,
                  "numbers",
                  {.from = self.map(given.at(0), mapping::all_to_all), .block_size = block_size}};
  int total = 0;
  for (int count = 0, failures = 0; failures < 2; ++count) {
    try {
      const block next = in.borrow().take();
      if (!next)
        break;
      if (given.size() > 1 && self.world().rank() == 0 && count == std::stoi(given[1]))
        ::_exit(0);
      total += next.records<int>().back();
    } catch (const error& failure) {
      say(failure.what());
      ++failures;
    }
  }
  say(fmt::format("total {}", total));
}

/// A service that adds up what each writer sends, until so many have ended.
void collect(const node& self, const arguments& given) {
  const stream in{self, "numbers", {.open = true, .block_size = block_size}};
  say(self.address());
  std::map<peer, int> totals;
  for (int ended = 0; ended < std::stoi(given.at(0));) {
    const block next = in.borrow().take();
    if (next.kind == block_kind::data) {
      totals[next.writer] += next.records<int>().back();
    } else {
      say(fmt::format("{} {}", next.kind == block_kind::writer_closed ? "closed" : "lost",
                      totals[next.writer]));
      ++ended;
    }
  }
}

void play(const node& self, const std::string& part, const arguments& given) {
  if (part == "describe")
    describe(self, given);
  else if (part == "write")
    write_to(self, self.map(given.at(0), mapping::all_to_all), given);
  else if (part == "read")
    read(self, given);
  else if (part == "collect")
    collect(self, given);
  else if (part == "client")
    write_to(self, peer_map{self.connect(given.at(0))}, given);
  else
    write_to(self, peer_map{self.find_stream("numbers")}, given);
}

} // namespace

int main(int argc, char** argv) {
  try {
    play(node{}, argv[1], {argv + 2, argv + argc});
  } catch (const std::exception& failure) {
    say(failure.what());
  }
}
