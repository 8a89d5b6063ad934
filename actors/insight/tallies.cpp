// What each actor adds to a node's counters.

#include "actors/fetcher.hpp"
#include "actors/node_actor.hpp"
#include "actors/one_sided/envoy.hpp"
#include "actors/small_track.hpp"

namespace troupe::actors {

void node_actor::on(tally request) {
  for (const auto& [id, to] : routes_) {
    tell(to.small, request);
    tell(to.fetching, request);
    tell(to.asking, request);
  }
}

void small_track::on(tally request) {
  if (link_ == nullptr)
    return;
  const std::string& driver = link_->rails.front().joint->name;
  request.sheet->add(to_.id, driver, protocol_kind::eager, eager_meter_);
  request.sheet->add(to_.id, driver, protocol_kind::actor, letter_meter_);
  request.sheet->add(to_.id, driver, protocol_kind::one_sided, errand_meter_);
  for (const rail_route& rail : link_->rails)
    request.sheet->add(to_.id, rail.joint->name, protocol_kind::rendezvous,
                       {served_.at(rail.index), {}});
}

void fetcher::on(tally request) {
  if (link_ == nullptr)
    return;
  for (const rail_route& rail : link_->rails)
    request.sheet->add(to_.id, rail.joint->name, protocol_kind::rendezvous,
                       {{}, fetched_.at(rail.index)});
}

void envoy::on(tally request) {
  request.sheet->add(to_.id, driver_name_, protocol_kind::direct_access, direct_meter_);
}

} // namespace troupe::actors
