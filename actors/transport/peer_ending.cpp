// How a peer actor ends its link.

#include <fmt/format.h>

#include "actors/runtime/progress.hpp"
#include "actors/transport/driver_actor.hpp"
#include "actors/transport/large_track.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/node_actor.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/rendezvous_receiver.hpp"
#include "actors/transport/small_track.hpp"
#include "drivers/control/control_plane.hpp"

namespace troupe::actors {

using protocols::loss;

void peer_actor::on(leave_peer /*request*/) {
  if (lost_ == nullptr && !std::exchange(leaving_, true))
    on(flushed{});
}

/// The services go first. The small track goes twice, since the rendezvous receiver gives it work:
/// a read ends with an item.
void peer_actor::on(flushed /*track*/) {
  const auto& services = to_.services->closing_order();
  while (drained_services_ < services.size())
    if (const service_table::entry& next = *services[drained_services_++]; next.drains_links)
      return next.actor.send(drain_link{&to_});
  if (++flushed_tracks_ == 1)
    tell(to_.small, flush{false});
  else if (flushed_tracks_ == 2)
    tell(to_.receiver, flush{false});
  else if (flushed_tracks_ == 3)
    tell(to_.small, flush{true});
  else
    hang_up(unlinked_by_close(), std::nullopt);
}

void peer_actor::on(abandon_peer /*request*/) {
  hang_up({loss::kind::left,
           "had not taken all its messages when this node's time to close ran out",
           errc::timed_out},
          std::nullopt);
}

void peer_actor::on(link_broken link) {
  hang_up({loss::kind::vanished, "cannot be reached: " + link.why, link.code}, link.why);
}

/// A network often breaks because the peer has closed or died, which its socket tells better.
void peer_actor::on(const rail_failed& rail) {
  std::string why = fmt::format("driver {} has failed{}{}", rail.rail->joint->name,
                                rail.why.empty() ? "" : ": ", rail.why);
  if (rail.rail->joint->traits.host_only || to_.id == known_.self)
    on(link_broken{std::move(why)});
  else
    known_.control.suspect(to_.id, std::move(why), known_.key);
}

void peer_actor::hang_up(loss why, const std::optional<std::string>& complaint) {
  if (lost_ != nullptr)
    return;
  known_.control.hang_up(to_.id, known_.key, complaint);
  end(std::move(why), false);
}

/// What the peer sent before it went is still received.
void peer_actor::on(peer_gone peer) {
  if (lost_ == nullptr)
    return end(std::move(peer.why), true);
  if (peer.why.how <= lost_->how || lost_->code != errc::peer_lost)
    return;
  lost_ = std::make_shared<const loss>(std::move(peer.why));
  if (state_ == state::ended)
    report();
}

void peer_actor::end(loss why, bool drain) {
  state_ = state::ending;
  lost_ = std::make_shared<const loss>(std::move(why));
  if (to_.id != known_.self)
    known_.log.info("{}: {} {}", known_.partitions.name_of(known_.self),
                    known_.partitions.name_of(to_.id), lost_->cause);
  mine_ = {};
  theirs_.reset();
  sockets_ = {};
  tell(to_.small, stop_sending{});
  for (const rail_route& rail : link_.rails)
    tell(rail.large, stop_sending{});
  tell(to_.receiver, stop_sending{});
  to_.services->broadcast(link_ending{to_.link});
  answer_inspections();
  for (const driver_entry* driver : asked_)
    disconnect(*driver, drain);
  report_if_ended();
}

void peer_actor::disconnect(const driver_entry& driver, bool drain) {
  ++disconnecting_;
  tell(driver.actor, disconnect_link{&to_, drain});
}

void peer_actor::on(disconnected /*driver*/) {
  --disconnecting_;
  report_if_ended();
}

/// Only now can nobody write the buffers of the requests that fail.
void peer_actor::report_if_ended() {
  if (state_ != state::ending || disconnecting_ != 0)
    return;
  state_ = state::ended;
  report();
}

void peer_actor::report() {
  const peer_down news{to_.id, to_.link, lost_};
  for (const rail_route& rail : link_.rails)
    tell(rail.large, news);
  tell(to_.small, news);
  tell(to_.receiver, news);
  tell(to_.matcher, news);
  tell(to_.node, news);
}

void peer_actor::on(retire /*request*/) {
  for (const rail_route& rail : link_.rails)
    home().dismiss(*rail.large);
  home().dismiss(*to_.small);
  home().dismiss(*to_.receiver);

  home().dismiss(*this);
  known_.progress.poll_before_leaving();
}

} // namespace troupe::actors
