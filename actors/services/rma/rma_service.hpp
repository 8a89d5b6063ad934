#pragma once

#include <map>
#include <set>
#include <vector>

#include "actors/services/rma/origin.hpp"
#include "actors/services/rma/target.hpp"

namespace troupe::actors {

/// Active messages, remote calls and remote memory. It makes the lane's target and an origin for
/// each link, gives them what is theirs, and splits a flush of all ranks among the origins.
class rma_service
    : public service_actor<start_operation, cancel, reconsider, add_handler, transfer_done,
                           brief_arrived, control_arrived, memory_opened, memory_mapped,
                           access_ended, room_made, link_made, peer_up, link_ending, peer_down,
                           link_freed, drain, drain_link, report_waits, collect_counters> {
public:
  rma_service(caf::actor_config& config, const service_context& transport)
      : service_actor{config, transport}, target_{&home().spawn<rma_target>(transport)} {}

  static service_traits traits(const protocols::settings& /*settings*/) {
    return {.counted_as = protocol_kind::one_sided, .max_control_bytes = 0};
  }

  /// Lends the memory of regions.
  rma_target* target() const noexcept { return target_; }

  template <class Access>
  bool on(const std::pair<link_id, Access>& access) noexcept {
    return lane::pass_on(*origin_of(access.first), access.second);
  }
  void on(start_operation request);
  [[gnu::noinline]] void on(cancel request);
  void on(reconsider request) { tell(origin_of(request.op->link), request); }
  void on(add_handler handler) { tell(target_, std::move(handler)); }
  [[gnu::noinline]] void on(transfer_done part);
  void on(brief_arrived message);
  void on(control_arrived message);
  void on(memory_opened memory) { tell(target_, memory); }
  void on(memory_mapped memory);
  void on(access_ended access) { tell(origin_of(access.link), access); }
  void on(room_made queue) { tell(target_, queue); }
  void on(link_made link);
  void on(peer_up peer);
  void on(link_ending link) { tell(origin_of(link.link), link); }
  void on(const peer_down& peer);
  void on(link_freed link);
  void on(drain request);
  void on(drain_link request) { tell(origin_of(request.to->link), request); }
  void on(const report_waits& request);
  void on(collect_counters request);

private:
  rma_origin* origin_of(link_id link) const noexcept { return origins_[protocols::index_of(link)]; }
  [[gnu::noinline]] void flush_all(rma_operation& op);
  void finish_if_flushed(operation& op);

  std::vector<rma_origin*> origins_; ///< By link.
  rma_target* target_;
  std::map<peer, link_id> links_;
  std::map<operation*, std::set<operation*>> flush_parts_; ///< Of each flush of all ranks.
};

} // namespace troupe::actors
