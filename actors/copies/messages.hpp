// What the actors of planned copies say to each other.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "actors/messages.hpp"
#include "drivers/copies/queue.hpp"
#include "protocols/copies/words.hpp"

namespace troupe::actors {

struct hop_task;

/// What an operation has when it is a copy.
struct copy_call {
  copies::order order;
  std::array<detail::placement, 2> own = {}; ///< By `copy_side`: the ends that are the caller's.
  std::unique_ptr<detail::holder> source_owner = {};
  copy_plan* answer = nullptr; ///< If it only plans.
};

/// One node's hops of a copy. The porter lends the order until the leg has ended.
struct leg {
  const copies::order* order;
  std::optional<detail::placement> from; ///< Nothing if it is on `other`, or for a fill.
  std::optional<detail::placement> to;   ///< Nothing if it is on `other`.
  std::vector<copies::memory_id> buffers;
  peer other;
  std::uint64_t run; ///< These two cut the pieces that cross to it, or from it.
  std::uint64_t step;
  std::shared_ptr<drivers::gpu> gpus;
};

// clang-format off

// To the herald, and from it.
struct say { peer to; copies::word word; };
struct word_moved { peer with; operation* op; };
template <class Word> struct heard { peer from; Word word; };
/// A word has not reached it, or none will; and all that it has said has been passed on.
struct peer_silent { peer id; std::string cause; bool is_lost; };

// To the porter of the orderer's own lane. The call and its memory are lent until the answer.
struct order_here { copy_call* call; };

// To the foreman, and from it.
struct start_leg { std::unique_ptr<leg> plan; };
struct stop_leg { std::uint64_t id; };
struct leg_started { std::uint64_t id; };  ///< It has its buffers.
struct leg_ended { std::uint64_t id; std::optional<copies::setback> failure; };

// To a hop, and from it. Positions count the bytes of the stream.
struct start_hop { hop_task* task; };
struct stop_hop {};
struct filled { std::uint64_t position; bool is_end; };
struct drained { std::uint64_t position; };
struct piece_moved { drivers::piece_outcome outcome; };
struct piece_crossed { operation* op; };
struct hop_ended { std::uint64_t id; std::optional<copies::setback> failure; };

// To a channel.
struct move_piece { drivers::piece next; };

// clang-format on

} // namespace troupe::actors
