#pragma once

#include "mpi/communicators/communicator.hpp"

namespace troupe::mpi {

/// A communicator's grid or graph. Ranks are never reordered.
struct topology {
  int kind; ///< `MPI_CART`, `MPI_GRAPH` or `MPI_DIST_GRAPH`.

  // This rank's neighbours, in the order of their blocks.
  std::vector<int> sources = {};
  std::vector<int> destinations = {};

  // Of `MPI_CART`.
  std::vector<int> dimensions = {};
  std::vector<int> periods = {};

  // Of `MPI_GRAPH`.
  std::vector<int> index = {};
  std::vector<int> edges = {};

  // Of `MPI_DIST_GRAPH`.
  bool is_weighted = false;
  std::vector<int> source_weights = {};
  std::vector<int> destination_weights = {};
};

/// Refuses unless `ranks` has a topology, and one of `kind` if that is given.
const topology& topology_of(const communicator& ranks, int kind = MPI_UNDEFINED);

/// A communicator of the first `size` ranks of `parent`, with `shape`.
MPI_Comm make_with_topology(communicator& parent, int size, topology shape, const char* call);

/// Writes the start of `values` to a caller's array that has `room`.
void give_list(std::span<const int> values, int room, int* to, const char* name);

} // namespace troupe::mpi
