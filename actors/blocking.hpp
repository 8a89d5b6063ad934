#pragma once

namespace troupe::actors {

/// Not 0 if this thread belongs to CAF's scheduler, or runs a user's code on a lane.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local int reasons_not_to_block = 0;

} // namespace troupe::actors
