#pragma once

#include "actors/operation.hpp"

namespace troupe::actors {

/// From this size on, one block of device memory is fetched by a planned copy.
inline constexpr std::uint64_t least_planned_bytes = 64 << 10;

/// Brings any other device data that `op` sends to the host, so that a failure is known before
/// anything leaves. Returns that.
std::optional<fault> stage_from_gpu(operation& op);

} // namespace troupe::actors
