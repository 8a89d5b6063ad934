// What the troupe program may ask a node beyond the public API.
#pragma once

#include <troupe/node.hpp>

#include "protocols/link_plan.hpp"

namespace troupe::actors {

/// Connects to `rank` of the world, and returns the link's plan. Throws `errc::peer_lost`.
protocols::link_plan inspect(const node& self, int rank);

} // namespace troupe::actors
