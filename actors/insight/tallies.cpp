// A node's counters, and what each actor adds to them.

#include "actors/blocking.hpp"
#include "actors/engine.hpp"
#include "actors/fetcher.hpp"
#include "actors/node_actor.hpp"
#include "actors/one_sided/envoy.hpp"
#include "actors/small_track.hpp"

namespace troupe::detail {

std::vector<traffic_counter> engine::counters() {
  std::vector<std::shared_ptr<engine>> all = other_lanes(false);
  if (actors::lane::served() != nullptr && (!all.empty() || !lane_.is_served()))
    throw error{errc::would_deadlock, "code that runs on a lane cannot read the counters of other "
                                      "lanes; ask from another thread or an unpinned actor"};
  const auto inside_a_step = [] {
    return error{errc::would_deadlock, "the counters cannot be read inside a step of the engine"};
  };
  // A reduction or a destructor can run inside a post, which holds the lane without serving it.
  if (actors::lane::served() == nullptr &&
      actors::reasons_not_to_block > (actors::on_scheduler ? 1 : 0))
    throw inside_a_step();
  all.push_back(shared_from_this());
  protocols::counter_sheet sheet;
  for (const std::shared_ptr<engine>& each : all) {
    actors::lane& home = each->lane_;
    if (home.visit(true, [&] { home.see_through(*each->known_.node, actors::tally{&sheet}); }))
      continue;
    if (home.has_stopped())
      throw error{errc::closed, "this node has been closed, so it has no counters"};
    throw inside_a_step();
  }
  return sheet.rows(known_.self, known_.universe);
}

} // namespace troupe::detail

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
