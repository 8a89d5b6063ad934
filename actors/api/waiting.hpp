// Blocking calls that wait for something other than a request.
#pragma once

#include <string_view>

#include <fmt/format.h>

#include "actors/api/engine.hpp"
#include "actors/runtime/blocking.hpp"

namespace troupe::detail {

/// Throws `errc::would_deadlock`, with `remedy` as its advice, where a thread must not block.
inline void require_may_wait(std::string_view call, std::string_view remedy) {
  if (actors::reasons_not_to_block != 0)
    throw error{errc::would_deadlock,
                fmt::format("{} would block an event-based actor; {}", call, remedy)};
}

/// Runs `home` until `over` holds. Throws an error that says `what` was awaited.
inline void await_condition(engine& home, actors::progress_engine::condition over, deadline limit,
                            std::string_view what) {
  if (over())
    return;
  require_may_wait("wait", "poll without waiting, or use a handler");
  if (home.progress().wait_until(over, limit.when()))
    return;
  const bool late = deadline::clock::now() >= limit.when();
  throw error{late ? errc::timed_out : errc::closed,
              fmt::format("rank {}: waiting for {} failed: {}", home.world()->rank, what,
                          late ? "its deadline passed" : "this node has been closed")};
}

} // namespace troupe::detail
