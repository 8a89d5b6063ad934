#include "actors/services/cluster/interfaces.hpp"

#include <caf/actor_system.hpp>
#include <fmt/format.h>

namespace troupe::actors {

std::string describe_interface(const std::set<std::string>& signatures) {
  return signatures.empty() ? "dynamically typed"
                            : fmt::format("typed as {}", fmt::join(signatures, ", "));
}

std::optional<std::string> interface_mismatch(caf::actor_system& system,
                                              const std::set<std::string>& wanted,
                                              const std::set<std::string>& actual) {
  if (system.assignable(actual, wanted))
    return std::nullopt;
  std::string why = fmt::format("the handle is {}, but the actor is {}", describe_interface(wanted),
                                describe_interface(actual));
  // That is CAF 0.17's name for a type that it does not know.
  if (why.find("<invalid-type") != std::string::npos)
    why += "; register the invalid type with add_message_type";
  return why;
}

} // namespace troupe::actors
