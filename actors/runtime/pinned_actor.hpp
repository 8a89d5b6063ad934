#pragma once

#include <cstdint>

#include "actors/runtime/caf_seam.hpp"
#include "protocols/wire.hpp"

namespace troupe::actors {

class lane;

/// A typed CAF actor that only its lane runs.
class pinned_actor : public seam::pinned_base {
public:
  pinned_actor(caf::actor_config& config, lane& home);

  lane& home() const noexcept { return home_; }

  /// What fails when one of its handlers throws. If neither is set, every link of the lane fails.
  struct responsibility {
    std::optional<peer> link = {};
    std::optional<protocols::service_id> service = {};
  };

  virtual responsibility responsible_for() const noexcept { return {}; }

private:
  friend lane;

  behavior_type make_behavior() final;

  lane& home_;
  std::uint32_t holds_ = 0; ///< Counts its running handler and its queued messages.
};

} // namespace troupe::actors
