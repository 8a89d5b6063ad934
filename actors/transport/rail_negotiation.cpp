#include "actors/transport/rail_negotiation.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "actors/transport/driver_actor.hpp"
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

rail_negotiation::rail_negotiation(const environment& known, const route& to,
                                   address<timeout> owner)
    : actor_part{known}, to_{to}, owner_{owner}, is_local_{known.control.shares_host(to.id)} {}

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

void rail_negotiation::start(std::vector<ip_route> routes) {
  routes_ = std::move(routes);
  for (const driver_entry& driver : known_.drivers) {
    if (driver.can.self != (to_.id == known_.self))
      continue;
    if (std::string why = driver.can.self ? "" : unsuited(driver); !why.empty()) {
      if (protocols::link_plan::refusal note{driver.end.name, std::move(why)};
          std::ranges::count(passed_over_, note) == 0)
        passed_over_.push_back(std::move(note));
    } else if (driver.end.needs_probe) {
      offering_.push_back(&driver);
      mine_.offers.push_back({driver.end});
    } else {
      holders_.push_back(&driver);
    }
  }
  if (to_.id != known_.self)
    std::ranges::copy(known_.unavailable, std::back_inserter(passed_over_));
  awaited_ = holders_.size();
  for (const driver_entry* driver : holders_)
    tell(driver->actor, make_offer{&to_});
}

void rail_negotiation::add(offered answer) {
  if (trial_)
    return trial_->on(std::move(answer));
  --awaited_;
  if (answer.offer.failure.empty()) {
    offering_.push_back(answer.by);
    mine_.offers.push_back(std::move(answer.offer));
  } else {
    passed_over_.push_back({answer.by->end.name, std::move(answer.offer.failure), true});
  }
}

void rail_negotiation::add(link_tried answer) {
  if (trial_)
    trial_->on(std::move(answer));
}

void rail_negotiation::add(timeout timer) {
  if (trial_)
    trial_->on(timer);
}

bool rail_negotiation::add(const probe_ended& answer) {
  return (trial_ && trial_->on(answer)) || answer.failure.empty() ||
         std::ranges::count(holders_, answer.by) == 0;
}

std::vector<ip_route> rail_negotiation::add_theirs(drivers::endpoint_address theirs) {
  // The peer takes each step only once it has heard of this end's last.
  if (theirs.step != 0 && theirs.step <= told_)
    reports_.emplace(theirs.step, std::move(theirs.offers));
  else if (theirs.step == 0 && !theirs_)
    theirs_ = std::move(theirs);
  return theirs_ ? seen_from_here(theirs_->routes) : std::vector<ip_route>{};
}

void rail_negotiation::introduce() {
  if (offering_.empty())
    give_up(holders_.empty() ? "no driver here reaches it" : "no driver can make a link");
  for (const drivers::endpoint_address::offer& each : mine_.offers)
    own_ends_.push_back(each.end);
  mine_.credit = known_.settings.credit;
  mine_.routes = routes_;
  mine_.lane = known_.key;
  mine_.brief = brief_of(known_.settings);
  mine_.step = told_++;
  if (to_.id == known_.self)
    theirs_ = std::move(mine_);
  else
    known_.control.introduce(to_.id, std::move(mine_));
}

std::optional<link_rails> rail_negotiation::advance() {
  if (awaited_ != 0)
    return std::nullopt;
  if (told_ == 0)
    introduce();
  if (!theirs_ || (trial_ && !finish_trial()) || !failed_.empty())
    return std::nullopt;
  protocols::link_plan plan = make_plan();
  if (start_trial(plan))
    return std::nullopt;
  std::ranges::copy_if(passed_over_, std::back_inserter(plan.passed_over),
                       [&](const auto& each) { return !plan.uses(each.name); });
  passed_over_ = plan.passed_over;
  if (plan.rails.empty()) {
    const std::string hint =
        is_local_ ? " (on one host they use shm, unless TROUPE_DRIVERS names another at both)" : "";
    give_up(probes_.empty() ? "the two ends have no driver in common" + hint : "no rail works");
  }
  return link_rails{
      std::move(plan), {}, theirs_->credit, brief_of(known_.settings).agreed_with(theirs_->brief)};
}

protocols::link_plan rail_negotiation::make_plan() {
  // Two hosts with many NICs have more pairs than anybody would wait for.
  constexpr int most_trials = 3;
  std::vector<protocols::rail_end> theirs(theirs_->offers.size());
  std::ranges::transform(theirs_->offers, theirs.begin(), &drivers::endpoint_address::offer::end);
  std::vector<ip_route> routes = routes_;
  std::ranges::copy(seen_from_here(theirs_->routes), std::back_inserter(routes));
  return protocols::plan_link({own_ends_, theirs, routes, is_local_, known_.control.leads(to_.id),
                               probes_, trials_ < most_trials});
}

/// Returns false if no rail of `plan` needs a trial.
bool rail_negotiation::start_trial(const protocols::link_plan& plan) {
  std::vector<rail_trial::candidate> untried;
  for (const protocols::rail& each : plan.rails) {
    const bool has_passed = std::ranges::any_of(probes_, [&](const protocols::probe_result& old) {
      return old.mine == each.mine && old.theirs == each.theirs;
    });
    if (each.joint.needs_probe && !has_passed)
      untried.push_back({offering_[each.mine], {each.mine, each.theirs}});
  }
  if (untried.empty())
    return false;
  for (const rail_trial::candidate& each : untried)
    holders_.push_back(each.driver);
  const bool has_fallback = plan.alternatives.size() > untried.size();
  ++trials_;
  trial_.emplace(known_, to_, owner_, std::move(untried), has_fallback);
  return true;
}

/// Returns false while the trial goes on.
bool rail_negotiation::finish_trial() {
  while (!trial_->is_over()) {
    const auto theirs = reports_.find(heard_);
    if (theirs != reports_.end() && trial_->hear(theirs->second)) {
      reports_.erase(heard_++);
    } else if (auto report = trial_->take_report()) {
      known_.control.introduce(to_.id,
                               {.offers = std::move(*report), .lane = known_.key, .step = told_++});
    } else {
      return false;
    }
  }
  for (const rail_trial::candidate& each : trial_->rails()) {
    if (!probes_.emplace_back(each.result).failure.empty()) {
      std::erase(holders_, each.driver);
      failed_.push_back(each.driver);
      continue;
    }
    if (!each.late_failure.empty())
      throw std::runtime_error{
          fmt::format("driver {} has failed: {}", each.driver->end.name, each.late_failure)};
    own_ends_[each.result.mine].packet_bytes = each.mine.end.packet_bytes;
    protocols::rail_end& other = theirs_->offers[each.result.theirs].end;
    other.packet_bytes = each.theirs.end.packet_bytes;
    other.needs_waking = each.theirs.end.needs_waking;
  }
  trial_.reset();
  return true;
}

void rail_negotiation::give_up(std::string_view problem) const {
  std::string why{problem};
  for (const protocols::link_plan::refusal& each : passed_over_)
    why += fmt::format("; {}: {}", each.name, each.why);
  throw std::runtime_error{why};
}

void rail_negotiation::drop_offers() {
  mine_ = {};
  theirs_.reset();
  trial_.reset();
  reports_.clear();
}

} // namespace troupe::actors
