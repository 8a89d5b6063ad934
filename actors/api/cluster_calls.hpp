#pragma once

#include "actors/services/cluster/directory.hpp"

namespace troupe::detail {

class engine;

/// They go to whichever engine the node of `first` has at the time.
std::shared_ptr<actors::cluster_calls> make_cluster_calls(std::shared_ptr<engine> first);

} // namespace troupe::detail
