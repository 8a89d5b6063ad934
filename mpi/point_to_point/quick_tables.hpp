#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include <mpi.h>
#include <troupe/group.hpp>

namespace troupe::mpi {

struct communicator;
struct request_slot;

/// All that the paths of quick.hpp look up. As arrays in one object, each takes one instruction.
struct quick_tables {
  /// A handle's place is its low byte. A free place has a handle whose low byte leads elsewhere.
  static std::size_t place_of(int handle) noexcept { return static_cast<std::uint8_t>(handle); }

  // The intracommunicators that have found their places free. A thread reads only the entries of a
  // handle that it finds, and those were written before the handle.
  std::array<std::atomic<MPI_Comm>, 256> handles{1};
  std::array<unsigned, 256> sizes{};
  std::array<const group*, 256> groups{};
  std::array<const communicator*, 256> owners{};

  std::array<MPI_Datatype, 256> plain_types{1}; ///< The predefined ones whose items are one block.
  std::array<unsigned, 256> type_sizes{};
  request_slot* free_slots = nullptr; ///< Empty once threads share the requests.
};

inline constinit quick_tables tables;

} // namespace troupe::mpi
