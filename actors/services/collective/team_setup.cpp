#include "actors/services/collective/team_setup.hpp"

#include <fmt/format.h>

#include "actors/services/collective/driver_actors.hpp"
#include "actors/services/collective/operation.hpp"
#include "actors/services/collective/scheduler.hpp"
#include "collectives/algorithm.hpp"
#include "drivers/topology.hpp"
#include "protocols/name_hash.hpp"

namespace troupe::actors {
namespace {

using collectives::rank_location;

/// What a rank says after each step of a session's start.
struct step_report {
  collective_offer offer;
  std::uint64_t refuses;
};

template <class Record>
std::span<const Record> records_in(const buffer& gathered) {
  return {reinterpret_cast<const Record*>(gathered.data()), gathered.size() / sizeof(Record)};
}

template <class Fits>
rank_location::rail quickest(const std::deque<driver_entry>& drivers, Fits fits) {
  std::optional<rank_location::rail> best;
  for (const driver_entry& each : drivers)
    if (const auto latency = static_cast<std::uint64_t>(each.end.traits.latency.count());
        !each.can.self && fits(each) && (!best || latency < best->latency))
      best = {latency, each.end.traits.bandwidth};
  return best.value_or(rank_location::rail{0, rail_traits{}.bandwidth});
}

} // namespace

void team_setup::on(set_up_team request) {
  const bool is_load = request.wanted != nullptr;
  bootstrap& setup = bootstraps_[request.group] = {
      std::move(request.members), is_load ? request.wanted : default_maker_, is_load};
  const rank_location mine = own_location(setup);
  start_round(request.group, setup, std::as_bytes(std::span{&mine, 1}));
}

rank_location team_setup::own_location(const bootstrap& setup) {
  // Reading the topology takes milliseconds, and two ranks have no levels.
  if (!package_ && setup.members->members.size > 2)
    package_ = drivers::own_package();
  return {known_.host,
          package_.value_or(-1),
          quickest(known_.drivers, std::mem_fn(&driver_entry::for_this_host)),
          quickest(known_.drivers, [](auto& each) { return !each.end.traits.host_only; }),
          protocols::name_hash(setup.wanted->name),
          known_.settings.gpu_aware.value_or(false) ? 1U : 0U,
          known_.progress.is_crowded() ? 1U : 0U};
}

void team_setup::start_round(team_state* group, bootstrap& setup, std::span<const std::byte> mine) {
  collective_operation& op = make_exchange(setup.members, collective_kind::allgather, mine);
  setup.gathered = op.extras().held;
  op.call.role = collective_call::role_kind::bootstrap;
  op.call.stream = bootstrap_stream_of(*op.group);
  op.call.sign.algorithm = collectives::number_of(collectives::dissemination);
  op.owner = scheduler_;
  op.add(follow_up::continuation);
  op.edit_extras().then.action = [this, group, &op] { tell(this, round_ended{group, &op}); };
  // Not through the node, which refuses operations while it closes. A detached call may still need
  // this round then.
  tell(scheduler_, start_operation{&op});
}

void team_setup::on(round_ended round) {
  bootstrap& setup = bootstraps_.at(round.group);
  if (const fault* const why = round.op->failure()) {
    on(release_session{std::exchange(setup.driver, {})});
    end_bootstrap(round.group, *why);
  } else {
    setup.step ? after_step(round.group, setup) : after_locations(round.group, setup);
  }
  release(*round.op);
}

void team_setup::after_locations(team_state* group, bootstrap& setup) {
  const auto all = records_in<rank_location>(setup.gathered);
  setup.places = std::make_shared<const collectives::rank_layout>(all, setup.members->rank);
  if (const auto other =
          std::ranges::adjacent_find(all, std::not_equal_to{}, &rank_location::driver);
      other != all.end()) {
    const auto rank = static_cast<int>(other - all.begin());
    return do_without(
        group, setup,
        {errc::mismatch, fmt::format("ranks {} and {} have different drivers", rank, rank + 1)});
  }
  if (!setup.wanted->make)
    return end_bootstrap(group, std::nullopt);
  setup.step = session_step::offer;
  try {
    setup.driver = load(*setup.wanted);
  } catch (const std::exception& failure) {
    return on(step_taken{group, nullptr, {}, failure.what()});
  }
  tell(setup.driver.actor, take_step{group, *setup.step, nullptr, setup.places, {}});
}

void team_setup::on(const step_taken& step) {
  bootstrap& setup = bootstraps_.at(step.group);
  setup.driver.session = step.session;
  setup.refusal = step.refusal;
  const step_report mine{step.offer, step.refusal ? 1U : 0U};
  start_round(step.group, setup, std::as_bytes(std::span{&mine, 1}));
}

void team_setup::after_step(team_state* group, bootstrap& setup) {
  std::vector<collective_offer> offers;
  for (const step_report& each : records_in<step_report>(setup.gathered)) {
    if (each.refuses != 0)
      return do_without(group, setup,
                        {errc::invalid_argument,
                         setup.refusal
                             ? "it declines the group: " + *setup.refusal
                             : fmt::format("it declines the group at rank {}", offers.size())});
    offers.push_back(each.offer);
  }
  if (setup.step == session_step::confirm)
    return end_bootstrap(group, std::nullopt);
  setup.step = setup.step == session_step::offer ? session_step::connect : session_step::confirm;
  tell(setup.driver.actor,
       take_step{group, *setup.step, setup.driver.session, {}, std::move(offers)});
}

void team_setup::do_without(team_state* group, bootstrap& setup, fault why) {
  if (!setup.is_load && known_.settings.collective_trace && setup.members->rank == 0)
    drivers::logger::error("a group of {} does without the collective driver {}: {}",
                           setup.members->members.size, setup.wanted->name, why.cause);
  on(release_session{std::exchange(setup.driver, {})});
  end_bootstrap(group, setup.is_load ? std::optional{std::move(why)} : std::nullopt);
}

void team_setup::end_bootstrap(team_state* group, std::optional<fault> why) {
  bootstrap setup = std::move(bootstraps_.extract(group).mapped());
  tell(scheduler_,
       team_set_up{group, std::move(setup.places), std::move(setup.driver), std::move(why)});
}

driver_session team_setup::load(const drivers::collective_maker& wanted) {
  const std::pair key{wanted.name, wanted.plugin};
  if (!loaded_.contains(key)) {
    const std::shared_ptr<collective_driver> made = wanted.make();
    if (made == nullptr)
      throw std::runtime_error{"its maker has returned nothing"};
    auto& poller = home().spawn<collective_poller>(known_, scheduler_, made);
    loaded_[key] = {&home().spawn<collective_driver_actor>(known_, scheduler_, this, made), &poller,
                    &known_.progress.add_source({&poller, made->descriptor()}), 0};
  }
  loaded_driver& driver = loaded_.at(key);
  ++driver.groups;
  return {wanted.name, driver.actor, nullptr, driver.source};
}

void team_setup::on(const release_session& request) {
  if (request.driver.actor == nullptr)
    return;
  tell(request.driver.actor, close_session{request.driver.session});
  const auto found = std::ranges::find(loaded_, request.driver.actor,
                                       [](const auto& each) { return each.second.actor; });
  if (--found->second.groups != 0)
    return;
  known_.progress.remove_source(*found->second.source);
  home().dismiss(*found->second.poller);
  home().dismiss(*found->second.actor);
  loaded_.erase(found);
  known_.progress.poll_before_leaving();
}

} // namespace troupe::actors
