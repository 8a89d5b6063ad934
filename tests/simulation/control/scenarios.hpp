// What a simulated cluster goes through, from before its first member starts.
#pragma once

#include <string_view>

#include "tests/simulation/control/world.hpp"

namespace troupe::simulation {

struct scenario {
  world_shape (*draw_shape)(timeline&);

  /// When it returns, the faults have stopped and every host has a member.
  void (*play)(timeline&, world&);
};

/// The scenario `random`, and one for each bug that `random` has found.
extern const std::map<std::string_view, scenario> scenarios;

} // namespace troupe::simulation
