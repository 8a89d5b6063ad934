// The two actors of a collective driver.
#pragma once

#include <memory>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "actors/services/collective/messages.hpp"
#include "actors/transport/lane_actor.hpp"
#include "protocols/spin_gauge.hpp"

namespace troupe::actors {

struct session_entry {
  shared_rank_layout places;
  std::unique_ptr<collective_session> instance = {};
  /// The last kind and size that the driver has taken. Its answers never change.
  std::optional<std::pair<collective_kind, std::uint64_t>> taken = {};
  protocols::spin_gauge lingering = {}; ///< Whether the other ranks come while a call is posted.
};

/// Makes the calls that give a collective driver work. Owns its sessions.
class collective_driver_actor
    : public lane_actor<start_request, run_request, stop_call, name_awaited, give_up_on,
                        ask_available, take_step, close_session> {
public:
  collective_driver_actor(caf::actor_config& config, const environment& known,
                          collective_scheduler* scheduler, team_setup* setup,
                          std::shared_ptr<collective_driver> driver)
      : lane_actor{config, known}, scheduler_{scheduler}, setup_{setup}, driver_{
                                                                             std::move(driver)} {}

  void on(start_request start);
  bool on(const run_request& run) noexcept;
  void on(stop_call request);
  void on(name_awaited request);
  void on(give_up_on request);
  void on(ask_available question);
  void on(const take_step& step);
  void on(close_session request);

private:
  bool takes(const collective_call& call, const session_entry& session) const;
  bool takes_cached(const collective_call& call, session_entry& session) const noexcept;

  collective_scheduler* scheduler_;
  team_setup* setup_;
  std::shared_ptr<collective_driver> driver_;
  absl::flat_hash_map<session_entry*, std::unique_ptr<session_entry>> sessions_;
};

/// Asks a collective driver which requests have finished, and tells the collective scheduler.
class collective_poller : public lane_actor<poll, arm, disarm> {
public:
  collective_poller(caf::actor_config& config, const environment& known,
                    collective_scheduler* scheduler, std::shared_ptr<collective_driver> driver)
      : lane_actor{config, known}, scheduler_{scheduler}, driver_{std::move(driver)} {}

  [[gnu::noinline]] void on(poll request);
  void on(arm request);
  void on(disarm request);

private:
  [[gnu::noinline]] void report_unfinished(collective_operation& op,
                                           const collective_outcome& outcome);

  collective_scheduler* scheduler_;
  std::shared_ptr<collective_driver> driver_;
  std::vector<collective_outcome> finished_;
};

} // namespace troupe::actors
