#pragma once

#include <optional>

#include "actors/services/cluster/membership_state.hpp"
#include "collectives/signature.hpp"
#include "drivers/collective/catalogue.hpp"
#include "drivers/registry.hpp"

namespace troupe::detail {

/// What the settings of a lane say of its collectives. Throws `errc::invalid_setting`.
struct collective_choices {
  collective_choices(const protocols::settings& settings, const node_options& options,
                     const drivers::driver_set& made);

  collectives::forced_algorithms forced;
  drivers::collective_maker default_driver;
};

void add_standard_services(engine& lane, collective_choices chosen,
                           actors::membership_state& membership);

} // namespace troupe::detail
