#include "actors/transport/peer_actor.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/transport/driver_actor.hpp"
#include "actors/transport/large_track.hpp"
#include "actors/transport/matcher.hpp"
#include "actors/transport/node_actor.hpp"
#include "actors/transport/rendezvous_receiver.hpp"
#include "actors/transport/small_track.hpp"
#include "drivers/control/control_plane.hpp"

namespace troupe::actors {
namespace {

std::string failure_of(std::string_view rail, std::string_view why) {
  return fmt::format("driver {} has failed{}{}", rail, why.empty() ? "" : ": ", why);
}

} // namespace

using protocols::loss;

void peer_actor::on(open_link /*request*/) {
  if (negotiation_.is_local())
    make_offers({});
  else
    known_.control.call(to_.id);
}

void peer_actor::on(peer_reached peer) {
  if (state_ == state::calling)
    make_offers(std::move(peer.routes));
}

void peer_actor::on(address_received theirs) {
  if (!is_in({state::calling, state::offering}))
    return;
  auto routes = negotiation_.add_theirs(std::move(theirs.endpoint));
  if (state_ == state::calling)
    make_offers(std::move(routes));
  else
    negotiate();
}

void peer_actor::make_offers(std::vector<protocols::ip_route> routes) {
  state_ = state::offering;
  negotiation_.start(std::move(routes));
  negotiate();
}

template <class Answer>
void peer_actor::negotiate_with(Answer answer) {
  if (state_ != state::offering)
    return;
  negotiation_.add(std::move(answer));
  negotiate();
}

void peer_actor::on(offered answer) {
  negotiate_with(std::move(answer));
}

void peer_actor::on(link_tried answer) {
  negotiate_with(std::move(answer));
}

void peer_actor::on(timeout timer) {
  negotiate_with(timer);
}

void peer_actor::on(const probe_ended& probe) {
  if (is_in({state::ending, state::ended}))
    return;
  if (!negotiation_.add(probe))
    known_.control.suspect(to_.id, failure_of(probe.by->end.name, probe.failure), known_.key);
  else if (state_ == state::offering)
    negotiate();
}

/// A driver is offered the same link again only once it has let go of it.
void peer_actor::negotiate() {
  if (disconnecting_ != 0)
    return;
  std::optional<link_rails> chosen;
  try {
    chosen = negotiation_.advance();
  } catch (const std::runtime_error& failure) {
    return on(link_broken{failure.what()});
  }
  for (const driver_entry* driver : negotiation_.take_failed())
    disconnect(*driver, false);
  if (chosen)
    use_rails(std::move(*chosen));
}

void peer_actor::use_rails(link_rails chosen) {
  link_ = std::move(chosen);
  state_ = state::connecting;
  std::vector<const driver_entry*> unused = std::exchange(negotiation_.holders(), {});
  link_.rails.reserve(link_.plan.rails.size()); // Actors keep pointers to the entries.
  for (const protocols::rail& each : link_.plan.rails) {
    const auto index = static_cast<std::uint32_t>(link_.rails.size());
    rail_route& rail = link_.rails.emplace_back(
        rail_route{&to_, negotiation_.driver_for(each), nullptr, index, &each.joint});
    rail.large = &home().spawn<large_track>(known_, &rail);
    negotiation_.holders().push_back(rail.by);
    std::erase(unused, rail.by);
  }
  for (const driver_entry* driver : unused)
    disconnect(*driver, false);
  tell(to_.receiver, connected{&link_});
  to_.services->broadcast(peer_up{&link_});
  connect_rails();
}

void peer_actor::connect_rails() {
  connecting_ = link_.rails.size();
  for (const rail_route& rail : link_.rails) {
    const protocols::rail& planned = link_.plan.rails[rail.index];
    if (!rail.by->can.needs_socket) {
      tell(rail.by->actor,
           connect_link{&rail, std::move(negotiation_.theirs().offers[planned.theirs])});
      continue;
    }
    known_.control.make_socket(to_.id,
                               {known_.key,
                                rail.index,
                                {rail.by->end.traits.address, planned.their_address, planned.dials},
                                negotiation_.theirs().token});
    connect_socket(rail.index);
  }
}

/// A failure often comes from the peer's close or death, which its control socket tells better.
void peer_actor::on(socket_made made) {
  if (!is_in({state::calling, state::offering, state::connecting}))
    return;
  if (made.socket == nullptr)
    return known_.control.suspect(to_.id, std::move(made.failure), known_.key);
  sockets_.at(made.rail) = std::move(made.socket);
  if (state_ == state::connecting)
    connect_socket(made.rail);
}

void peer_actor::connect_socket(std::uint32_t index) {
  if (index >= link_.rails.size() || sockets_.at(index) == nullptr ||
      !link_.rails[index].by->can.needs_socket)
    return;
  const rail_route& rail = link_.rails[index];
  tell(rail.by->actor,
       connect_link{&rail, std::move(negotiation_.theirs().offers[link_.plan.rails[index].theirs]),
                    std::move(sockets_.at(index))});
}

/// A NIC drops what comes before its queue pair is ready, so over a network each end waits for the
/// other's confirmation. Meanwhile it can receive.
void peer_actor::on(rail_connected /*rail*/) {
  if (state_ != state::connecting || --connecting_ != 0)
    return;
  state_ = state::confirming;
  negotiation_.drop_offers();
  const bool networked = to_.id != known_.self && std::ranges::any_of(link_.rails, [](auto& rail) {
                           return !rail.joint->traits.host_only;
                         });
  if (networked)
    known_.control.confirm(to_.id, known_.key);
  if (!networked || peer_ready_)
    start_sending();
}

void peer_actor::on(peer_ready /*peer*/) {
  peer_ready_ = true;
  if (state_ == state::confirming)
    start_sending();
}

void peer_actor::log_rails() const {
  const std::string self = known_.partitions.name_of(known_.self);
  const std::string other = known_.partitions.name_of(to_.id);
  for (const rail_route& rail : link_.rails)
    known_.log.info("{}: linked to {} over {}", self, other, rail.joint->name);
  for (const auto& [name, why, has_failed] : link_.plan.passed_over) {
    // One dead port would otherwise bring a warning for each peer.
    if (has_failed && known_.failed_rails.insert(name).second)
      known_.log.warning("{}: linked to {} over {}, and not {}: {}; troupe check says more", self,
                         other, link_.rails.front().joint->name, name, why);
    else
      known_.log.debug("{}: not linked to {} over {}: {}", self, other, name, why);
  }
}

void peer_actor::start_sending() {
  state_ = state::connected;
  log_rails();
  tell(to_.small, connected{&link_});
  answer_inspections();
}

void peer_actor::on(inspect_link request) {
  inspections_.push_back(std::move(request));
  if (is_in({state::connected, state::ending, state::ended}))
    answer_inspections();
}

void peer_actor::answer_inspections() {
  for (inspect_link& each : std::exchange(inspections_, {})) {
    if (lost_ == nullptr)
      each.answer.set_value(link_.plan);
    else
      each.answer.set_exception(std::make_exception_ptr(error{lost_->code, lost_->cause}));
  }
}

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
  if (rail.rail->joint->traits.host_only || to_.id == known_.self)
    on(link_broken{failure_of(rail.rail->joint->name, rail.why)});
  else
    known_.control.suspect(to_.id, failure_of(rail.rail->joint->name, rail.why), known_.key);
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
  negotiation_.drop_offers();
  sockets_ = {};
  tell(to_.small, stop_sending{});
  for (const rail_route& rail : link_.rails)
    tell(rail.large, stop_sending{});
  tell(to_.receiver, stop_sending{});
  to_.services->broadcast(link_ending{to_.link});
  answer_inspections();
  for (const driver_entry* driver : negotiation_.holders())
    disconnect(*driver, drain);
  report_if_ended();
}

void peer_actor::disconnect(const driver_entry& driver, bool drain) {
  ++disconnecting_;
  tell(driver.actor, disconnect_link{&to_, drain});
}

void peer_actor::on(disconnected /*driver*/) {
  --disconnecting_;
  if (state_ == state::offering)
    negotiate();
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
