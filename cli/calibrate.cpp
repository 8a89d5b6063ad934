// Measures each rail between two ranks, through a pair of nodes that has only that rail.

#include <cstring>

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <troupe/troupe.hpp>

#include "actors/api/inspection.hpp"
#include "cli/bench/exercise.hpp"
#include "cli/commands.hpp"
#include "cli/environment_settings.hpp"
#include "cli/figures.hpp"
#include "cli/pair_timing.hpp"
#include "drivers/profile_file.hpp"

namespace troupe::cli {
namespace {

using namespace std::chrono_literals;

/// Between buffers that no cache holds. A profile's latency is never 0.
protocols::measurement measure_memcpy() {
  std::vector<char> from(64 << 20, 1);
  std::vector<char> to(from.size());
  const double microseconds =
      median_batch([&] { std::memcpy(to.data(), from.data(), from.size()), from.swap(to); });
  return {1ns, static_cast<std::uint64_t>(static_cast<double>(from.size()) * 1e6 / microseconds)};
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
  std::vector<std::byte> memory(timed_bytes);
  for (const std::string& rail : actors::inspect(self, 1 - world.rank()).alternatives) {
    const node only{{.settings = {{"profile", "none"}, {"drivers", rail}},
                     .job = exchange_with(world, 1 - world.rank())}};
    const auto& found = measured[absl::AsciiStrToLower(rail)] =
        measure(only.world(), memory, 600ms);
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
