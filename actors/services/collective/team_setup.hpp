#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "actors/services/collective/messages.hpp"
#include "actors/transport/lane_actor.hpp"
#include "drivers/collective/catalogue.hpp"

namespace troupe::actors {

class collective_poller;

/// Runs a group's bootstraps, in which its ranks learn where they are and start a collective
/// driver, or all do without. Each round is an allgather. Loads and unloads the lane's drivers.
class team_setup : public service_actor<set_up_team, round_ended, step_taken, release_session> {
public:
  team_setup(caf::actor_config& config, const service_context& transport,
             collective_scheduler* scheduler, drivers::collective_maker default_maker)
      : service_actor{config, transport}, scheduler_{scheduler},
        default_maker_{std::make_shared<drivers::collective_maker>(std::move(default_maker))} {}

  void on(set_up_team request);
  void on(round_ended round);
  void on(const step_taken& step);
  void on(const release_session& request);

private:
  struct bootstrap {
    std::shared_ptr<const detail::group_state> members;
    std::shared_ptr<const drivers::collective_maker> wanted;
    bool is_load;                          ///< A load fails if the driver cannot serve.
    std::optional<session_step> step = {}; ///< Nothing during the exchange of locations.
    shared_rank_layout places = {};
    driver_session driver = {};
    std::optional<std::string> refusal = {}; ///< Why this rank's driver has declined.
    buffer gathered = {};
  };

  struct loaded_driver {
    collective_driver_actor* actor;
    collective_poller* poller;
    poll_source* source;
    std::size_t groups;
  };

  collectives::rank_location own_location(const bootstrap& setup);
  void start_round(team_state* group, bootstrap& setup, std::span<const std::byte> mine);
  void after_locations(team_state* group, bootstrap& setup);
  void after_step(team_state* group, bootstrap& setup);
  driver_session load(const drivers::collective_maker& wanted);
  void do_without(team_state* group, bootstrap& setup, fault why);
  void end_bootstrap(team_state* group, std::optional<fault> why);

  collective_scheduler* scheduler_;
  std::shared_ptr<const drivers::collective_maker> default_maker_;
  std::optional<int> package_;
  std::map<team_state*, bootstrap> bootstraps_;
  std::map<std::pair<std::string, const collective_plugin*>, loaded_driver> loaded_;
};

} // namespace troupe::actors
