// Measures each rail between two ranks, through a pair of nodes that has only that rail.

#include <algorithm>
#include <cstring>

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <troupe/troupe.hpp>

#include "actors/api/inspection.hpp"
#include "cli/bench/exercise.hpp"
#include "cli/commands.hpp"
#include "cli/environment_settings.hpp"
#include "cli/figures.hpp"
#include "drivers/profile_file.hpp"

namespace troupe::cli {
namespace {

using namespace std::chrono_literals;
using seconds = std::chrono::duration<double>;

/// The one-way time of `bytes`, as rank 0 sees it: the median of as many rounds as fit `budget`.
seconds time_one_way(const group& pair, std::size_t bytes, seconds budget) {
  constexpr std::uint64_t again = 0;
  constexpr std::uint64_t enough = 1;
  std::vector<std::byte> data(bytes);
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
  pair.send(1, enough, std::span{data}.first(0)).wait();
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2] / 2;
}

protocols::measurement measure(const group& pair) {
  constexpr std::size_t large = 4 << 20;
  const seconds latency = time_one_way(pair, 8, 200ms);
  const seconds transfer = time_one_way(pair, large, 400ms);
  protocols::measurement found{};
  if (pair.rank() == 0) {
    // The RTS and its answer come before the payload.
    const seconds moving = std::max(transfer - 3 * latency, transfer / 2);
    found = {std::chrono::ceil<std::chrono::nanoseconds>(latency),
             static_cast<std::uint64_t>(large / moving.count())};
  }
  (pair.rank() == 0 ? pair.send(1, 0, value(found)) : pair.recv(0, 0, value(found))).wait();
  return found;
}

/// Between buffers that no cache holds. A profile's latency is never 0.
protocols::measurement measure_memcpy() {
  std::vector<char> from(64 << 20, 1);
  std::vector<char> to(from.size());
  const double microseconds =
      median_batch([&] { std::memcpy(to.data(), from.data(), from.size()), from.swap(to); });
  return {1ns, static_cast<std::uint64_t>(static_cast<double>(from.size()) * 1e6 / microseconds)};
}

job_exchange exchange_over(const group& world) {
  return {world.rank(), 2, [world](std::span<const std::byte> mine, std::span<std::byte> all) {
            const int other = 1 - world.rank();
            const auto part = [&](int rank) {
              return rank == 0 ? all.first(mine.size()) : all.last(mine.size());
            };
            std::ranges::copy(mine, part(world.rank()).begin());
            request received = world.recv(other, 0, part(other));
            wait_all(world.send(other, 0, mine), received);
          }};
}

} // namespace

int calibrate() {
  const protocols::settings settings = rank_settings();
  const std::filesystem::path file = drivers::profile_path(settings);
  if (file.empty())
    throw std::runtime_error{"there is nowhere to save a profile; name a file with TROUPE_PROFILE"};
  drivers::read_profile(file);
  const node self{{.settings = {{"profile", "none"}}}};
  const group world = self.world();
  if (world.size() != 2) {
    if (world.rank() == 0)
      fmt::print(stderr, "troupe: calibrate needs 2 ranks, not {}\n", world.size());
    return 1;
  }
  protocols::profile measured;
  for (const std::string& rail : actors::inspect(self, 1 - world.rank()).alternatives) {
    const node only{
        {.settings = {{"profile", "none"}, {"drivers", rail}}, .job = exchange_over(world)}};
    const auto& found = measured[absl::AsciiStrToLower(rail)] = measure(only.world());
    if (world.rank() == 0)
      fmt::print("{:<24} {:>10} {:>12}\n", rail, describe_latency(found.latency),
                 describe_bandwidth(found.bandwidth));
  }
  const auto& local = measured[std::string{protocols::memcpy_rail}] = measure_memcpy();
  if (world.rank() == 0)
    fmt::print("{:<24} {:>10} {:>12}\n", protocols::memcpy_rail, "",
               describe_bandwidth(local.bandwidth));
  // One after the other, since the two may share the file.
  for (const int writer : {0, 1}) {
    if (world.rank() == writer) {
      drivers::extend_profile(file, measured);
      fmt::print("rank {} saved {}\n", writer, file.string());
    }
    world.barrier().wait();
  }
  return 0;
}

} // namespace troupe::cli
