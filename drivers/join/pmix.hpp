#pragma once

#include "drivers/control/job.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// Whether a PMIx server, such as mpirun's or Slurm's, has started this process.
bool has_pmix();

/// Joins that server's job. Throws `errc::cannot_join`.
job_session join_by_pmix(const protocols::settings& settings);

} // namespace troupe::drivers
