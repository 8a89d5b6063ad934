#pragma once

#include <cstdint>

#include "actors/runtime/caf_seam.hpp"

namespace troupe::actors {

class lane;

/// A typed CAF actor that only its lane runs.
class pinned_actor : public seam::handle::base {
public:
  pinned_actor(caf::actor_config& config, lane& home) : seam::handle::base{config}, home_{home} {}

  using caf::abstract_actor::enqueue;
  seam::enqueue_result enqueue(caf::mailbox_element_ptr element, seam::context* sender) final;
  void launch(seam::context* spawner, bool lazy, bool hide) final;

  lane& home() const noexcept { return home_; }

private:
  friend lane;

  behavior_type make_behavior() final;

  lane& home_;
  std::uint32_t holds_ = 0; ///< Its running handler, and its messages in the lane's queue.
};

} // namespace troupe::actors
