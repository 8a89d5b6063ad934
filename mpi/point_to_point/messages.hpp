// Sends and receives of any kind.
#pragma once

#include "implementations.hpp"
#include "mpi/communicators/communicator.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/point_to_point/request.hpp"

namespace troupe::mpi {

// These check an argument, and give the engine's form of it. None takes `MPI_PROC_NULL`.
int source_in(const communicator& ranks, int source);
std::uint64_t sent_tag(int tag);
tag_pattern wanted_tag(int tag);

using message_start = operation(const data& message, int rank, int tag, communicator& ranks);

/// A persistent request for `begin`.
void persist(MPI_Request& made, message_start* begin, const data& message, int rank, int tag,
             communicator& ranks);

} // namespace troupe::mpi
