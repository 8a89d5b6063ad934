// The paths of an array of a predefined type on an intracommunicator. Each takes the arguments of a
// C call, and jumps to the `general` binding with whatever is unusual or wrong. So it keeps next to
// nothing in registers while the engine works.
#pragma once

#include "mpi/communicators/communicator.hpp"
#include "mpi/datatypes/datatype.hpp"
#include "mpi/point_to_point/request.hpp"
#include "mpi/point_to_point/status.hpp"

namespace troupe::mpi::quick {

/// No predefined type has more than 64 bytes, so a message's length then fits a status's low word.
inline constexpr std::uint64_t count_limit = 1 << 26;

template <class Count>
bool is_short_array(const void* address, Count count, MPI_Datatype type) noexcept {
  // In this order, the compiler does not join two tests into one that takes more instructions.
  return reinterpret_cast<std::intptr_t>(address) > 0 &&
         tables.plain_types[quick_tables::place_of(type)] == type &&
         static_cast<std::make_unsigned_t<Count>>(count) < count_limit;
}

template <class Count>
std::span<std::byte> bytes_of(const void* address, Count count, MPI_Datatype type) noexcept {
  const unsigned bytes =
      static_cast<unsigned>(count) * tables.type_sizes[quick_tables::place_of(type)];
  return {static_cast<std::byte*>(const_cast<void*>(address)), bytes};
}

inline bool has_route(MPI_Comm comm) noexcept {
  return tables.handles[quick_tables::place_of(comm)].load(std::memory_order_acquire) == comm;
}

inline bool names_one_message(MPI_Comm comm, int rank, int tag) noexcept {
  return static_cast<unsigned>(rank) < tables.sizes[quick_tables::place_of(comm)] && tag >= 0;
}

inline const group& group_for(MPI_Comm comm) noexcept {
  return *tables.groups[quick_tables::place_of(comm)];
}

/// Whether the engine's own wildcards will do for a receive that names no one message.
inline bool takes_wildcards(MPI_Comm comm, int rank, int tag, bool blocks) {
  const communicator& ranks = *tables.owners[quick_tables::place_of(comm)];
  if (rank != MPI_ANY_SOURCE)
    return tag == MPI_ANY_TAG && names_one_message(comm, rank, 0);
  return tag >= MPI_ANY_TAG && !ranks.failures.has_any() && (blocks || !ranks.outlives_losses);
}

inline int wanted_rank(int rank) noexcept {
  return rank != MPI_ANY_SOURCE ? rank : any_source;
}

inline tag_pattern wanted_tags(int tag) noexcept {
  return tag != MPI_ANY_TAG ? static_cast<unsigned>(tag) : any_tag;
}

// What is rare is out of line, since its registers would be saved on every call. The first three
// report the exception that is being handled.
[[gnu::cold]] int report_current(const char* call, MPI_Comm owner);
[[gnu::cold]] int report_receive(const char* call, MPI_Comm owner, MPI_Status* wanted);
[[gnu::cold]] int report_unposted(const char* call, request_slot& slot);
void keep_send(MPI_Comm owner, request started, MPI_Request& made);

/// Waits for a Sendrecv's send. If its destination has failed, the receive still runs to its end,
/// since a source that lives would wait for it.
void finish_send(request& leaving, request& coming);

// A volatile value stays on the stack, and so needs no register while the engine works.

template <class Receive>
int receive(const char* call, MPI_Comm comm, MPI_Status* const volatile& wanted,
            Receive until_done) {
  const volatile MPI_Comm owner = comm;
  try {
    const status got = until_done();
    if (MPI_Status* const to = wanted; !is_ignored(to)) {
      to->count_lo = static_cast<int>(got.bytes);
      to->count_hi_and_cancelled = 0;
      to->MPI_SOURCE = got.source;
      to->MPI_TAG = static_cast<int>(got.tag);
    }
    return MPI_SUCCESS;
  } catch (...) {
    return report_receive(call, owner, wanted);
  }
}

template <class Post>
int start_receive(const char* call, MPI_Comm owner, MPI_Request& made, Post post) {
  request_slot& slot = request_table::pop();
  slot.work.owner = owner;
  made = slot.own_handle;
  try {
    // A free slot's request is empty, so there is nothing to drop.
    new (&slot.work.pending) request{post()};
    return MPI_SUCCESS;
  } catch (...) {
    return report_unposted(call, slot);
  }
}

template <auto general, const char* const& call, class Count>
int send(const void* address, Count count, MPI_Datatype type, int rank, int tag, MPI_Comm comm) {
  if (!has_route(comm) || !names_one_message(comm, rank, tag) ||
      !is_short_array(address, count, type)) [[unlikely]]
    return general(address, count, type, rank, tag, comm);
  const volatile MPI_Comm owner = comm;
  try {
    group_for(comm).send(rank, static_cast<unsigned>(tag), bytes_of(address, count, type)).wait();
    return MPI_SUCCESS;
  } catch (...) {
    return report_current(call, owner);
  }
}

template <auto general, const char* const& call, class Count>
int isend(const void* address, Count count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
          MPI_Request* made) {
  if (made == nullptr || !has_route(comm) || !names_one_message(comm, rank, tag) ||
      !is_short_array(address, count, type)) [[unlikely]]
    return general(address, count, type, rank, tag, comm, made);
  const volatile MPI_Comm owner = comm;
  *made = finished_send;
  try {
    request started =
        group_for(comm).send(rank, static_cast<unsigned>(tag), bytes_of(address, count, type));
    if (!started.has_succeeded()) [[unlikely]]
      keep_send(owner, std::move(started), *made);
    return MPI_SUCCESS;
  } catch (...) {
    return report_current(call, owner);
  }
}

template <auto general, const char* const& call, class Count>
[[gnu::noinline, gnu::flatten]] int recv_wildcard(void* address, Count count, MPI_Datatype type,
                                                  int rank, int tag, MPI_Comm comm,
                                                  MPI_Status* wanted) {
  if (!takes_wildcards(comm, rank, tag, true))
    return general(address, count, type, rank, tag, comm, wanted);
  return receive(call, comm, wanted, [&] {
    return group_for(comm).recv_wait(wanted_rank(rank), wanted_tags(tag),
                                     bytes_of(address, count, type));
  });
}

template <auto general, const char* const& call, class Count>
int recv(void* address, Count count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
         MPI_Status* wanted) {
  if (wanted == nullptr || !has_route(comm) || !is_short_array(address, count, type)) [[unlikely]]
    return general(address, count, type, rank, tag, comm, wanted);
  if (!names_one_message(comm, rank, tag)) [[unlikely]]
    return recv_wildcard<general, call>(address, count, type, rank, tag, comm, wanted);
  return receive(call, comm, wanted, [&] {
    return group_for(comm).recv_wait(rank, static_cast<unsigned>(tag),
                                     bytes_of(address, count, type));
  });
}

template <auto general, const char* const& call, class Count>
int sendrecv(const void* from, Count sent, MPI_Datatype sent_type, int destination, int send_tag,
             void* into, Count received, MPI_Datatype received_type, int source, int receive_tag,
             MPI_Comm comm, MPI_Status* wanted) {
  if (wanted == nullptr || !has_route(comm) || !names_one_message(comm, destination, send_tag) ||
      !names_one_message(comm, source, receive_tag) || !is_short_array(from, sent, sent_type) ||
      !is_short_array(into, received, received_type)) [[unlikely]]
    return general(from, sent, sent_type, destination, send_tag, into, received, received_type,
                   source, receive_tag, comm, wanted);
  return receive(call, comm, wanted, [&] {
    const group& ranks = group_for(comm);
    // The send goes first, since its peer waits. It may need the receive in order to finish.
    request leaving =
        ranks.send(destination, static_cast<unsigned>(send_tag), bytes_of(from, sent, sent_type));
    request coming = ranks.recv(source, static_cast<unsigned>(receive_tag),
                                bytes_of(into, received, received_type));
    if (!leaving.has_succeeded())
      finish_send(leaving, coming);
    return coming.wait();
  });
}

template <auto general, const char* const& call, class Count>
[[gnu::noinline, gnu::flatten]] int irecv_wildcard(void* address, Count count, MPI_Datatype type,
                                                   int rank, int tag, MPI_Comm comm,
                                                   MPI_Request* made) {
  if (!takes_wildcards(comm, rank, tag, false))
    return general(address, count, type, rank, tag, comm, made);
  return start_receive(call, comm, *made, [&] {
    return group_for(comm).recv(wanted_rank(rank), wanted_tags(tag),
                                bytes_of(address, count, type));
  });
}

template <auto general, const char* const& call, class Count>
int irecv(void* address, Count count, MPI_Datatype type, int rank, int tag, MPI_Comm comm,
          MPI_Request* made) {
  if (made == nullptr || !has_route(comm) || !is_short_array(address, count, type) ||
      !request_table::has_ready_slot()) [[unlikely]]
    return general(address, count, type, rank, tag, comm, made);
  if (!names_one_message(comm, rank, tag)) [[unlikely]]
    return irecv_wildcard<general, call>(address, count, type, rank, tag, comm, made);
  return start_receive(call, comm, *made, [&] {
    return group_for(comm).recv(rank, static_cast<unsigned>(tag), bytes_of(address, count, type));
  });
}

/// Waits for `handle` and frees it, if it is a send that has finished in its call, or an ordinary
/// receive that succeeds. `wanted` may be `MPI_STATUS_IGNORE`.
inline bool end_plain(MPI_Request& handle, MPI_Status* wanted) {
  if (handle == finished_send) {
    if (!is_ignored(wanted))
      set_empty(wanted);
    handle = MPI_REQUEST_NULL;
    return true;
  }
  request_slot* const slot = requests.find(handle);
  if (slot == nullptr || !slot->is_plain_receive())
    return false;
  try {
    if (const status got = slot->work.pending.wait(); !is_ignored(wanted))
      set_envelope(wanted, got, 0);
  } catch (const error&) {
    return false;
  }
  std::destroy_at(&slot->work.pending);
  std::construct_at(&slot->work.pending);
  requests.give_back(*slot);
  handle = MPI_REQUEST_NULL;
  return true;
}

template <auto general, const char* const& call>
int wait(MPI_Request* handle, MPI_Status* wanted) {
  return handle != nullptr && wanted != nullptr && end_plain(*handle, wanted)
             ? MPI_SUCCESS
             : general(handle, wanted);
}

/// The engine's request, if `handle` is an ordinary one that has not finished.
inline request* unfinished_plain(MPI_Request handle) noexcept {
  request_slot* const slot = requests.find(handle);
  return slot != nullptr && slot->work.more == nullptr && !slot->work.pending.has_finished()
             ? &slot->work.pending
             : nullptr;
}

// Programs test in their inner loops, and nearly always in vain. These two take that case.

template <auto general, const char* const& call>
int test(MPI_Request* handle, int* flag, MPI_Status* wanted) {
  request* const pending = handle != nullptr ? unfinished_plain(*handle) : nullptr;
  if (pending == nullptr || flag == nullptr || wanted == nullptr || pending->test())
    return general(handle, flag, wanted);
  *flag = 0;
  return MPI_SUCCESS;
}

template <auto general, const char* const& call>
int testany(int count, MPI_Request* handles, int* index, int* flag, MPI_Status* wanted) {
  request* last = nullptr;
  for (int next = 0; handles != nullptr && next < count; ++next)
    if (handles[next] != MPI_REQUEST_NULL && (last = unfinished_plain(handles[next])) == nullptr)
      break;
  // If the poll finishes another than the last, the next call finds it.
  if (last == nullptr || index == nullptr || flag == nullptr || wanted == nullptr || last->test())
    return general(count, handles, index, flag, wanted);
  *index = MPI_UNDEFINED;
  *flag = 0;
  return MPI_SUCCESS;
}

} // namespace troupe::mpi::quick
