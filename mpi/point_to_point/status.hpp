#pragma once

#include <cstring>

#include <troupe/request.hpp>

#include "mpi/objects/arguments.hpp"

namespace troupe::mpi {

/// It also says that the operation was not cancelled.
inline void set_bytes(MPI_Status& status, std::uint64_t bytes) noexcept {
  status.count_lo = static_cast<int>(bytes);
  status.count_hi_and_cancelled = static_cast<int>(bytes >> 32 << 1);
}

// These leave `MPI_ERROR` alone, as the standard wants of calls that complete one operation.

inline void set_envelope(MPI_Status* wanted, const status& message, int first_peer) noexcept {
  if (wanted == nullptr)
    return;
  wanted->MPI_SOURCE = message.source - first_peer;
  wanted->MPI_TAG = static_cast<int>(message.tag);
  set_bytes(*wanted, message.bytes);
}

inline void set_empty(MPI_Status* wanted, int source = MPI_ANY_SOURCE) noexcept {
  set_envelope(wanted, {source, static_cast<std::uint64_t>(MPI_ANY_TAG), 0}, 0);
}

/// A status is five integers in every language.
template <class From, class To>
void copy_status(const From* from, To* to) {
  if (is_ignored(reinterpret_cast<const MPI_Status*>(from)) ||
      is_ignored(reinterpret_cast<const MPI_Status*>(to)))
    refuse(MPI_ERR_ARG, "MPI_STATUS_IGNORE cannot be converted");
  std::memcpy(&out(to, "the new status"), &out(from, "the status"), sizeof(MPI_Status));
}

} // namespace troupe::mpi
