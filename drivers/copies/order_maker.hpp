#pragma once

#include <array>

#include <troupe/copy.hpp>

#include "drivers/copies/memories.hpp"
#include "protocols/copies/control_message.hpp"
#include "protocols/peer.hpp"

namespace troupe::drivers {

/// Fills in `order` from a caller's views, and `own` with the source and the destination where they
/// are the caller's memory. Throws `troupe::error` for a mistake that this node can see, and leaves
/// in `order` the ends that it has made, so that the failed copy can be described.
void make_order(const protocols::membership& members, const memories& local,
                const detail::copy_work& work, const detail::array& to, copies::order& order,
                std::array<detail::placement, 2>& own);

} // namespace troupe::drivers
