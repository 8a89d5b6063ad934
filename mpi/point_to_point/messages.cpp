#include "mpi/point_to_point/messages.hpp"

#include "mpi/datatypes/packing.hpp"
#include "mpi/fault_tolerance/wildcards.hpp"

namespace troupe::mpi {
namespace {

operation start_any_send(const layout& memory, int rank, int tag, const communicator& ranks,
                         bool is_synchronous = false) {
  if (rank == MPI_PROC_NULL)
    return {};
  const int destination = ranks.peer_at(rank);
  // Only a span can leave without a request of the engine's.
  if (memory.contiguous())
    return {ranks.ranks.send(destination, sent_tag(tag), memory.block_at(0),
                             {.synchronous = is_synchronous})};
  return {ranks.ranks.send(destination, sent_tag(tag), memory, {.synchronous = is_synchronous})};
}

/// For a call that starts a receive first, and could not take that back.
void check_destination(int rank, int tag, const communicator& ranks) {
  if (rank == MPI_PROC_NULL)
    return;
  ranks.peer_at(rank);
  sent_tag(tag);
}

} // namespace

int source_in(const communicator& ranks, int source) {
  return source == MPI_ANY_SOURCE ? any_source : ranks.peer_at(source);
}

std::uint64_t sent_tag(int tag) {
  if (tag < 0)
    refuse(MPI_ERR_TAG, "the tag is {}, but must not be negative", tag);
  return static_cast<std::uint64_t>(tag);
}

tag_pattern wanted_tag(int tag) {
  return tag == MPI_ANY_TAG ? any_tag : sent_tag(tag);
}

operation start_send(const data& message, int rank, int tag, communicator& ranks) {
  ranks.open_route();
  return start_any_send(message.memory(), rank, tag, ranks);
}

operation start_ssend(const data& message, int rank, int tag, communicator& ranks) {
  return start_any_send(message.memory(), rank, tag, ranks, true);
}

operation start_recv(const data& message, int rank, int tag, communicator& ranks) {
  ranks.open_route();
  const layout memory = message.memory();
  if (rank == MPI_PROC_NULL) {
    operation nothing;
    nothing.reports = operation::outcome::no_process;
    return nothing;
  }
  const int source = source_in(ranks, rank);
  if (source == any_source && needs_watching(ranks)) {
    operation started{ranks.ranks.recv(source, wanted_tag(tag), memory, {.survive_loss = true}),
                      ranks.first_peer};
    started.details().watched = share(ranks);
    return started;
  }
  if (memory.contiguous())
    return {ranks.ranks.recv(source, wanted_tag(tag), memory.block_at(0)), ranks.first_peer};
  return {ranks.ranks.recv(source, wanted_tag(tag), memory), ranks.first_peer};
}

void persist(MPI_Request& made, message_start* begin, const data& message, int rank, int tag,
             communicator& ranks) {
  message.memory();
  if (begin != start_recv) {
    check_destination(rank, tag, ranks);
  } else if (rank != MPI_PROC_NULL) {
    source_in(ranks, rank);
    wanted_tag(tag);
  }
  // The user may free both of these.
  auto* const type = try_find<datatype>(message.type);
  made =
      track(persistence{[=, held = share(ranks), kept = type != nullptr ? share(*type) : nullptr] {
              return begin(message, rank, tag, *held);
            }},
            ranks.handle);
}

void sendrecv(const data& sent, int destination, int send_tag, const data& received, int source,
              int receive_tag, communicator& ranks, MPI_Status* status) {
  const layout memory = sent.memory();
  check_destination(destination, send_tag, ranks);
  operation receive = start_recv(received, source, receive_tag, ranks);
  operation send = start_any_send(memory, destination, send_tag, ranks);
  std::error_code outcome;
  send.pending.wait(outcome);
  // A source that lives would wait for the receive, whatever has become of the destination.
  if (!outcome || outcome == errc::peer_lost)
    finish(std::move(receive), status);
  finish(std::move(send));
}

operation start_sendrecv(const data& sent, int destination, int send_tag, const data& received,
                         int source, int receive_tag, communicator& ranks) {
  const layout memory = sent.memory();
  check_destination(destination, send_tag, ranks);
  operation both = start_recv(received, source, receive_tag, ranks);
  both.details().others.push_back(start_any_send(memory, destination, send_tag, ranks).pending);
  return both;
}

operation start_sendrecv_replace(const data& message, int destination, int send_tag, int source,
                                 int receive_tag, communicator& ranks) {
  check_destination(destination, send_tag, ranks);
  buffer copy = packed(message.memory());
  operation both = start_recv(message, source, receive_tag, ranks);
  if (destination != MPI_PROC_NULL)
    both.details().others.push_back(
        ranks.ranks.send(ranks.peer_at(destination), sent_tag(send_tag), std::move(copy)));
  return both;
}

} // namespace troupe::mpi
