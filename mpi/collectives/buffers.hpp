// What the collectives of an intracommunicator have in common.
#pragma once

#include "mpi/communicators/communicator.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/point_to_point/operation.hpp"

namespace troupe::mpi {

/// The bytes of the two buffers of a call.
struct plain_buffers {
  std::span<const std::byte> in;
  std::span<std::byte> out;
};

/// Spares the commonest calls their layouts: those on an intracommunicator whose buffers are two
/// arrays of predefined types, with so many blocks. One with no blocks is not used, and may be
/// anything. It gives nothing for any other call, or for a buffer that is not valid.
inline std::optional<plain_buffers> plainly(const communicator& ranks, const data& sent,
                                            int sent_blocks, const data& received,
                                            int received_blocks) noexcept {
  if (ranks.is_inter() || (sent_blocks != 0 && !sent.is_plain()) ||
      (received_blocks != 0 && !received.is_plain()) ||
      (sent_blocks != 0 && received_blocks != 0 && sent.address == received.address))
    return std::nullopt;
  const auto all_of = [](const data& first, int blocks) {
    return std::span{first.address, first.bytes().size() * static_cast<std::size_t>(blocks)};
  };
  return plain_buffers{all_of(sent, sent_blocks), all_of(received, received_blocks)};
}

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
