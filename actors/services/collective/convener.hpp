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

/// Holds a group's meetings, in which its ranks learn where they are and start a collective driver,
/// or all do without. Each round is an allgather. Loads and unloads the lane's drivers.
class convener : public service_actor<convene, round_ended, step_taken, vacate> {
public:
  convener(caf::actor_config& config, const service_context& transport, conductor* scheduler,
           drivers::collective_maker usual)
      : service_actor{config, transport}, conductor_{scheduler},
        usual_{std::make_shared<drivers::collective_maker>(std::move(usual))} {}

  void on(convene request);
  void on(round_ended round);
  void on(const step_taken& step);
  void on(const vacate& request);

private:
  struct meeting {
    std::shared_ptr<const detail::group_state> members;
    std::shared_ptr<const drivers::collective_maker> wanted;
    bool insists; ///< It is a load, which fails if the driver cannot serve.
    std::optional<session_step> step = {}; ///< Nothing during the introductions.
    shared_geography places = {};
    driver_seat seat = {};
    std::optional<std::string> refusal = {}; ///< This rank's.
    buffer heard = {};
  };

  struct loaded_driver {
    collective_driver_actor* actor;
    collective_poller* poller;
    poll_source* source;
    std::size_t groups;
  };

  collectives::introduction introduce(const meeting& held);
  void start_round(assembly* group, meeting& held, std::span<const std::byte> mine);
  void after_introductions(assembly* group, meeting& held);
  void after_step(assembly* group, meeting& held);
  driver_seat load(const drivers::collective_maker& wanted);
  void do_without(assembly* group, meeting& held, fault why);
  void adjourn(assembly* group, std::optional<fault> why);

  conductor* conductor_;
  std::shared_ptr<const drivers::collective_maker> usual_;
  std::optional<int> package_;
  std::map<assembly*, meeting> meetings_;
  std::map<std::pair<std::string, const collective_plugin*>, loaded_driver> loaded_;
};

} // namespace troupe::actors
