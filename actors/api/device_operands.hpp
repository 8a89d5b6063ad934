#pragma once

#include "actors/services/collective/operation.hpp"

namespace troupe::actors {

/// Gives a call, whose sizes are set, operands of which some lie on a GPU. A long one runs there.
/// Any other goes through pinned memory, by copies that nobody blocks on. The call reads `in` from
/// `offset` on, and writes `op.where`. Returns false if the operands must be packed as any others.
/// Throws `errc::gpu_failed`.
bool take_device_operands(collective_operation& op, const detail::placement& in,
                          std::uint64_t offset, gpu_stream stream);

} // namespace troupe::actors
