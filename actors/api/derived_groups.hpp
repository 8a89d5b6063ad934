// How a group is made from another one, or from a list of peers.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <troupe/group.hpp>

#include "actors/runtime/operation.hpp"

namespace troupe::actors {

/// The context of the group `name` inside `outer`, which is the same on every rank. It is even,
/// since the group's collectives use the next one.
std::uint64_t context_within(std::uint64_t outer, std::string_view name) noexcept;

/// A handle to `state`.
group group_with_state(detail::group_state state);

/// The state of a group of `peers`, which include this node, on the lane of `parent`.
detail::group_state subgroup_of(const detail::group_state& parent, std::vector<peer> peers,
                                std::uint64_t context, std::string name);

/// As `node::make_group`.
group group_of_peers(detail::engine& runner, std::vector<peer> peers, std::string_view name);

} // namespace troupe::actors
