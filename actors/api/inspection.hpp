// What the troupe program may ask a node beyond the public API.
#pragma once

#include <set>

#include <troupe/node.hpp>

#include "protocols/link_plan.hpp"
#include "protocols/report.hpp"

namespace troupe::actors {

/// Connects to `rank` of the world, and returns the link's plan. Throws `errc::peer_lost`.
protocols::link_plan inspect(const node& self, int rank);

struct cluster_description {
  std::vector<protocols::node_report> members;
  std::set<std::string> silent; ///< Members that had not answered by the deadline.
};

/// Asks every member of the cluster of `server`, a peer that `connect` has given.
cluster_description describe_cluster(const node& client, peer server, deadline limit);

/// Tells `server` that `members`, given by identity or address, are dead.
void declare_dead(const node& client, peer server, std::set<std::string> members);

} // namespace troupe::actors
