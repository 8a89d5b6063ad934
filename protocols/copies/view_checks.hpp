// Checks of a copy's views against the memory that has been lent for them.
#pragma once

#include <optional>

#include <troupe/layout.hpp>

#include "protocols/copies/control_message.hpp"

namespace troupe::copies {

/// Why `memory`, which node `at` has, cannot hold `view`. The initiator has checked the view only
/// against a key, which may have been changed.
std::optional<wire_fault> check_view(const end& view, const detail::placement& memory, bool reduces,
                                     peer at);

/// Whether `copy` may write a byte that it reads. `from` and `to` lie in one address space, or in
/// one file. It errs towards true if the destination's dimensions interleave.
bool ends_overlap(const order& copy, const detail::placement& from, const detail::placement& to);

} // namespace troupe::copies
