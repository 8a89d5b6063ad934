#include "mpi/point_to_point/messages.hpp"

namespace troupe::mpi {
namespace {

/// An `MPI_Message`. Its null is a request's, so it takes a kind that the ABI leaves free.
struct matched_message : object {
  static constexpr handle_kind kind{0x3c000000, MPI_ERR_REQUEST, "message"};

  matched_message(claimed_message found, const communicator& ranks)
      : claimed{std::move(found)}, owner{ranks.handle}, first_peer{ranks.first_peer} {}

  claimed_message claimed;
  int owner;
  int first_peer;
};

MPI_Message keep(claimed_message found, const communicator& ranks, MPI_Status* status) {
  set_envelope(status, found.envelope, ranks.first_peer);
  return hand_out(*make<matched_message>(std::move(found), ranks));
}

} // namespace

void probe(int source, int tag, communicator& ranks, MPI_Status* status) {
  if (source == MPI_PROC_NULL)
    return set_empty(status, source);
  set_envelope(status, ranks.ranks.probe(source_in(ranks, source), wanted_tag(tag)).wait(),
               ranks.first_peer);
}

void iprobe(int source, int tag, communicator& ranks, bool& flag, MPI_Status* status) {
  flag = source == MPI_PROC_NULL;
  if (flag)
    return set_empty(status, source);
  const auto found = ranks.ranks.try_probe(source_in(ranks, source), wanted_tag(tag));
  flag = found.has_value();
  if (found)
    set_envelope(status, *found, ranks.first_peer);
}

void mprobe(int source, int tag, communicator& ranks, MPI_Message& made, MPI_Status* status) {
  made = MPI_MESSAGE_NO_PROC;
  if (source == MPI_PROC_NULL)
    return set_empty(status, source);
  made = keep(ranks.ranks.claim(source_in(ranks, source), wanted_tag(tag)).take(), ranks, status);
}

void improbe(int source, int tag, communicator& ranks, bool& flag, MPI_Message& made,
             MPI_Status* status) {
  flag = source == MPI_PROC_NULL;
  if (flag)
    return mprobe(source, tag, ranks, made, status);
  auto found = ranks.ranks.try_claim(source_in(ranks, source), wanted_tag(tag));
  flag = found.has_value();
  made = found ? keep(std::move(*found), ranks, status) : MPI_MESSAGE_NULL;
}

operation start_mrecv(const data& message, MPI_Message& handle) {
  const layout memory = message.memory();
  operation started;
  started.reports = operation::outcome::no_process;
  if (handle != MPI_MESSAGE_NO_PROC) {
    const auto& found = find<matched_message>(handle);
    started = {found.claimed.recv(memory), found.first_peer};
    started.owner = found.owner;
    free_handle<matched_message>(handle);
  }
  handle = MPI_MESSAGE_NULL;
  return started;
}

} // namespace troupe::mpi
