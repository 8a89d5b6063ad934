#pragma once

#include "actors/services/copy/messages.hpp"
#include "actors/transport/lane_actor.hpp"

namespace troupe::actors {

/// The polling actor of one queue: the processor's, a file thread's, or a GPU's stream. It is
/// polled only while the queue has pieces.
class copy_channel : public lane_actor<move_piece, poll, arm> {
public:
  copy_channel(caf::actor_config& config, const environment& known,
               std::shared_ptr<drivers::copy_queue> queue)
      : lane_actor{config, known}, queue_{std::move(queue)}, source_{known.progress.add_source(
                                                                 {this})} {}

  void on(move_piece request);
  [[gnu::noinline]] void on(poll request);
  void on(arm request);

private:
  std::shared_ptr<drivers::copy_queue> queue_;
  poll_source& source_; ///< Its demand is the number of pieces.
  std::vector<drivers::piece_outcome> finished_;
};

} // namespace troupe::actors
