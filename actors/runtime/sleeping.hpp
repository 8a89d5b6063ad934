#pragma once

namespace troupe::actors {

/// Whether this thread sleeps in a wait. Only a signal's handler that has interrupted it sees that.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool is_asleep_in_wait = false;

} // namespace troupe::actors
