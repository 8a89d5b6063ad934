#pragma once

#include "actors/runtime/operation.hpp"

namespace troupe::actors {

/// From this size on, one block of device memory is fetched by a planned copy.
inline constexpr std::uint64_t least_planned_bytes = 64 << 10;

/// Copies the device data that `op` sends to the host, so that a failure is known before anything
/// leaves, and returns any fault. A single block that is too long for a packet stays in place.
std::optional<fault> stage_from_gpu(operation& op);

/// Notes a fault in `op` if a copy of its device memory has failed, and returns whether one has.
bool note_device_failure(operation& op);

} // namespace troupe::actors
