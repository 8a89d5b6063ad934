#pragma once

#include <chrono>
#include <cstdint>
#include <tuple>

#include <absl/container/btree_map.h>

#include "actors/runtime/address.hpp"

namespace troupe::actors {

/// A timer has run out. The cookie is the one that it was set with.
struct timeout {
  std::uint64_t cookie;
};

/// All the timers of a lane. Only the thread that has entered the lane may call.
class timers {
public:
  using clock = std::chrono::steady_clock;

  /// Sends `to` a `timeout` once `when` has passed. An actor cancels its timers before it ends.
  void set(clock::time_point when, address<timeout> to, std::uint64_t cookie = 0) {
    all_.emplace(key{when, to.actor(), cookie}, to);
    note_earliest();
  }

  /// Takes the arguments of `set`. Returns false if the `timeout` has been sent already.
  bool cancel(clock::time_point when, address<timeout> to, std::uint64_t cookie = 0) noexcept {
    const bool was_set = all_.erase(key{when, to.actor(), cookie}) != 0;
    note_earliest();
    return was_set;
  }

  /// `time_point::max()` if no timer is set.
  clock::time_point earliest() const noexcept { return earliest_; }

  void expire(clock::time_point now) noexcept {
    while (earliest_ <= now) {
      const auto due = all_.extract(all_.begin());
      note_earliest();
      due.mapped().send(timeout{std::get<std::uint64_t>(due.key())});
    }
  }

private:
  using key = std::tuple<clock::time_point, const pinned_actor*, std::uint64_t>;

  void note_earliest() noexcept { earliest_ = std::get<0>(all_.begin()->first); }

  /// A sentinel keeps the tree from emptying, which would free and reallocate its root.
  absl::btree_map<key, address<timeout>> all_{{key{clock::time_point::max(), nullptr, 0}, {}}};
  clock::time_point earliest_ = clock::time_point::max();
};

} // namespace troupe::actors
