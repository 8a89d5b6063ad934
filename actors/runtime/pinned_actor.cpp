#include "actors/runtime/pinned_actor.hpp"

#include "actors/runtime/lane.hpp"

namespace troupe::actors {

pinned_actor::pinned_actor(caf::actor_config& config, lane& home)
    : seam::pinned_base{config, &home}, home_{home} {}
pinned_actor::behavior_type pinned_actor::make_behavior() {
  return {[this](const envelope& sealed) { home_.open_mail(sealed); }};
}

} // namespace troupe::actors
