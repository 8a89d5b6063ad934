// The services of a lane. A line fixes a service's number on the wire, and its place in the order
// of closing: the last one drains first, so each comes after those that it uses.

#include "actors/api/engine.hpp"
#include "actors/services/agreement/agreement_service.hpp"
#include "actors/services/cluster/name_service.hpp"
#include "actors/services/collective/relay.hpp"
#include "actors/services/collective/scheduler.hpp"
#include "actors/services/copy/copy_service.hpp"
#include "actors/services/rma/rma_service.hpp"
#include "actors/services/stream/registry.hpp"

namespace troupe::detail {

void engine::add_standard_services(collective_choices chosen,
                                   const std::optional<drivers::member_record>& own,
                                   const std::optional<drivers::member_record>& sponsor) {
  using namespace actors;
  auto* const scheduler =
      add_service<collective_scheduler>(1, chosen.forced, std::move(chosen.usual));
  auto* const rma = add_service<rma_service>(2);
  auto* const broker = add_service<actor_broker>(3);
  add_service<name_service>(4, broker, &members_, own, sponsor);
  add_service<copy_service>(5, rma);
  add_service<relay>(6);
  add_service<stream_registry>(7, &members_);
  auto* const revocations = add_service<revoker>(8);
  add_service<agreement_service>(9, scheduler, revocations);
}

} // namespace troupe::detail
