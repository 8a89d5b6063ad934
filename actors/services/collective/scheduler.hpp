#pragma once

#include <set>
#include <string>
#include <vector>

#include "actors/services/collective/call_failures.hpp"
#include "actors/services/collective/roll_calls.hpp"
#include "collectives/signature.hpp"
#include "drivers/collective/catalogue.hpp"

namespace troupe::actors {

/// Gives each collective to its group's driver or to a schedule actor, once the group has had its
/// bootstrap, and finishes it.
class collective_scheduler
    : public service_actor<start_operation, run_call, call_ended, call_declined, availability,
                           team_set_up, control_arrived, head_arrived, timeout, retire_group,
                           report_waits, node_closing, drain> {
public:
  template <class Message>
  static constexpr bool accepts =
      service_actor::accepts<Message> || handled_by<Message, call_failures>;

  collective_scheduler(caf::actor_config& config, const service_context& transport,
                       collectives::forced_algorithms forced,
                       drivers::collective_maker default_maker);

  void on(start_operation request);
  bool on(const run_call& request) noexcept;
  void on(call_ended call);
  [[gnu::noinline]] void on(call_declined call);
  void on(availability answer);
  void on(team_set_up bootstrap);
  [[gnu::noinline]] void on(control_arrived message);
  void on(const head_arrived& message);
  [[gnu::noinline]] void on(timeout watchdog);
  void on(const retire_group& request);
  void on(const report_waits& request);
  void on(node_closing news);
  void on(drain request);
  // NOLINTNEXTLINE(performance-unnecessary-value-param): a part may take it over.
  void on(handled_by<call_failures> auto message) { failures_.on(std::move(message)); }

private:
  struct idle_schedule {
    schedule_actor* actor;
    std::uint64_t context;
    protocols::signature sign;
  };

  [[gnu::noinline]] void admit(collective_operation& op);
  void begin_setup_once(team_state& group,
                        const std::shared_ptr<const detail::group_state>& members);
  void assign_sequence(collective_call& call);
  void route_call(collective_operation& op);
  bool is_routine(const team_state& group) const noexcept;
  void drive(collective_operation& op);
  void note_driven(collective_operation& op) noexcept;
  void take_from_driver(collective_operation& op) noexcept;
  void run_by_schedule(collective_operation& op);
  void ask(collective_operation& op);
  void load_if_drained(team_state& group);
  void release_held(team_state& group);
  [[gnu::noinline]] void end_slowly(collective_operation& op);
  void end(collective_operation& op);
  void trace(const collective_operation& op);
  void keep_watch();
  [[gnu::noinline]] void start_watchdog();
  void report_retired();

  team_setup* setup_;
  collectives::forced_algorithms forced_;
  /// Forced algorithms and tracing turn the fast paths off, so that every call goes to `admit`.
  bool admits_all_ =
      forced_ != collectives::forced_algorithms{} || known_.settings.collective_trace;
  bool has_watchdog_ = false;
  bool is_closing_ = false;
  bool is_draining_ = false;
  std::size_t unfinished_ = 0;
  team_table teams_{known_, setup_};
  call_failures failures_{transport_, this, teams_, [this](collective_operation& op) { end(op); }};
  roll_calls roll_calls_{transport_, teams_};
  std::vector<idle_schedule> idle_schedules_; ///< The longest idle first.
  std::set<std::string> traced_;
  std::vector<retire_group> retiring_; ///< Their calls have yet to end.
};

} // namespace troupe::actors
