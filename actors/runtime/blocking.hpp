#pragma once

namespace troupe::actors {

/// Not 0 if this thread belongs to CAF's scheduler, or runs a user's code on a lane.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local int reasons_not_to_block = 0;

/// Whether this thread is one of the workers of CAF's scheduler.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool on_scheduler = false;

/// Marks a scope in which an engine actor may run a user's code, even just a destructor.
class users_code {
public:
  users_code() noexcept { ++reasons_not_to_block; }
  users_code(const users_code&) = delete;
  users_code& operator=(const users_code&) = delete;
  ~users_code() { --reasons_not_to_block; }
};

} // namespace troupe::actors
