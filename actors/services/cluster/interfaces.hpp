// The messaging interfaces of typed actors, which CAF gives as sets of signatures.
#pragma once

#include <optional>
#include <set>
#include <string>

#include <caf/fwd.hpp>

namespace troupe::actors {

/// The rest of a sentence about an actor: "dynamically typed".
std::string describe_interface(const std::set<std::string>& signatures);

/// Why an actor with the `actual` interface does not fit a handle with the `wanted` interface.
/// Nothing if the actor fits.
std::optional<std::string> interface_mismatch(caf::actor_system& system,
                                              const std::set<std::string>& wanted,
                                              const std::set<std::string>& actual);

} // namespace troupe::actors
