// The messages between the actors of planned copies.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actors/transport/service.hpp"
#include "drivers/copies/queue.hpp"
#include "protocols/copies/control_message.hpp"

namespace troupe::actors {

class copy_channel;
class rma_target;
class copy_pipeline;
class copy_service;
class copy_initiator;
class copy_planner;
struct hop_task;

/// The actors that work together on a lane's copies.
struct copy_actors {
  copy_service* service;
  copy_initiator* initiator;
  copy_planner* planner;
  copy_pipeline* pipeline;
  rma_target* regions; ///< Lends the memory of regions.
};

struct copy_operation : operation {
  static constexpr bool is_pooled = false;

  std::string describe() const override;
  operation_traits traits() const noexcept override {
    return {.carries_data = true, .ends_by_itself = true};
  }
  std::optional<ordering_domain> domain() const noexcept override {
    return ordering_domain{"copy", std::bit_cast<std::uint64_t>(this)};
  }

  std::uint64_t id = 0;
  copies::order order;
  std::array<detail::placement, 2> own = {}; ///< By `copy_side`: the ends that are the caller's.
  std::unique_ptr<detail::holder> source_owner = {};
  copy_plan* answer = nullptr;               ///< If it only plans.
  std::optional<payload_staged> stages = {}; ///< If no caller has posted it: what the node is told.
};

/// One node's hops of a copy. The copy planner lends the order until the leg has ended.
struct leg {
  const copies::order* order;
  std::optional<detail::placement> from; ///< Nothing if it is on `other`, or for a fill.
  std::optional<detail::placement> to;   ///< Nothing if it is on `other`.
  std::vector<copies::memory_id> buffers;
  peer other;
  std::uint64_t run; ///< No piece to or from `other` crosses a multiple of this, or of `step`.
  std::uint64_t step;
  std::shared_ptr<drivers::gpu> gpus;
};

// clang-format off

// To the copy service, and from it.
struct control_to { peer to; copies::control_message message; };
struct gpu_seen { std::shared_ptr<drivers::gpu> gpus; };
template <class Message> struct control_from { peer from; Message message; };
/// The peer takes no more control messages, and all that it has sent have been passed on.
struct peer_silent { peer id; std::string cause; bool is_lost; };

// To the planner on the initiator's own lane. The call and its memory are lent until the answer.
struct order_here { copy_operation* call; };
struct stop_awaiting { std::uint64_t id; }; ///< The other end has not answered by the deadline.

// To the copy pipeline, and from it.
struct start_leg { std::unique_ptr<leg> plan; };
struct stop_leg { std::uint64_t id; };
struct leg_started { std::uint64_t id; };  ///< The leg has its buffers.
struct leg_ended { std::uint64_t id; std::optional<copies::wire_fault> failure; };

// To a hop, and from it. Positions count the bytes of the stream.
struct start_hop { hop_task* task; };
struct stop_hop {};
struct filled { std::uint64_t position; bool is_end; };
struct emptied { std::uint64_t position; };
struct piece_moved { drivers::piece_outcome outcome; };

struct hop_ended { std::uint64_t id; std::optional<copies::wire_fault> failure; };

// To a channel.
struct move_piece { drivers::piece next; };
// clang-format on

} // namespace troupe::actors
