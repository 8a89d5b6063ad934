#pragma once

#include <array>
#include <mutex>
#include <optional>

#include <troupe/driver.hpp>

namespace troupe::drivers {

/// Lets as many threads into a driver as its `reentrance` allows.
class driver_lock {
public:
  explicit driver_lock(reentrance_level level) noexcept : level_{level} {}

  /// Whether a thread that blocks inside can hold up another.
  bool excludes() const noexcept { return level_ != reentrance_level::concurrent; }

  /// Held for one call, which sends on `track` if one is given.
  [[nodiscard]] std::unique_lock<std::mutex> enter(std::optional<track_id> track = {}) {
    if (!excludes())
      return {};
    fair_mutex& chosen = track && level_ == reentrance_level::per_track
                             ? mutexes_[1 + track->index() % (mutexes_.size() - 1)]
                             : mutexes_[0];
    // Without `queue`, a helper thread that blocks over and over would starve the lane.
    const std::lock_guard first_in_queue{chosen.queue};
    return std::unique_lock{chosen.inside};
  }

private:
  struct fair_mutex {
    std::mutex queue;
    std::mutex inside;
  };

  reentrance_level level_;
  std::array<fair_mutex, 1 + 32> mutexes_;
};

} // namespace troupe::drivers
