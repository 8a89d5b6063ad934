#pragma once

#include <string_view>

#include <fmt/format.h>
#include <troupe/actors.hpp>

#include "actors/api/engine.hpp"

namespace troupe::detail {

/// Runs `home` until `over`. Throws an error that says `what` was awaited.
inline void await_condition(engine& home, actors::progress_engine::condition over, deadline limit,
                            std::string_view what) {
  if (over())
    return;
  require_may_block("wait");
  if (home.progress().wait_until(over, limit.when()))
    return;
  const bool late = deadline::clock::now() >= limit.when();
  throw error{late ? errc::timed_out : errc::closed,
              fmt::format("rank {}: waiting for {} failed: {}", home.world()->rank, what,
                          late ? "its deadline passed" : "this node has been closed")};
}

} // namespace troupe::detail
