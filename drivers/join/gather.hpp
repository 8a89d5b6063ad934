#pragma once

#include <troupe/node.hpp>

#include "drivers/control/job.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// Identifies this process's network namespace among those of all machines.
std::uint64_t host_identity();

/// Makes a job, in two rounds of `with`. Its key follows from `secret` and from random bytes of
/// rank 0's, so one of the two must be hidden from strangers. Throws `errc::cannot_join`.
job_session gather_session(const job_exchange& with, const job_key& secret,
                           const protocols::program_label& label,
                           const protocols::settings& settings);

} // namespace troupe::drivers
