#pragma once

#include <troupe/group.hpp>

namespace troupe::actors {

/// As `group::merge`. If this side has failed, `swap` is given no bytes, and if it returns none,
/// the other side has. It is called once, or twice if ranks have yet to listen for other hosts.
group merge_groups(const group& own, int root, const root_exchange& swap, bool is_first);

/// The error of a call that a group cannot finish with this `damage`, if it has any.
std::optional<error> error_for(const damage_report& damage);

} // namespace troupe::actors
