// What a lane says to its polling actors.
#pragma once

#include <chrono>
#include <cstddef>

#include "actors/runtime/address.hpp"

namespace troupe::actors {

// clang-format off
struct poll {};   ///< It comes only when no message waits anywhere on the lane.
struct arm {};    ///< The lane is about to sleep. The answer is `progress_engine::sleep_at_most`, if any.
struct disarm {}; ///< It has woken up.
/// To an actor that has called `expect_answer`: a thread waits, and has nothing to do. A peer that
/// is polling answers within `patience`, besides the time on the wire.
struct unanswered { std::chrono::steady_clock::time_point now; std::chrono::nanoseconds patience; };
// clang-format on

/// A polling actor's entry in its lane's list of sources.
struct poll_source {
  subscriber<poll, arm, disarm> actor;
  int descriptor = -1;    ///< Becomes readable when an armed source has something.
  std::size_t demand = 0; ///< The actor is polled and armed only while this is not 0.
  int listened = -1;      ///< The descriptor by which it now wakes a progress thread, if any.
};

} // namespace troupe::actors
