// Troupe's own API beside MPI, in a program that links Troupe's MPI library. See docs/mpi.md.
#pragma once

#include <mpi.h>
#include <troupe/troupe.hpp>

namespace troupe::mpi {

/// The ranks of `ranks`, with tags and collectives of their own. It is not collective, and every
/// call gives the same group. That of an intercommunicator has both sides. Throws `troupe::error`.
group group_of(MPI_Comm ranks);

/// The node on which MPI runs, for streams and lanes. Throws `errc::closed` before `MPI_Init` and
/// after `MPI_Finalize`.
node& node_in_use();

/// Has MPI run on a node that the application has made, as it must for actors. Call it before
/// `MPI_Init`. The node must outlive MPI, and `MPI_Finalize` leaves it open.
void use_node(node& applications);

} // namespace troupe::mpi
