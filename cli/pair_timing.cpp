#include "cli/pair_timing.hpp"

#include <algorithm>

namespace troupe::cli {
namespace {

using namespace std::chrono_literals;
using seconds = std::chrono::duration<double>;

/// The one-way time of `data`, as rank 0 sees it: the median of as many rounds as fit `budget`.
template <class Data>
seconds time_one_way(const group& pair, const Data& data, seconds budget) {
  constexpr std::uint64_t again = 0;
  constexpr std::uint64_t enough = 1;
  if (pair.rank() == 1) {
    while (pair.recv(0, any_tag, data).wait().tag == again)
      pair.send(0, again, data).wait();
    return {};
  }
  std::vector<seconds> rounds;
  for (seconds spent{}; rounds.size() < 5 || spent < budget;) {
    const auto start = std::chrono::steady_clock::now();
    pair.send(1, again, data).wait();
    pair.recv(1, again, data).wait();
    rounds.emplace_back(std::chrono::steady_clock::now() - start);
    // The first round connects.
    spent += rounds.size() > 1 ? rounds.back() : 0s;
  }
  pair.send(1, enough, layout{}).wait();
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2] / 2;
}

} // namespace

job_exchange exchange_with(const group& world, int partner) {
  const int own = world.rank() < partner ? 0 : 1;
  return {own, 2, [=](std::span<const std::byte> mine, std::span<std::byte> all) {
            const auto part = [&](int rank) {
              return rank == 0 ? all.first(mine.size()) : all.last(mine.size());
            };
            std::ranges::copy(mine, part(own).begin());
            request received = world.recv(partner, 0, part(1 - own));
            wait_all(world.send(partner, 0, mine), received);
          }};
}

protocols::measurement measure(const group& pair, const layout& memory, seconds budget) {
  // A span takes the short path, as in most programs.
  const seconds latency = memory.contiguous()
                              ? time_one_way(pair, memory.block_at(0).first(8), budget / 3)
                              : time_one_way(pair, memory.part(0, 8), budget / 3);
  const seconds transfer = time_one_way(pair, memory, 2 * budget / 3);
  protocols::measurement found{};
  if (pair.rank() == 0) {
    // The RTS and its answer come before the payload.
    const seconds moving = std::max(transfer - 3 * latency, transfer / 2);
    found = {std::chrono::ceil<std::chrono::nanoseconds>(latency),
             static_cast<std::uint64_t>(timed_bytes / moving.count())};
  }
  (pair.rank() == 0 ? pair.send(1, 0, value(found)) : pair.recv(0, 0, value(found))).wait();
  return found;
}

} // namespace troupe::cli
