#pragma once

#include <optional>

#include "actors/services/cluster/member_list.hpp"
#include "collectives/signature.hpp"
#include "drivers/collective/catalogue.hpp"
#include "drivers/control/job.hpp"
#include "drivers/registry.hpp"

namespace troupe::detail {

/// What the settings of a lane say of its collectives. Throws `errc::invalid_setting`.
struct collective_choices {
  collective_choices(const protocols::settings& settings, const node_options& options,
                     const drivers::driver_set& made);

  collectives::forced_algorithms forced;
  drivers::collective_maker usual;
};

/// With a record of its `own`, the node is a member of a cluster, which `sponsor` lets it join.
void add_standard_services(engine& lane, collective_choices chosen, actors::member_list& members,
                           const std::optional<drivers::member_record>& own,
                           const std::optional<drivers::member_record>& sponsor);

} // namespace troupe::detail
