// What all forms of `troupe bench` print.
#pragma once

#include <functional>

#include <troupe/group.hpp>

#include "cli/bench/exercise.hpp"
#include "cli/commands.hpp"

namespace troupe::cli {

/// Runs `measure`, and has rank 0 print its figures; or why the job is unfit. Returns the status.
int report(const group& world, const bench_options& options,
           const std::function<void(const reporter&)>& measure);

} // namespace troupe::cli
