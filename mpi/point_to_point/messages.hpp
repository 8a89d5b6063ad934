// Sends and receives. The inline functions are the path of an array of a predefined type, and go
// straight into the bindings. Whatever is unusual or wrong takes the general path.
#pragma once

#include "implementations.hpp"
#include "mpi/communicators/communicator.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/point_to_point/request.hpp"
#include "mpi/point_to_point/status.hpp"

namespace troupe::mpi {

// These check an argument, and give the engine's form of it. None takes `MPI_PROC_NULL`.
int source_in(const communicator& ranks, int source);
std::uint64_t sent_tag(int tag);
tag_pattern wanted_tag(int tag);

using message_start = operation(const data& message, int rank, int tag, communicator& ranks);

/// A persistent request for `begin`.
void persist(MPI_Request& made, message_start* begin, const data& message, int rank, int tag,
             communicator& ranks);

// The general paths. Their arguments fit registers, so a call costs the inline paths nothing.
void send_slowly(const void* address, MPI_Count count, MPI_Datatype type, int rank, int tag,
                 communicator& ranks);
void recv_slowly(data message, int rank, int tag, communicator& ranks, MPI_Status* status);
MPI_Request start_slowly(message_start* begin, data message, int rank, int tag,
                         communicator& ranks);
void wait_slowly(MPI_Request& handle, MPI_Status* status);

inline bool names_peer(const communicator& ranks, int rank) noexcept {
  return static_cast<unsigned>(rank) < static_cast<unsigned>(ranks.peers);
}

[[gnu::always_inline]] inline void send(const data& message, int rank, int tag,
                                        communicator& ranks) {
  if (!message.is_plain() || !names_peer(ranks, rank) || tag < 0) [[unlikely]]
    return send_slowly(message.address, message.count, message.type, rank, tag, ranks);
  ranks.ranks.send(ranks.first_peer + rank, static_cast<unsigned>(tag), message.bytes()).wait();
}

[[gnu::always_inline]] inline void isend(const data& message, int rank, int tag,
                                         communicator& ranks, MPI_Request& made) {
  if (!message.is_plain() || !names_peer(ranks, rank) || tag < 0) [[unlikely]]
    return void(made = start_slowly(start_send, data{message}, rank, tag, ranks));
  request started =
      ranks.ranks.send(ranks.first_peer + rank, static_cast<unsigned>(tag), message.bytes());
  if (started.has_succeeded()) [[likely]]
    made = finished_send;
  else
    made = track(std::move(started), ranks.handle);
}

inline bool is_plain_receive(const data& message, int rank, int tag, const communicator& ranks) {
  return message.is_plain() && (names_peer(ranks, rank) || rank == MPI_ANY_SOURCE) &&
         tag >= MPI_ANY_TAG;
}

[[gnu::always_inline]] inline request post_plain_receive(const data& message, int rank, int tag,
                                                         const communicator& ranks) {
  return ranks.ranks.recv(rank >= 0 ? ranks.first_peer + rank : any_source,
                          tag >= 0 ? tag_pattern{static_cast<unsigned>(tag)} : any_tag,
                          message.bytes());
}

[[gnu::always_inline]] inline void recv(const data& message, int rank, int tag, communicator& ranks,
                                        MPI_Status* wanted) {
  if (!is_plain_receive(message, rank, tag, ranks)) [[unlikely]]
    return recv_slowly(data{message}, rank, tag, ranks, wanted);
  request pending = post_plain_receive(message, rank, tag, ranks);
  try {
    set_envelope(wanted, pending.wait(), ranks.first_peer);
  } catch (const error&) {
    finish({std::move(pending), ranks.first_peer}, wanted);
  }
}

[[gnu::always_inline]] inline void irecv(const data& message, int rank, int tag,
                                         communicator& ranks, MPI_Request& made) {
  if (!is_plain_receive(message, rank, tag, ranks)) [[unlikely]]
    return void(made = start_slowly(start_recv, data{message}, rank, tag, ranks));
  request_slot& slot = requests.take();
  slot.work.owner = ranks.handle;
  slot.work.first_peer = ranks.first_peer;
  slot.work.reports = operation::outcome::envelope;
  made = slot.handle;
  // A free slot's request is empty, so there is nothing to drop.
  new (&slot.work.pending) request{post_plain_receive(message, rank, tag, ranks)};
}

[[gnu::always_inline]] inline void wait(MPI_Request& handle, MPI_Status* wanted) {
  if (handle == finished_send) {
    handle = MPI_REQUEST_NULL;
    return set_empty(wanted);
  }
  request_slot* const slot = requests.find(handle);
  if (slot == nullptr || !slot->is_plain() || slot->work.reports != operation::outcome::envelope)
    return wait_slowly(handle, wanted);
  try {
    set_envelope(wanted, slot->work.pending.wait(), slot->work.first_peer);
  } catch (const error&) {
    return wait_slowly(handle, wanted);
  }
  slot->work.pending = {};
  requests.give_back(*slot);
  handle = MPI_REQUEST_NULL;
}

} // namespace troupe::mpi
