#pragma once

namespace troupe::actors {

/// Not 0 while this thread runs a lane, or belongs to CAF's scheduler. Others would wait for it.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local int reasons_not_to_block = 0;

} // namespace troupe::actors
