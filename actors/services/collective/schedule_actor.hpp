#pragma once

#include <map>
#include <optional>
#include <vector>

#include "actors/services/collective/device_steps.hpp"
#include "actors/services/collective/messages.hpp"
#include "actors/transport/lane_actor.hpp"
#include "collectives/algorithm.hpp"

namespace troupe::actors {

/// The algorithm that is forced on a call, if it fits; or else the cheapest.
const collectives::algorithm& algorithm_for(const protocols::signature& sign,
                                            const collectives::task& job);

/// Runs one collective's schedule at a time, and keeps it for the next such call.
class schedule_actor : public service_actor<start_schedule, transfer_done, gpu_finished, stop_call,
                                            name_awaited, give_up_on> {
public:
  schedule_actor(caf::actor_config& config, const service_context& transport,
                 collective_scheduler* scheduler)
      : service_actor{config, transport}, scheduler_{scheduler} {}

  void on(start_schedule start);
  void on(transfer_done step);
  [[gnu::noinline]] void on(gpu_finished task);
  void on(stop_call request);
  void on(name_awaited request);
  void on(const give_up_on& request);

private:
  /// What `plan_` was made for.
  struct purpose {
    std::uint64_t context;
    protocols::signature sign;
    collectives::extent in;
    collectives::extent out;

    bool operator==(const purpose&) const = default;
  };

  void prepare(const collectives::rank_layout* places);
  void advance();
  void compute(const collectives::step& next);
  bool has_planned(const purpose& wanted) const;
  bool send_at_once(std::uint32_t index);
  void post(std::uint32_t index, const detail::placement& memory);
  [[gnu::noinline]] void start_on_device(std::uint32_t index);
  [[gnu::noinline]] void finish_transfer_on_device(std::uint32_t index);
  template <class Start>
  void on_device(Start start);
  void await(drivers::gpu_task& task, std::uint32_t index);
  std::span<std::byte> transferred_by(const collectives::step& transfer);
  std::byte* memory_of(const collectives::extent& bytes);
  void fail_with(fault why);
  void stop();

  collective_scheduler* scheduler_;
  std::optional<purpose> planned_;
  std::vector<std::uint64_t> planned_input_offsets_;
  std::vector<std::uint64_t> planned_output_offsets_;
  collectives::schedule plan_;
  std::vector<const route*> routes_;                 ///< By step, once the node has found them.
  std::weak_ptr<const protocols::peer_list> routed_; ///< The routes last as long as these peers.
  collectives::schedule_run run_;
  buffer scratch_;
  std::unique_ptr<device_steps> device_; ///< While the call's buffers lie on a GPU.

  collective_operation* op_ = nullptr;
  protocols::message_head head_{}; ///< Goes ahead of each of its sends.
  std::vector<transfer*> running_; ///< By step; null unless the step's transfer is running.
  std::size_t unfinished_ = 0;
  bool stopped_ = false;
  std::map<int, fault> given_up_; ///< By rank: why `give_up_on` has cancelled its receives.
};

} // namespace troupe::actors
