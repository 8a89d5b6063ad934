// The causes for which operations fail, and the error messages that are made of them.
#pragma once

#include <string>
#include <string_view>

#include "actors/runtime/operation.hpp"
#include "protocols/revocation.hpp"

namespace troupe::actors {

/// The fault of an operation on a group that has been revoked.
fault fault_of(const protocols::revocation& terms, const detail::group_state& group);

/// The fault of an operation that was cancelled, has timed out, or was withdrawn by a revocation.
fault cancellation(errc why);

/// The fault of an operation that involves `rank`, whose link has ended.
fault fault_of(const protocols::loss& why, int rank);

/// The fault of `op`, whose link to its peer has ended.
fault fault_of(const environment& known, const operation& op, const protocols::loss& why);

/// What errors call the peer of `op`: its rank, or without a group its name in the job.
std::string name_of_peer(const environment& known, const operation& op);

/// Why a link ends when this node closes.
protocols::loss unlinked_by_close();

[[gnu::noinline]] fault node_closed();

/// The fault of an operation whose `backing` has noted a failure.
fault staging_failure(const char* why);

/// The text of the exception that is being handled.
std::string current_failure();

/// A suffix for a `sentence` that names ranks of `group`: the group's name, and those ranks' names
/// in the world. It is empty for the world itself.
std::string legend_for(const detail::group_state& group, std::string_view sentence);

/// The whole error of a failed operation.
error error_of(const operation& op);

/// Nobody can be told that `op` has failed, so the first failure of each kind is printed.
void report_unobserved(const operation& op) noexcept;

} // namespace troupe::actors
