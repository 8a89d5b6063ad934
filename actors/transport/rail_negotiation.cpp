#include "actors/transport/rail_negotiation.hpp"

#include <algorithm>

#include <fmt/format.h>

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

rail_negotiation::rail_negotiation(const environment& known, const route& to)
    : actor_part{known}, to_{to}, is_local_{known.control.shares_host(to.id)} {}

/// Why the peer is not offered `driver`; empty if it is.
std::string rail_negotiation::unsuited(const driver_entry& driver) const {
  const rail_traits& traits = driver.end.traits;
  if (is_local_)
    return driver.for_this_host ? "" : "the peer is on this host";
  if (traits.host_only)
    return "the peer is on another host";
  if (to_.is_restricted && !driver.can.needs_socket)
    return "it reaches memory, which a key for clients does not allow";
  if (const bool is_rank = !known_.is_member && !drivers::is_client_id(to_.id);
      !traits.encrypts && !is_rank && !known_.settings.trusted_network)
    return fmt::format("it does not encrypt, and {} is off",
                       known_.settings.origin_of("trusted_network"));
  if (!traits.address.empty() && std::ranges::count(routes_, traits.address, &ip_route::mine) == 0)
    return fmt::format("no route leads from {} to the peer", traits.address);
  return {};
}

std::vector<const driver_entry*> rail_negotiation::start(std::vector<ip_route> routes) {
  routes_ = std::move(routes);
  std::vector<const driver_entry*> asked;
  for (const driver_entry& driver : known_.drivers) {
    if (driver.can.self != (to_.id == known_.self))
      continue;
    if (std::string why = driver.can.self ? "" : unsuited(driver); why.empty())
      asked.push_back(&driver);
    else if (protocols::link_plan::refusal note{driver.end.name, std::move(why)};
             std::ranges::count(passed_over_, note) == 0)
      passed_over_.push_back(std::move(note));
  }
  if (to_.id != known_.self)
    std::ranges::copy(known_.unavailable, std::back_inserter(passed_over_));
  awaited_ = asked.size();
  return asked;
}

bool rail_negotiation::add(offered answer) {
  if (answer.failure.empty()) {
    offering_.push_back(answer.by);
    mine_.offers.push_back(std::move(answer.offer));
  } else {
    passed_over_.push_back({answer.by->end.name, std::move(answer.failure)});
  }
  if (--awaited_ != 0 || offering_.empty())
    return awaited_ != 0;
  mine_.credit = known_.settings.credit;
  mine_.routes = routes_;
  mine_.lane = known_.key;
  mine_.brief = brief_of(known_.settings);
  if (to_.id == known_.self)
    theirs_ = std::move(mine_);
  else
    known_.control.introduce(to_.id, std::move(mine_));
  return true;
}

std::vector<ip_route> rail_negotiation::add_theirs(drivers::endpoint_address theirs) {
  theirs_ = std::move(theirs);
  return seen_from_here(theirs_->routes);
}

std::optional<link_rails> rail_negotiation::conclude() {
  if (!theirs_ || awaited_ != 0)
    return std::nullopt;
  std::vector<protocols::rail_end> mine(offering_.size());
  std::vector<protocols::rail_end> theirs(theirs_->offers.size());
  std::ranges::transform(offering_, mine.begin(), &driver_entry::end);
  std::ranges::transform(theirs_->offers, theirs.begin(), &drivers::endpoint_address::offer::end);
  std::ranges::copy(seen_from_here(theirs_->routes), std::back_inserter(routes_));
  protocols::link_plan plan =
      protocols::plan_link({mine, theirs, routes_, is_local_, known_.control.leads(to_.id)});
  std::ranges::copy_if(passed_over_, std::back_inserter(plan.passed_over),
                       [&](const auto& each) { return !plan.uses(each.name); });
  passed_over_ = plan.passed_over;
  return link_rails{
      std::move(plan), {}, theirs_->credit, brief_of(known_.settings).agreed_with(theirs_->brief)};
}

std::string rail_negotiation::explain(std::string_view problem) const {
  std::string why{problem};
  for (const auto& [name, reason] : passed_over_)
    why += fmt::format("; {}: {}", name, reason);
  return why;
}

void rail_negotiation::drop_offers() {
  mine_ = {};
  theirs_.reset();
}

} // namespace troupe::actors
