#pragma once

#include "actors/services/cluster/directory.hpp"

namespace troupe::detail {

class engine;

/// The calls that a directory makes. Each goes to the engine that the node of `first` has by then.
std::shared_ptr<actors::cluster_calls> make_cluster_calls(std::shared_ptr<engine> first);

} // namespace troupe::detail
