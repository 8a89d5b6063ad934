// How a failed operation is put to people.
#pragma once

#include <string>
#include <string_view>

#include "actors/runtime/operation.hpp"

namespace troupe::actors {

/// To follow a `sentence` that names ranks of `group`: which group that is, and who they are in the
/// world. It is empty for the world itself.
std::string legend_for(const detail::group_state& group, std::string_view sentence);

/// The whole error of a failed operation.
error error_of(const operation& op);

/// Nobody can be told that `op` has failed, so the first failure of each kind is printed.
void report_unobserved(const operation& op) noexcept;

} // namespace troupe::actors
