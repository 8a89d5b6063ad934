// The ways into a job.
#pragma once

#include <troupe/node.hpp>

#include "drivers/control/job.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// Takes this process's session by the first way that applies: the application's allgather, the
/// join address, `troupe run`, PMIx, or a job of one. Throws `errc::cannot_join`.
job_session open_session(const protocols::settings& settings, const node_options& options);

/// Whether `open_session` has a launcher or an address to go by.
bool is_launched(const protocols::settings& settings);

} // namespace troupe::drivers
