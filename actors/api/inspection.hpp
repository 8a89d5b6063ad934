// What the troupe program may ask a node beyond the public API.
#pragma once

#include <troupe/node.hpp>

#include "protocols/link_plan.hpp"
#include "protocols/report.hpp"

namespace troupe::actors {

/// Connects to `rank` of the world, and returns the link's plan. Throws `errc::peer_lost`.
protocols::link_plan inspect(const node& self, int rank);

/// The reports of every member of the cluster of `server`, a peer that `connect` has given.
std::vector<protocols::node_report> describe_cluster(const node& client, peer server,
                                                     deadline limit);

} // namespace troupe::actors
