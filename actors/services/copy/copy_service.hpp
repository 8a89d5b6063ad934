#pragma once

#include <list>
#include <map>
#include <set>

#include "actors/services/copy/messages.hpp"

namespace troupe::actors {

class rma_service;

/// Planned copies. It makes their actors, and carries their control messages between nodes.
class copy_service
    : public service_actor<start_operation, cancel, stage_payload, gpu_seen, control_to,
                           control_arrived, peer_up, peer_down, drain, drained, report_waits> {
public:
  copy_service(caf::actor_config& config, const service_context& transport, const rma_service* rma);

  static service_traits traits(const protocols::settings& /*settings*/) {
    return {.max_control_bytes = copies::max_control_bytes};
  }

  void on(start_operation request);
  void on(cancel request);
  void on(stage_payload request);
  void on(gpu_seen seen);
  void on(control_to request);
  void on(control_arrived message);
  void on(peer_up link);
  void on(const peer_down& peer);
  void on(drain request);
  void on(drained planner);
  void on(const report_waits& request);

private:
  void hold_back(control_to request);
  void send(peer to, const copies::control_message& message);
  void deliver(peer from, copies::control_message message);
  void report_silent(const peer_silent& silent);

  copy_actors actors_{};
  std::set<peer> linked_;
  std::map<peer, std::list<copies::control_message>> held_; ///< Until there is a link.
  std::set<peer> callers_; ///< The peers that must be told when this service closes.
  bool is_closed_ = false;
};

} // namespace troupe::actors
