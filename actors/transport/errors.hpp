// The error messages of failed operations.
#pragma once

#include <string>
#include <string_view>

#include "actors/runtime/operation.hpp"

namespace troupe::actors {

/// A suffix for a `sentence` that names ranks of `group`: the group's name, and those ranks' names
/// in the world. It is empty for the world itself.
std::string legend_for(const detail::group_state& group, std::string_view sentence);

/// The whole error of a failed operation.
error error_of(const operation& op);

/// Nobody can be told that `op` has failed, so the first failure of each kind is printed.
void report_unobserved(const operation& op) noexcept;

} // namespace troupe::actors
