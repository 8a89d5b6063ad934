#pragma once

#include <set>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "actors/services/copy/messages.hpp"
#include "actors/transport/lane_actor.hpp"
#include "protocols/copies/atlas.hpp"

namespace troupe::actors {

/// Does a lane's part in each copy of which it has an end: borrows the memory, and has the copy
/// pipeline run the hops. At the source it plans the route first, and starts the destination.
class copy_planner : public service_actor<order_here, heard<copies::order>, heard<copies::withdraw>,
                                          heard<copies::ask_paths>, heard<copies::paths_told>,
                                          heard<copies::start>, heard<copies::halt>,
                                          heard<copies::landed>, memory_lent, leg_started,
                                          leg_ended, gpu_seen, peer_up, peer_silent, drain> {
public:
  copy_planner(caf::actor_config& config, const service_context& transport,
               const copy_actors* actors)
      : service_actor{config, transport}, actors_{*actors} {}

  // In planner.cpp.
  void on(memory_lent memory);
  void on(leg_ended ended);
  void on(gpu_seen seen);
  void on(peer_up link);
  void on(const peer_silent& silent);
  void on(drain request);

  // In planner_source.cpp.
  void on(order_here order);
  void on(heard<copies::order> order);
  void on(heard<copies::withdraw> request);
  void on(heard<copies::paths_told> paths);
  void on(leg_started started);
  void on(heard<copies::landed> answer);

  // In planner_destination.cpp.
  void on(heard<copies::ask_paths> question);
  void on(heard<copies::start> start);
  void on(heard<copies::halt> request);

private:
  struct job {
    copies::start terms = {}; ///< The order, and what the destination is told with it.
    bool is_source = false;
    std::array<std::optional<memory_lent>, 2> loans = {}; ///< By side.
    int borrowing = 0;
    bool awaits_paths = false;
    bool has_asked = false;
    bool has_leg = false;   ///< The copy pipeline has yet to say that it has ended.
    bool must_halt = false; ///< The destination would have to hear of a failure.
    bool awaits_landing = false;
    bool is_whole = false; ///< The destination has it all, so no failure counts.
    bool cannot_open = false;
    std::shared_ptr<void> opened = {}; ///< The source's device memory.
    std::optional<copies::wire_fault> failure = {};
    copies::plan route = {};

    copies::order& order() noexcept { return terms.copy; }
    copies::end& end_at(copy_side side) noexcept {
      return side == copy_side::from ? *order().from : order().to;
    }
    std::optional<detail::placement> memory_at(copy_side side) const;
    peer other() const noexcept {
      return is_source ? terms.copy.to.memory.node : terms.copy.source();
    }
  };

  struct link_entry {
    copies::link_figures figures;
    capabilities all_can;  ///< Of `supports_cuda` and `supports_hip`, what each of its rails has.
    bool opens_gpu = true; ///< The peer has not failed to open this node's device memory.
  };

  // In planner.cpp. Those that take a job may end it.
  job* make_job(std::uint64_t id, peer sender);
  void take_on(job& copy, const copy_operation* own = nullptr);
  void borrow(job& copy, copy_side side, const copy_operation* own);
  void accept(job& copy, memory_lent&& memory);
  void go_on(job& copy);
  std::optional<copies::wire_fault> fault_in(job& copy, const memory_lent& memory) const;
  std::optional<copies::file_identity> file_of(const detail::placement& memory) const;
  bool fail_if_overlapping(job& copy, const detail::placement& from);
  void equip();
  bool takes_gpu(peer id) const;
  void run_leg(job& copy, std::optional<detail::placement> from,
               std::vector<copies::memory_id> buffers);
  copies::wire_fault here(errc code, std::string cause) const {
    return {code, known_.self, std::move(cause)};
  }
  void fail(job& copy, copies::wire_fault why);
  void settle(job& copy);
  void report_if_closed();

  // In planner_source.cpp.
  void plan(job& copy);
  std::optional<copies::shared_block> share(job& copy) const;
  bool choose_route(job& copy);
  void set_out(job& copy);

  // In planner_destination.cpp.
  void take_in(job& copy);
  bool can_follow(job& copy) const;

  const copy_actors& actors_;
  absl::node_hash_map<std::uint64_t, job> jobs_; ///< By id.
  copies::atlas atlas_;
  absl::flat_hash_map<peer, link_entry> links_;
  std::set<peer> asked_; ///< For their paths.
  std::shared_ptr<drivers::gpu> gpus_;
  std::optional<std::size_t> equipped_with_; ///< So many drivers.
  enum class state : std::uint8_t { open, closing, closed } state_ = state::open;
};

/// What a plan of `copy` depends on.
copies::query query_of(const copies::order& copy, bool shareable);

} // namespace troupe::actors
