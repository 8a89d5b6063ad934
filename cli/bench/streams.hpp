#pragma once

#include <troupe/node.hpp>

#include "cli/bench/exercise.hpp"

namespace troupe::cli {

/// The rows of `troupe bench --streams`, on both ranks.
void measure_streams(const node& self, const reporter& say, int scale);

} // namespace troupe::cli
