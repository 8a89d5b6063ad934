// Measures the link of a pair of ranks.
#pragma once

#include <chrono>

#include <troupe/troupe.hpp>

#include "protocols/profile.hpp"

namespace troupe::cli {

/// Lets the rank `partner` of `world` and this one make a job of their own. The lower is its rank
/// 0.
job_exchange exchange_with(const group& world, int partner);

/// The size by which a bandwidth is measured.
inline constexpr std::size_t timed_bytes = 4 << 20;

/// Both ranks call this, and get the same figures. `memory` has `timed_bytes`. It takes about
/// `budget`, and at least five round trips of each size.
protocols::measurement measure(const group& pair, const layout& memory,
                               std::chrono::duration<double> budget);

} // namespace troupe::cli
