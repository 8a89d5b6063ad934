#pragma once

#include <list>
#include <map>

#include <absl/container/node_hash_map.h>

#include "actors/services/copy/hop.hpp"
#include "drivers/copies/memories.hpp"
#include "protocols/keyed_list.hpp"

namespace troupe::actors {

/// Gives each leg of a copy its buffers, and runs its hops. Owns the buffers, and pools the hops.
///
/// A leg takes all its buffers at once, and sending legs have a budget of their own. A
/// leg that receives starts after its sender, and so waits for no more memory anywhere; a leg that
/// sends waits only for a receiving leg. So there can be no cycle.
class copy_pipeline : public service_actor<start_leg, stop_leg, hop_ended> {
public:
  copy_pipeline(caf::actor_config& config, const service_context& transport,
                const copy_actors* actors)
      : service_actor{config, transport}, actors_{*actors} {}

  void on(start_leg request);
  void on(stop_leg request);
  void on(hop_ended ended);

private:
  struct ring {
    copies::memory_id memory;
    drivers::memories::block block;
  };

  struct leg_state {
    std::unique_ptr<leg> plan;
    std::vector<ring> rings = {};
    std::vector<hop_task> tasks = {};
    std::vector<hop*> hops = {};
    std::size_t running = 0;
    bool is_counted = false; ///< By `in_memory_`.
    bool is_stopping = false;
    std::optional<copies::wire_fault> failure = {};
  };

  struct budget {
    std::uint64_t used = 0;
    protocols::keyed_list<std::uint64_t> waiting;
  };

  budget& budget_of(const leg& plan) noexcept;
  void start_waiting(budget& limit);
  void start(leg_state& state);
  void take_ring(leg_state& state, const copies::memory_id& memory);
  void lay_out(leg_state& state);
  hop* take_hop();
  copy_channel* channel_for(const leg& plan, const drivers::hop_work& work);
  void stop(leg_state& state);
  void end_leg(leg_state& state);

  const copy_actors& actors_;
  absl::node_hash_map<std::uint64_t, leg_state> legs_; ///< By the copy's id.
  budget receiving_;
  budget sending_;
  budget in_memory_; ///< It counts legs, and not bytes.
  std::list<ring> idle_rings_;
  std::uint64_t idle_bytes_ = 0;
  std::vector<hop*> idle_hops_;
  /// By the kind of transfer and, for a GPU, its device.
  std::map<std::pair<copies::transfer_kind, int>, copy_channel*> channels_;
};

} // namespace troupe::actors
