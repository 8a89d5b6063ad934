// The services of a lane. A line fixes a service's number on the wire, and its place in the order
// of closing: the last one drains first, so each comes after those that it uses.

#include "actors/api/services.hpp"

#include <fmt/format.h>

#include "actors/api/engine.hpp"
#include "actors/services/agreement/agreement_service.hpp"
#include "actors/services/agreement/loss_watch.hpp"
#include "actors/services/cluster/name_service.hpp"
#include "actors/services/collective/relay.hpp"
#include "actors/services/collective/scheduler.hpp"
#include "actors/services/copy/copy_service.hpp"
#include "actors/services/rma/rma_service.hpp"
#include "actors/services/stream/registry.hpp"

namespace troupe::detail {

collective_choices::collective_choices(const protocols::settings& settings,
                                       const node_options& options, const drivers::driver_set& made)
    : forced{collectives::parse_forced(settings.collective_algorithm,
                                       settings.origin_of("collective_algorithm"))} {
  const std::string& name =
      settings.collective_driver.empty() ? made.collective_driver : settings.collective_driver;
  try {
    if (!name.empty())
      default_driver = drivers::find_collective_driver(name, options, settings);
  } catch (const error& failure) {
    throw error{errc::invalid_setting,
                fmt::format("{}: {}", settings.origin_of("collective_driver"), failure.what())};
  }
}

void add_standard_services(engine& lane, collective_choices chosen,
                           actors::membership_state& membership) {
  using namespace actors;
  auto* const scheduler =
      lane.add_service<collective_scheduler>(1, chosen.forced, std::move(chosen.default_driver));
  auto* const rma = lane.add_service<rma_service>(2);
  auto* const broker = lane.add_service<actor_broker>(3);
  lane.add_service<name_service>(4, broker, &membership);
  lane.add_service<copy_service>(5, rma);
  lane.add_service<relay>(6);
  lane.add_service<stream_registry>(7, &membership);
  auto* const revocations = lane.add_service<revoker>(8);
  lane.add_service<agreement_service>(9, scheduler, revocations);
  lane.add_service<loss_watch>(10);
}

} // namespace troupe::detail
