#include "actors/transport/close_sequence.hpp"

#include <fmt/format.h>

#include "actors/transport/dependency_queue.hpp"
#include "actors/transport/matcher.hpp"
#include "drivers/control/control_plane.hpp"

namespace troupe::actors {

void close_sequence::add_caller(operation& close) {
  callers_.push_back(&close);
  deadlines_.start(close);
  if (has_begun())
    return finish_if_possible();
  stage_ = stage::draining_queue;
  services_.broadcast(node_closing{});
  tell(dependencies_, close_dependencies{false});
}

void close_sequence::on(const peer_down& peer) {
  if (!links_.note_down(peer))
    return;
  if (peer.why->code == errc::timed_out && !abandoned_)
    abandoned_ = {peer.id, peer.why};
  finish_if_possible();
}

void close_sequence::on(drained answer) {
  // The supervisor answers for a service that has thrown, even when it is not that service's turn.
  if (answer.service &&
      (stage_ != stage::draining_services ||
       services_.closing_order()[drained_services_ - 1] != &services_[*answer.service]))
    return;
  if (stage_ == stage::draining_matcher) {
    stage_ = stage::leaving_peers;
    links_.tell_each(&route::peer, leave_peer{});
    return finish_if_possible();
  }
  stage_ = stage::draining_services;
  while (drained_services_ < services_.closing_order().size())
    if (const service_table::entry& next = *services_.closing_order()[drained_services_++];
        next.drains)
      return next.actor.send(drain{});
  stage_ = stage::draining_matcher;
  links_.stop_making_links();
  tell(matcher_, close_matcher{});
}

void close_sequence::on(lane_closed lane) {
  --closing_lanes_;
  if (!lane_fault_)
    lane_fault_ = std::move(lane.why);
  finish_if_possible();
}

void close_sequence::give_up() {
  links_.stop_making_links();
  tell(dependencies_, close_dependencies{true});
  links_.tell_each(&route::peer, abandon_peer{});
}

void close_sequence::finish_if_possible() {
  if (callers_.empty() || stage_ != stage::leaving_peers || links_.has_open_links() ||
      closing_lanes_ != 0)
    return;
  if (known_.key == protocols::lane_key::main)
    known_.control.leave();
  deadlines_.release_all();
  const auto lane_fault = std::exchange(lane_fault_, std::nullopt);
  const auto abandoned = std::exchange(abandoned_, std::nullopt);
  for (operation* const close : std::exchange(callers_, {})) {
    if (lane_fault)
      note_fault(*close, *lane_fault);
    if (abandoned)
      note_fault(*close, {abandoned->second->code,
                          fmt::format("{} {}", known_.partitions.name_of(abandoned->first),
                                      abandoned->second->cause),
                          known_.universe.contains(abandoned->first)
                              ? std::optional{known_.universe.rank_of(abandoned->first)}
                              : std::nullopt});
    finish(known_, *close);
  }
}

} // namespace troupe::actors
