// What the collectives of an intracommunicator have in common.
#pragma once

#include "mpi/datatypes/datatype.hpp"
#include "mpi/point_to_point/operation.hpp"

namespace troupe::mpi {

/// Calls `start(in, out)` with spans if it can, since the engine starts a call on those sooner.
template <class Start>
operation start_with(const layout& in, const layout& out, Start start) {
  if (in.contiguous() && out.contiguous())
    return {start(in.block_at(0), out.block_at(0))};
  return {start(in, out)};
}

/// The memory of `count` blocks that are each like `first`.
inline layout memory_of_blocks(const data& first, int count) {
  return data{first.address, product_of(counted(first.count, "a count"), count), first.type}
      .memory();
}

/// The memory of `sent`, which is a buffer of its own.
inline layout distinct_memory(const data& sent, const void* received) {
  layout memory = sent.memory();
  if (sent.address == received && received != nullptr && memory.size() != 0)
    refuse(MPI_ERR_BUFFER, "it sends from the buffer into which it receives; use MPI_IN_PLACE");
  return memory;
}

} // namespace troupe::mpi
