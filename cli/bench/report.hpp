// What both forms of `troupe bench` print.
#pragma once

#include <fmt/format.h>
#include <troupe/group.hpp>

#include "cli/bench/exercise.hpp"
#include "cli/commands.hpp"

namespace troupe::cli {

inline int name_width(const bench_options& options) {
  return options.actors ? 23 : 12;
}

/// Prints the heading; or why the job is unfit, and returns false.
inline bool start_report(const group& world, const bench_options& options) {
  const bool fits = world.size() == 2 || options.collectives;
  if (world.rank() == 0 && !fits)
    fmt::print(stderr, "troupe: bench needs 2 ranks, not {}, unless it has --collectives\n",
               world.size());
  else if (world.rank() == 0 && !options.plain)
    fmt::print("{:<{}} {:>10} {:>10} unit\n", "workload", name_width(options), "bytes", "value");
  return fits;
}

inline void report(const bench_options& options, const figure& measured) {
  if (options.plain)
    return print_plain(measured);
  const std::string line =
      fmt::format("{:<{}} {:>10} {:>10.4g} {:<5} {}", measured.name, name_width(options),
                  measured.bytes, measured.value, measured.unit, measured.meaning);
  fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
}

} // namespace troupe::cli
