// How a peer actor opens its link.

#include <algorithm>

#include <fmt/format.h>

#include "actors/transport/driver_actor.hpp"
#include "actors/transport/large_track.hpp"
#include "actors/transport/peer_actor.hpp"
#include "actors/transport/rendezvous_receiver.hpp"
#include "actors/transport/small_track.hpp"
#include "drivers/control/control_plane.hpp"

namespace troupe::actors {
namespace {

using protocols::ip_route;

std::vector<ip_route> seen_from_here(std::vector<ip_route> routes) {
  for (ip_route& each : routes)
    each = {each.theirs, each.mine, !each.is_outgoing};
  return routes;
}

protocols::brief_format brief_of(const protocols::settings& settings) {
  return {static_cast<std::uint32_t>(settings.imm_nbits_tag),
          static_cast<std::uint32_t>(settings.imm_nbits_rcomp)};
}

} // namespace

void peer_actor::on(open_link /*request*/) {
  if (local_)
    make_offers({});
  else
    known_.control.call(to_.id);
}

void peer_actor::on(peer_reached peer) {
  if (state_ == state::calling)
    make_offers(std::move(peer.routes));
}

void peer_actor::on(address_received theirs) {
  if (state_ > state::offering)
    return;
  theirs_ = std::move(theirs.endpoint);
  if (state_ == state::calling)
    make_offers(seen_from_here(theirs_->routes));
  else
    choose_rails_if_ready();
}

/// Why the peer is not offered `driver`; empty if it is.
std::string peer_actor::unsuited(const driver_entry& driver) const {
  const rail_traits& traits = driver.end.traits;
  if (local_)
    return driver.for_this_host ? "" : "the peer is on this host";
  if (traits.host_only)
    return "the peer is on another host";
  if (to_.is_restricted && !driver.can.needs_socket)
    return "it reaches memory, which a key for clients does not allow";
  if (!traits.encrypts && !known_.universe.contains(to_.id) && !known_.settings.trusted_network)
    return fmt::format("it does not encrypt, and {} is off",
                       known_.settings.origin_of("trusted_network"));
  if (!traits.address.empty() && std::ranges::count(routes_, traits.address, &ip_route::mine) == 0)
    return fmt::format("no route leads from {} to the peer", traits.address);
  return {};
}

void peer_actor::make_offers(std::vector<ip_route> routes) {
  state_ = state::offering;
  routes_ = std::move(routes);
  for (const driver_entry& driver : known_.drivers) {
    if (driver.can.self != (to_.id == known_.self))
      continue;
    if (std::string why = driver.can.self ? "" : unsuited(driver); why.empty())
      asked_.push_back(&driver);
    else if (protocols::link_plan::refusal note{driver.end.name, std::move(why)};
             std::ranges::count(link_.plan.passed_over, note) == 0)
      link_.plan.passed_over.push_back(std::move(note));
  }
  if (to_.id != known_.self)
    std::ranges::copy(known_.unavailable, std::back_inserter(link_.plan.passed_over));
  awaited_ = asked_.size();
  for (const driver_entry* driver : asked_)
    tell(driver->actor, make_offer{&to_});
  if (asked_.empty())
    report_no_rail("no driver here reaches it");
}

void peer_actor::on(offered answer) {
  if (state_ != state::offering)
    return;
  if (answer.failure.empty()) {
    offering_.push_back(answer.by);
    mine_.offers.push_back(std::move(answer.offer));
  } else {
    link_.plan.passed_over.push_back({answer.by->end.name, std::move(answer.failure)});
  }
  if (--awaited_ != 0)
    return;
  if (offering_.empty())
    return report_no_rail("no driver can make a link");
  mine_.credit = known_.settings.credit;
  mine_.routes = routes_;
  mine_.lane = known_.key;
  mine_.brief = brief_of(known_.settings);
  if (to_.id == known_.self)
    theirs_ = std::move(mine_);
  else
    known_.control.introduce(to_.id, std::move(mine_));
  choose_rails_if_ready();
}

void peer_actor::choose_rails_if_ready() {
  if (!theirs_ || awaited_ != 0)
    return;
  std::vector<protocols::rail_end> mine(offering_.size());
  std::vector<protocols::rail_end> theirs(theirs_->offers.size());
  std::ranges::transform(offering_, mine.begin(), &driver_entry::end);
  std::ranges::transform(theirs_->offers, theirs.begin(), &drivers::endpoint_address::offer::end);
  std::ranges::copy(seen_from_here(theirs_->routes), std::back_inserter(routes_));
  protocols::link_plan plan =
      protocols::plan_link({mine, theirs, routes_, local_, known_.control.leads(to_.id)});
  std::ranges::copy_if(link_.plan.passed_over, std::back_inserter(plan.passed_over),
                       [&](const auto& each) { return !plan.uses(each.name); });
  link_ = {
      std::move(plan), {}, theirs_->credit, brief_of(known_.settings).agreed_with(theirs_->brief)};
  if (link_.plan.rails.empty())
    return report_no_rail("the two ends have no driver in common");

  state_ = state::connecting;
  std::vector<const driver_entry*> unused = std::exchange(asked_, {});
  link_.rails.reserve(link_.plan.rails.size()); // Actors keep pointers to the entries.
  for (const protocols::rail& each : link_.plan.rails) {
    const auto index = static_cast<std::uint32_t>(link_.rails.size());
    rail_route& rail = link_.rails.emplace_back(
        rail_route{&to_, offering_[each.mine], nullptr, index, &each.joint});
    rail.large = &home().spawn<large_track>(known_, &rail);
    asked_.push_back(rail.by);
    std::erase(unused, rail.by);
  }
  for (const driver_entry* driver : unused)
    disconnect(*driver, false);
  tell(to_.receiver, connected{&link_});
  to_.services->broadcast(peer_up{&link_});
  connect_rails();
}

void peer_actor::connect_rails() {
  awaited_ = link_.rails.size();
  for (const rail_route& rail : link_.rails) {
    const protocols::rail& planned = link_.plan.rails[rail.index];
    if (!rail.by->can.needs_socket) {
      tell(rail.by->actor, connect_link{&rail, std::move(theirs_->offers[planned.theirs])});
      continue;
    }
    known_.control.make_socket(to_.id,
                               {known_.key,
                                rail.index,
                                {rail.by->end.traits.address, planned.their_address, planned.dials},
                                theirs_->token});
    connect_socket(rail.index);
  }
}

/// A failure often comes from the peer's close or death, which its control socket tells better.
void peer_actor::on(socket_made made) {
  if (state_ > state::connecting)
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
       connect_link{&rail, std::move(theirs_->offers[link_.plan.rails[index].theirs]),
                    std::move(sockets_.at(index))});
}

void peer_actor::report_no_rail(std::string_view problem) {
  std::string why{problem};
  for (const auto& [name, reason] : link_.plan.passed_over)
    why += fmt::format("; {}: {}", name, reason);
  on(link_broken{std::move(why)});
}

/// A NIC drops what comes before its queue pair is ready, so over a network each end waits for the
/// other's word. Meanwhile it can receive.
void peer_actor::on(rail_connected /*rail*/) {
  if (state_ != state::connecting || --awaited_ != 0)
    return;
  state_ = state::confirming;
  theirs_.reset();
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
  for (const auto& [name, why] : link_.plan.passed_over)
    known_.log.debug("{}: not linked to {} over {}: {}", self, other, name, why);
}

void peer_actor::start_sending() {
  state_ = state::connected;
  log_rails();
  tell(to_.small, connected{&link_});
  answer_inspections();
}

void peer_actor::on(inspect_link request) {
  inspections_.push_back(std::move(request));
  if (state_ >= state::connected)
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

} // namespace troupe::actors
