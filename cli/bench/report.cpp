#include "cli/bench/report.hpp"

#include <fmt/format.h>

#include "cli/figures.hpp"
#include "cli/json.hpp"

namespace troupe::cli {

int report(const group& world, const bench_options& options,
           const std::function<void(const reporter&)>& measure) {
  const bool prints = world.rank() == 0;
  if (world.size() != 2 && !options.collectives && !options.cluster) {
    if (prints)
      fmt::print(stderr, "troupe: bench needs 2 ranks, not {}, unless it has --collectives\n",
                 world.size());
    return 1;
  }
  const int width = options.actors || options.cluster ? 23 : 16;
  if (prints && !options.plain && !options.json)
    fmt::print("{:<{}} {:>10} {:>10} unit\n", "workload", width, "bytes", "value");
  json rows = json::array();
  measure(reporter_for(world.rank(), [&](const figure& measured) {
    if (options.json)
      return rows.push_back({{"workload", measured.name},
                             {"bytes", measured.bytes},
                             {"value", measured.value},
                             {"unit", measured.unit}});
    if (options.plain)
      return print_plain(measured);
    print_trimmed(fmt::format("{:<{}} {:>10} {:>10.4g} {:<5} {}", measured.name, width,
                              measured.bytes, measured.value, measured.unit, measured.meaning));
  }));
  if (prints && options.json)
    print_json(rows);
  return 0;
}

} // namespace troupe::cli
