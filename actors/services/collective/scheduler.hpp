#pragma once

#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "actors/services/collective/messages.hpp"
#include "actors/transport/lane_actor.hpp"
#include "collectives/failure_tracker.hpp"
#include "collectives/signature.hpp"
#include "drivers/collective/catalogue.hpp"

namespace troupe::actors {

/// A group's collectives on one lane. The collective scheduler owns it; to others it is only a
/// name.
struct team_state {
  std::uint64_t next = 0;
  bool is_ready = false; ///< It has met, and no load is under way.
  driver_session driver;
  protocols::queue driven;
  protocols::queue held;
  bool has_begun_setup = false;
  bool has_loaded = false;
  shared_geography places;
  std::optional<fault> broken; ///< Why its first bootstrap has failed.
  collective_operation* load = nullptr;
  std::optional<std::weak_ptr<void>> lifetime;
  std::vector<std::uint64_t> tagged_streams;
  protocols::gaps failed;        ///< Of the calls without a tag.
  std::optional<int> retired_by; ///< This rank, once it has called `shrink`.
  std::optional<protocols::revocation> revoked;
};

/// Numbers each group's collectives, and gives them to its driver or to a schedule actor. Compares
/// them with the other ranks', and sees that a failure reaches all.
class collective_scheduler
    : public service_actor<start_operation, call_ended, call_declined, availability, team_set_up,
                           node_closing, drain, control_arrived, call_failed, cancel, timeout,
                           call_stalled, partner_forsaken, transfer_done, peer_down, retire_group,
                           group_revoked, report_waits> {
public:
  collective_scheduler(caf::actor_config& config, const service_context& transport,
                       collectives::forced_algorithms forced, drivers::collective_maker usual);

  // In scheduler.cpp.
  void on(start_operation request);
  void on(call_ended call);
  [[gnu::noinline]] void on(call_declined call);
  void on(availability answer);
  void on(team_set_up bootstrap);
  void on(node_closing news);
  void on(drain request);

  // In scheduler_faults.cpp.
  [[gnu::noinline]] void on(control_arrived message);
  [[gnu::noinline]] void on(const call_failed& call);
  void on(cancel request);
  [[gnu::noinline]] void on(timeout watchdog);
  void on(call_stalled call);
  void on(partner_forsaken partner);
  void on(transfer_done question);
  void on(const peer_down& peer);

  // In scheduler_recovery.cpp.
  void on(const retire_group& request);
  void on(const group_revoked& group);
  void on(const report_waits& request);

private:
  using call_id = protocols::call_id;
  using shared_failure = collectives::shared_failure;

  struct header_arrived {
    const route* from;
    call_id id;
    std::span<const std::byte> body;
  };

  struct idle_schedule {
    schedule_actor* actor;
    std::uint64_t context;
    protocols::signature sign;
  };

  /// A question to all ranks, for a report.
  struct roll_call {
    std::shared_ptr<stall_report> report;
    call_id id;
    std::shared_ptr<const detail::group_state> group;
    std::string call;
    std::set<int> silent = {};
    std::set<int> absent = {};
    std::uint32_t age = 0; ///< In ticks of the watchdog.
  };

  // In scheduler.cpp.
  [[gnu::noinline]] team_state& find_team(const detail::group_state& group);
  void drop_unused_teams();
  [[gnu::noinline]] void admit(collective_operation& op);
  void take_turn(collective_call& call);
  void route_call(collective_operation& op);
  void drive(collective_operation& op);
  void take_from_driver(collective_operation& op) noexcept;
  void schedule(collective_operation& op);
  void ask(collective_operation& op);
  void load_if_drained(team_state& group);
  void release_held(team_state& group);
  [[gnu::noinline]] void end_slowly(collective_operation& op);
  void end(collective_operation& op);
  void trace(const collective_operation& op);
  void keep_watch();
  [[gnu::noinline]] void start_watchdog();

  // In scheduler_faults.cpp.
  bool is_doomed(collective_operation& op);
  collective_operation* find_unfinished(const call_id& id);
  std::vector<collective_operation*> all_unfinished();
  void condemn_all(absl::FunctionRef<std::optional<fault>(collective_operation&)> reason_for);
  bool has_started(const call_id& id) const;
  collectives::failure_tracker::own_call own_call_of(const call_id& id, peer speaker);
  void react(const header_arrived& word, const protocols::collective_header& said);
  void report_late(const call_id& id, const fault& why);
  void condemn(collective_operation& op, const fault& why, bool spreads = true);
  void condemn(collective_operation& op, const shared_failure& why, bool spreads = true);
  void spread(const collective_operation& op, const shared_failure& why);
  transfer& make_control(const partner& to, const call_id& id,
                         const protocols::collective_header& word,
                         std::string_view cause = {}) const;

  void note_failure(collective_operation& op, const fault& why);

  // In scheduler_recovery.cpp.
  static std::optional<fault> revocation_of(const collective_operation& op);
  void report_retired();
  shared_failure retirement_of(std::uint64_t stream) const;
  void hear_roll_call(const header_arrived& word, const protocols::collective_header& said);
  void end_roll_calls(std::uint32_t ticks);

  /// Sends `message` to whoever runs `op`.
  template <class Message>
  void tell_runner(const collective_operation& op, Message message);

  team_setup* setup_;
  collectives::forced_algorithms forced_;
  /// Whether the next call can skip `admit`: nothing is forced, and no trouble is known.
  bool is_plain_ = false;
  bool has_watchdog_ = false;
  bool is_closing_ = false;
  bool is_draining_ = false;
  std::size_t unfinished_ = 0;
  std::size_t driven_ = 0;
  std::uint64_t recent_context_ = 1;
  team_state* recent_ = nullptr;
  absl::node_hash_map<std::uint64_t, team_state> teams_; ///< By the stream without a tag.
  std::size_t sweep_at_ = 16;
  std::deque<std::uint64_t> dropped_; ///< The streams of the groups that have been freed last.
  absl::flat_hash_map<std::uint64_t, std::uint64_t> next_tagged_; ///< By stream.
  absl::flat_hash_map<call_id, collective_operation*> undriven_;
  std::set<collective_operation*> questions_;
  std::vector<idle_schedule> idle_schedules_; ///< The longest idle first.
  std::set<std::string> traced_;

  collectives::failure_tracker failures_;
  absl::flat_hash_map<collective_operation*, shared_failure> failing_;
  bool has_warned_ = false;
  bool has_retired_ = false;
  std::vector<retire_group> retiring_; ///< Their calls have yet to end.
  std::list<roll_call> roll_calls_;
};

} // namespace troupe::actors
