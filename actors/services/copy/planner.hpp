#pragma once

#include <absl/container/node_hash_map.h>

#include "actors/services/copy/job.hpp"
#include "protocols/copies/router.hpp"

namespace troupe::actors {

/// Does a lane's part in each copy of which it has an end: borrows the memory, and has the copy
/// pipeline run the hops. At the source it plans the route first, and starts the destination.
class copy_planner
    : public service_actor<order_here, control_from<copies::order>, control_from<copies::withdraw>,
                           control_from<copies::ask_paths>, control_from<copies::paths_told>,
                           control_from<copies::start>, control_from<copies::halt>,
                           control_from<copies::landed>, memory_lent, leg_started, leg_ended,
                           stop_awaiting, gpu_seen, peer_up, peer_silent, timeout, drain> {
public:
  copy_planner(caf::actor_config& config, const service_context& transport,
               const copy_actors* actors)
      : service_actor{config, transport}, actors_{*actors} {}

  // At the source.
  void on(order_here order);
  void on(control_from<copies::order> order);
  void on(control_from<copies::withdraw> request);
  void on(control_from<copies::paths_told> paths);
  void on(leg_started started);
  void on(control_from<copies::landed> answer);

  // At the destination, when another node has the source.
  void on(control_from<copies::ask_paths> question);
  void on(control_from<copies::start> start);
  void on(control_from<copies::halt> request);

  // At either end.
  void on(memory_lent memory);
  void on(leg_ended ended);
  void on(stop_awaiting request);
  void on(gpu_seen seen);
  void on(peer_up link);
  void on(const peer_silent& silent);
  void on(timeout mappings_idle);
  void on(drain request);

private:
  // The steps of a copy, in order. All but `borrow` and `accept` may end the job.
  void add_job(copy_job made, peer sender, const copy_operation* own = nullptr);
  void borrow(copy_job& copy, copy_side side, const copy_operation* own);
  void accept(copy_job& copy, memory_lent&& memory);
  void advance(copy_job& copy);
  void plan(copy_job& copy);
  void follow_route(copy_job& copy);
  void run_leg(copy_job& copy, std::optional<detail::placement> from,
               std::vector<copies::memory_id> buffers);
  void fail(copy_job& copy, copies::wire_fault why);
  void fail(copy_job& copy, errc code, std::string cause = {}) {
    fail(copy, {code, known_.self, std::move(cause)});
  }
  void settle(copy_job& copy);

  void equip();
  void watch_mappings();
  void report_if_closed();

  const copy_actors& actors_;
  absl::node_hash_map<std::uint64_t, copy_job> jobs_; ///< By id.
  copies::router router_;
  std::shared_ptr<drivers::gpu> gpus_;
  drivers::ipc_cache mappings_;
  bool watches_mappings_ = false;            ///< A timer is set.
  std::optional<std::size_t> equipped_with_; ///< How many drivers the router was last told of.
  enum class state : std::uint8_t { open, closing, closed } state_ = state::open;
};

} // namespace troupe::actors
