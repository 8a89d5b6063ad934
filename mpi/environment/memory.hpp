// MPI_Alloc_mem.
#pragma once

#include <cstddef>
#include <span>

namespace troupe::mpi {

/// Whether all of `memory` has come from `MPI_Alloc_mem`, so that ranks on this host can map it.
bool is_from_alloc_mem(std::span<const std::byte> memory);

} // namespace troupe::mpi
