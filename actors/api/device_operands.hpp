#pragma once

#include "actors/services/collective/operation.hpp"

namespace troupe::actors {

/// Which of a call's two buffers are ready. A buffer that is not must be packed on the host.
struct ready_operands {
  bool input = false;
  bool output = false;
};

/// Gives a call, whose sizes are set, those of its operands that lie on a GPU. A long call runs
/// there. Any other goes through pinned memory, by copies that nobody blocks on. The call reads
/// `in` from `offset` on, and writes `op.where`. Throws `errc::gpu_failed`.
ready_operands take_device_operands(collective_operation& op, const detail::placement& in,
                                    std::uint64_t offset, gpu_stream stream);

} // namespace troupe::actors
