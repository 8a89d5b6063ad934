#pragma once

#include "actors/runtime/operation.hpp"

namespace troupe::actors {

/// From this size on, one block of device memory is fetched by a planned copy.
inline constexpr std::uint64_t least_planned_bytes = 64 << 10;

/// Brings device data that `op` sends to the host, unless it is one block that is too long for a
/// packet, so that a failure is known before
/// anything leaves. Returns that.
std::optional<fault> stage_from_gpu(operation& op);

/// Makes `op` fail if a copy of its device memory has. Returns whether one has.
bool note_device_failure(operation& op);

} // namespace troupe::actors
