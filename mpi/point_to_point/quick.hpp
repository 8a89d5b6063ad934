// The paths of an array of a predefined type on an intracommunicator. Each takes the name and the
// arguments of a C call, and jumps to the `general` binding with whatever is unusual or wrong. So
// it keeps next to nothing in registers while the engine works.
#pragma once

#include "mpi/communicators/communicator.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/point_to_point/request.hpp"
#include "mpi/point_to_point/status.hpp"

namespace troupe::mpi {

/// Waits for `handle` and frees it, if it is an ordinary receive that succeeds.
inline bool end_plain_receive(MPI_Request& handle, MPI_Status* wanted) {
  request_slot* const slot = requests.find(handle);
  if (slot == nullptr || !slot->is_plain() || slot->work.reports != operation::outcome::envelope)
    return false;
  try {
    const status message = slot->work.pending.wait();
    if (!is_ignored(wanted))
      set_envelope(wanted, message, slot->work.first_peer);
  } catch (const error&) {
    return false;
  }
  std::destroy_at(&slot->work.pending);
  std::construct_at(&slot->work.pending);
  requests.give_back(*slot);
  handle = MPI_REQUEST_NULL;
  return true;
}

namespace quick {

inline bool can_send(const route& to, MPI_Comm comm, const data& message, int rank, int tag) {
  return to.handle == comm && static_cast<unsigned>(rank) < to.size && tag >= 0 &&
         message.is_plain();
}

/// If the answer is yes, it also turns `MPI_ANY_SOURCE` in `rank` into `any_source`.
inline bool can_receive(const route& from, MPI_Comm comm, const data& message, int& rank, int tag) {
  if (from.handle != comm || tag < MPI_ANY_TAG || !message.is_plain())
    return false;
  if (static_cast<unsigned>(rank) < from.size) [[likely]]
    return true;
  if (rank != MPI_ANY_SOURCE || from.size == 0)
    return false;
  rank = any_source;
  return true;
}

inline tag_pattern pattern_for(std::int64_t tag) noexcept {
  return masked(static_cast<std::uint64_t>(tag), static_cast<std::uint64_t>(~tag >> 63));
}

template <auto general, class Count>
int send(const char* call, const void* address, Count count, MPI_Datatype type, int rank, int tag,
         MPI_Comm comm) {
  const route& to = route_for(comm);
  const data message{address, count, type};
  if (!can_send(to, comm, message, rank, tag)) [[unlikely]]
    return general(address, count, type, rank, tag, comm);
  // Only a failure reads the handle again, and a register for it would have to be saved.
  const volatile MPI_Comm owner = comm;
  try {
    to.ranks->send(rank, static_cast<unsigned>(tag), message.bytes()).wait();
    return MPI_SUCCESS;
  } catch (const std::exception& thrown) {
    return report(thrown, call, owner);
  }
}

template <auto general, class Count>
int isend(const char* call, const void* address, Count count, MPI_Datatype type, int rank, int tag,
          MPI_Comm comm, MPI_Request* made) {
  const route& to = route_for(comm);
  const data message{address, count, type};
  if (!can_send(to, comm, message, rank, tag) || made == nullptr) [[unlikely]]
    return general(address, count, type, rank, tag, comm, made);
  const volatile MPI_Comm owner = comm;
  *made = finished_send;
  try {
    request started = to.ranks->send(rank, static_cast<unsigned>(tag), message.bytes());
    if (!started.has_succeeded()) [[unlikely]]
      *made = track(std::move(started), owner);
    return MPI_SUCCESS;
  } catch (const std::exception& thrown) {
    return report(thrown, call, owner);
  }
}

template <auto general, class Count>
int recv(const char* call, void* address, Count count, MPI_Datatype type, int rank, int tag,
         MPI_Comm comm, MPI_Status* wanted) {
  const route& from = route_for(comm);
  const data message{address, count, type};
  if (wanted == nullptr || !can_receive(from, comm, message, rank, tag)) [[unlikely]]
    return general(address, count, type, rank, tag, comm, wanted);
  const volatile MPI_Comm owner = comm;
  try {
    request pending = from.ranks->recv(rank, pattern_for(tag), message.bytes());
    try {
      if (const status got = pending.wait(); !is_ignored(wanted))
        set_envelope(wanted, got, 0);
    } catch (const error&) {
      // A message that was truncated has a status too.
      finish({std::move(pending), 0}, wanted_status(wanted));
    }
    return MPI_SUCCESS;
  } catch (const std::exception& thrown) {
    return report(thrown, call, owner);
  }
}

template <auto general, class Count>
int irecv(const char* call, void* address, Count count, MPI_Datatype type, int rank, int tag,
          MPI_Comm comm, MPI_Request* made) {
  const route& from = route_for(comm);
  const data message{address, count, type};
  if (made == nullptr || !requests.has_ready_slot() || !can_receive(from, comm, message, rank, tag))
      [[unlikely]]
    return general(address, count, type, rank, tag, comm, made);
  request_slot& slot = requests.pop();
  slot.work.owner = comm;
  slot.work.first_peer = 0;
  slot.work.reports = operation::outcome::envelope;
  *made = slot.handle;
  try {
    // A free slot's request is empty, so there is nothing to drop.
    new (&slot.work.pending) request{from.ranks->recv(rank, pattern_for(tag), message.bytes())};
    return MPI_SUCCESS;
  } catch (const std::exception& thrown) {
    return report(thrown, call, slot.work.owner);
  }
}

template <auto general>
int wait(const char* /*call*/, MPI_Request* handle, MPI_Status* wanted) {
  if (handle == nullptr || wanted == nullptr) [[unlikely]]
    return general(handle, wanted);
  if (*handle != finished_send)
    return end_plain_receive(*handle, wanted) ? MPI_SUCCESS : general(handle, wanted);
  *handle = MPI_REQUEST_NULL;
  if (!is_ignored(wanted))
    set_empty(wanted);
  return MPI_SUCCESS;
}

} // namespace quick
} // namespace troupe::mpi
