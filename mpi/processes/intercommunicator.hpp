// Intercommunicators between ranks that may be of different jobs.
#pragma once

#include <functional>

#include "mpi/communicators/communicator.hpp"
#include "mpi/processes/starting.hpp"

namespace troupe::mpi {

/// The two sides of the group that `merge` makes from `own`. Unless the engine blames a rank, its
/// errors get `error_class`.
std::shared_ptr<communicator>
intercommunicator_from(communicator& own, int error_class, const char* call,
                       const std::function<group(const group&)>& merge);

/// Makes the parent communicator, if this job has been spawned.
void join_parents();

} // namespace troupe::mpi
