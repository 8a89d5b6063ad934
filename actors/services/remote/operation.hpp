#pragma once

#include <optional>
#include <string>

#include "actors/runtime/caf_seam.hpp"
#include "actors/transport/service.hpp"

namespace troupe::actors {

/// A wait for room at a remote actor. Without `through`, it is a drain: the actor broker refuses
/// further requests, and the operation finishes once the earlier requests have been answered.
struct broker_operation : operation {
  static constexpr bool is_pooled = false;

  std::string describe() const override {
    return through ? "waiting for room" : "answering the last requests";
  }
  operation_traits traits() const noexcept override {
    return {.names_own_rank = group->members.size > 1};
  }

  std::optional<peer> through;    ///< The peer whose queue must have room.
  caf::strong_actor_ptr receiver; ///< A proxy, or null for a local actor.
};

} // namespace troupe::actors
