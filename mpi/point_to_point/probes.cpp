#include "mpi/fault_tolerance/wildcards.hpp"
#include "mpi/point_to_point/messages.hpp"
#include "mpi/point_to_point/status.hpp"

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

/// Returns what `post`, which takes a source and options, has posted, once that has finished.
template <class Post>
auto await_probe(int source, communicator& ranks, Post post) {
  const bool is_watched = source == MPI_ANY_SOURCE && needs_watching(ranks);
  auto pending = post(source_in(ranks, source), recv_options{.survive_loss = is_watched});
  if (is_watched)
    await_or_withdraw(pending, ranks);
  return pending;
}

/// The engine refuses a look at any source once for each loss, and so is asked again.
template <class Look>
auto look_once(int source, communicator& ranks, Look look) {
  for (;;) {
    try {
      auto found = look(source_in(ranks, source));
      if (!found && source == MPI_ANY_SOURCE && ranks.failures.has_any() &&
          ranks.failures.has_unacknowledged())
        refuse_wildcard(MPIX_ERR_PROC_FAILED, ranks);
      return found;
    } catch (const error& thrown) {
      const std::optional<peer> lost = thrown.identity();
      if (source != MPI_ANY_SOURCE || thrown.code() != errc::peer_lost || !lost)
        throw;
      ranks.failures.add_failed(*lost);
    }
  }
}

} // namespace

void probe(int source, int tag, communicator& ranks, MPI_Status* status) {
  if (source == MPI_PROC_NULL)
    return set_empty(status, source);
  const auto post = [&](int from, const recv_options& options) {
    return ranks.ranks.probe(from, wanted_tag(tag), options);
  };
  set_envelope(status, await_probe(source, ranks, post).wait(), ranks.first_peer);
}

void iprobe(int source, int tag, communicator& ranks, bool& flag, MPI_Status* status) {
  flag = source == MPI_PROC_NULL;
  if (flag)
    return set_empty(status, source);
  const auto found = look_once(
      source, ranks, [&](int from) { return ranks.ranks.try_probe(from, wanted_tag(tag)); });
  flag = found.has_value();
  if (found)
    set_envelope(status, *found, ranks.first_peer);
}

void mprobe(int source, int tag, communicator& ranks, MPI_Message& made, MPI_Status* status) {
  made = MPI_MESSAGE_NO_PROC;
  if (source == MPI_PROC_NULL)
    return set_empty(status, source);
  const auto post = [&](int from, const recv_options& options) {
    return ranks.ranks.claim(from, wanted_tag(tag), options);
  };
  made = keep(await_probe(source, ranks, post).take(), ranks, status);
}

void improbe(int source, int tag, communicator& ranks, bool& flag, MPI_Message& made,
             MPI_Status* status) {
  flag = source == MPI_PROC_NULL;
  if (flag)
    return mprobe(source, tag, ranks, made, status);
  auto found = look_once(source, ranks,
                         [&](int from) { return ranks.ranks.try_claim(from, wanted_tag(tag)); });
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
