#pragma once

#include "mpi/launch/job.hpp"

namespace troupe::mpi::launch {

/// Starts an agent for each share, forwards input, output and signals until all have ended, and
/// returns the status of the first that has failed. `self` is the path of mpiexec.
int run_on_hosts(const job& wanted, const std::vector<host_share>& shares, int ranks,
                 const std::string& self);

} // namespace troupe::mpi::launch
