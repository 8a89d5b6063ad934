#pragma once

#include <troupe/collective.hpp>

#include "actors/operation.hpp"

namespace troupe::actors {

/// Gives a collective its buffers, its operator and its signature. If they do not go together, it
/// notes a fault: the call must take its turn even so, to fail on the other ranks too.
void take_operands(operation& op, detail::operands& given) noexcept;

/// Notes a fault unless the call's root is a rank.
void check_root(operation& op) noexcept;

} // namespace troupe::actors
