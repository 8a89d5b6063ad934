#pragma once

#include <deque>

#include "actors/services/copy/messages.hpp"
#include "actors/transport/lane_actor.hpp"

namespace troupe::actors {

class hop;

/// What the copy pipeline lends a hop, until the hop has ended.
struct hop_task {
  /// This node's half of a hop between nodes.
  struct half {
    peer other;
    std::uint64_t run;
    bool sends;
    operation::time_point due; ///< The deadline of the caller whose memory it moves.
  };

  std::uint64_t copy;
  drivers::hop_work work;
  std::optional<std::uint64_t> bytes; ///< Nothing for objects, whose last piece is a short one.
  std::uint64_t step;
  std::optional<half> crossing = {};
  copy_channel* by = nullptr; ///< Null for a hop between nodes.
  hop* before = nullptr;
  hop* after = nullptr;
};

/// Moves a copy's stream over one hop, a few pieces at a time, as far as the buffers at its two
/// sides allow. Idle hops are pooled.
class hop : public service_actor<start_hop, stop_hop, filled, emptied, piece_moved, transfer_done> {
public:
  hop(caf::actor_config& config, const service_context& transport, copy_pipeline* pipeline)
      : service_actor{config, transport}, pipeline_{pipeline} {}

  void on(start_hop start);
  void on(stop_hop request);
  void on(filled stream);
  void on(emptied stream);
  void on(piece_moved piece);
  void on(transfer_done piece);

private:
  struct in_flight {
    std::uint64_t begin;
    std::uint64_t end;
    transfer* crossing = nullptr;
    bool is_done = false;
  };

  void advance();
  std::optional<std::uint64_t> next_end() const noexcept;
  void cross(in_flight& piece);
  void note_done(std::uint64_t begin, std::uint64_t end);
  void stop(copies::wire_fault why);

  copy_pipeline* pipeline_;
  hop_task* task_ = nullptr; ///< Null once it has ended.
  std::deque<in_flight> pieces_;
  std::size_t window_ = 0;
  std::uint64_t length_ = 0; ///< These four are positions in the stream.
  std::uint64_t started_ = 0;
  std::uint64_t readable_ = 0;
  std::uint64_t writable_ = 0;
  bool is_finished_ = false;
  std::optional<copies::wire_fault> failure_;
};

} // namespace troupe::actors
