#pragma once

#include <troupe/partition.hpp>

namespace troupe::streams {

/// The partners of `node`, which is one of `own`, among `others`. Throws `troupe::error`.
peer_map map_between(peer node, const std::vector<peer>& own, const std::vector<peer>& others,
                     mapping how, std::uint64_t seed);

} // namespace troupe::streams
