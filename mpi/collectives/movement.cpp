// The collectives that only move data. On an intracommunicator each is one of the engine's.

#include "implementations.hpp"
#include "mpi/collectives/buffers.hpp"
#include "mpi/collectives/exchange.hpp"
#include "mpi/datatypes/packing.hpp"

namespace troupe::mpi {
namespace {

bool is_root(const communicator& ranks, int root) {
  return ranks.peer_at(root, MPI_ERR_ROOT) == ranks.rank();
}

/// What a rank gives to a gather, in which its own block of the result is `own`.
layout contribution(const data& sent, const data& own) {
  return sent.is_in_place() ? own.memory() : distinct_memory(sent, own.address);
}

operation gather_across(const data& sent, const blocks& received, int root, communicator& ranks) {
  exchange messages{ranks};
  return (root == MPI_ROOT ? messages.receive_from_each(received) : messages.send(root, sent))
      .start();
}

operation scatter_across(const blocks& sent, const data& received, int root, communicator& ranks) {
  exchange messages{ranks};
  return (root == MPI_ROOT ? messages.send_to_each(sent) : messages.receive(root, received))
      .start();
}

/// In place, the root's own block goes where it is. If the engine would unpack it there, it gets a
/// scratch buffer instead, since the root's buffer may be read-only.
template <class Start>
operation scatter_from_root(const layout& all, const data& own, const data& received, Start start) {
  if (!received.is_in_place())
    return start_with(all, distinct_memory(received, own.address), start);
  if (all.contiguous())
    return start_with(all, own.memory(), start);
  return {start(all, buffer{own.memory().size()})};
}

[[gnu::noinline]] operation start_any_bcast(const data& message, int root, communicator& ranks) {
  if (ranks.is_inter()) {
    exchange messages{ranks};
    return (root == MPI_ROOT ? messages.send_to_all(message) : messages.receive(root, message))
        .start();
  }
  ranks.peer_at(root, MPI_ERR_ROOT);
  return start_with({}, message.memory(), [&](const auto& /*in*/, const auto& out) {
    return ranks.ranks.broadcast(root, out);
  });
}

[[gnu::noinline]] operation start_any_gather(const data& sent, const data& received, int root,
                                             communicator& ranks) {
  if (ranks.is_inter())
    return gather_across(sent, blocks{received}, root, ranks);
  const auto start = [&](const auto& in, const auto& out) {
    return ranks.ranks.gather(root, in, out);
  };
  if (!is_root(ranks, root))
    return start_with(sent.memory(), {}, start);
  const layout all = memory_of_blocks(received, ranks.size());
  return start_with(contribution(sent, blocks{received}.at(root)), all, start);
}

[[gnu::noinline]] operation start_any_scatter(const data& sent, const data& received, int root,
                                              communicator& ranks) {
  if (ranks.is_inter())
    return scatter_across(blocks{sent}, received, root, ranks);
  const auto start = [&](const auto& in, auto&& out) -> request {
    return ranks.ranks.scatter(root, in, std::forward<decltype(out)>(out));
  };
  if (!is_root(ranks, root))
    return start_with({}, received.memory(), start);
  const layout all = memory_of_blocks(sent, ranks.size());
  return scatter_from_root(all, blocks{sent}.at(root), received, start);
}

[[gnu::noinline]] operation start_any_allgather(const data& sent, const data& received,
                                                communicator& ranks) {
  if (ranks.is_inter())
    return exchange{ranks}.receive_from_each(blocks{received}).send_to_all(sent).start();
  const layout all = memory_of_blocks(received, ranks.size());
  return start_with(
      contribution(sent, blocks{received}.at(ranks.rank())), all,
      [&](const auto& in, const auto& out) { return ranks.ranks.allgather(in, out); });
}

[[gnu::noinline]] operation start_any_alltoall(const data& sent, const data& received,
                                               communicator& ranks) {
  if (ranks.is_inter())
    return start_alltoallv(blocks{sent}, blocks{received}, ranks);
  const layout all = memory_of_blocks(received, ranks.size());
  if (!sent.is_in_place())
    distinct_memory(sent, received.address);
  return start_with(sent.is_in_place() ? all : memory_of_blocks(sent, ranks.size()), all,
                    [&](const auto& in, const auto& out) { return ranks.ranks.alltoall(in, out); });
}

/// As `plainly`, for a call with counts: the bytes of `all` if this rank `uses` that, whose counts
/// go to `sizes`. `own` is its other buffer.
std::optional<std::span<std::byte>> plain_blocks(const communicator& ranks, const blocks& all,
                                                 bool uses, const data& own, counts& sizes) {
  if (ranks.is_inter() || !own.is_plain())
    return std::nullopt;
  if (!uses)
    return std::span<std::byte>{};
  const auto whole = all.adjoining(ranks.peers, sizes);
  // The general path tells a buffer that is given twice from one that lies beside the other.
  return whole && (own.address < whole->data() || own.address >= whole->data() + whole->size())
             ? whole
             : std::nullopt;
}

[[gnu::noinline]] operation start_any_gatherv(const data& sent, const blocks& received, int root,
                                              communicator& ranks) {
  if (ranks.is_inter())
    return gather_across(sent, received, root, ranks);
  const auto start = [&](const auto& in, const auto& out) {
    return ranks.ranks.gatherv(root, in, out, ranks.received_counts);
  };
  if (!is_root(ranks, root))
    return start_with(sent.memory(), {}, start);
  const layout all = received.joined(ranks.size(), ranks.received_counts);
  return start_with(contribution(sent, received.at(root)), all, start);
}

[[gnu::noinline]] operation start_any_scatterv(const blocks& sent, const data& received, int root,
                                               communicator& ranks) {
  if (ranks.is_inter())
    return scatter_across(sent, received, root, ranks);
  const auto start = [&](const auto& in, auto&& out) -> request {
    return ranks.ranks.scatterv(root, in, ranks.sent_counts, std::forward<decltype(out)>(out));
  };
  if (!is_root(ranks, root))
    return start_with({}, received.memory(), start);
  const layout all = sent.joined(ranks.size(), ranks.sent_counts);
  return scatter_from_root(all, sent.at(root), received, start);
}

[[gnu::noinline]] operation start_any_allgatherv(const data& sent, const blocks& received,
                                                 communicator& ranks) {
  if (ranks.is_inter())
    return exchange{ranks}.receive_from_each(received).send_to_all(sent).start();
  const layout all = received.joined(ranks.size(), ranks.received_counts);
  return start_with(contribution(sent, received.at(ranks.rank())), all,
                    [&](const auto& in, const auto& out) {
                      return ranks.ranks.allgatherv(in, out, ranks.received_counts);
                    });
}

[[gnu::noinline]] operation start_any_alltoallv(const blocks& sent, const blocks& received,
                                                communicator& ranks) {
  if (ranks.is_inter())
    return exchange{ranks}.receive_from_each(received).send_to_each(sent).start();
  const counts& taken = ranks.received_counts;
  const layout to = received.joined(ranks.size(), ranks.received_counts);
  if (sent.all.is_in_place())
    return {ranks.ranks.alltoallv(packed(to), taken, to, taken)};
  const layout from = sent.joined(ranks.size(), ranks.sent_counts);
  if (from.size() != 0 && to.size() != 0 && from.block_at(0).data() == to.block_at(0).data())
    refuse(MPI_ERR_BUFFER, "it sends from the buffer into which it receives; use MPI_IN_PLACE");
  return start_with(from, to, [&](const auto& in, const auto& out) {
    return ranks.ranks.alltoallv(in, ranks.sent_counts, out, taken);
  });
}

} // namespace

operation start_barrier(communicator& ranks) {
  return {ranks.ranks.barrier()};
}

[[gnu::flatten]] operation start_bcast(const data& message, int root, communicator& ranks) {
  if (!ranks.is_inter() && message.is_plain())
    return {ranks.ranks.broadcast(ranks.peer_at(root, MPI_ERR_ROOT), message.bytes())};
  return start_any_bcast(message, root, ranks);
}

[[gnu::flatten]] operation start_gather(const data& sent, const data& received, int root,
                                        communicator& ranks) {
  if (const auto plain = plainly(ranks, sent, 1, received, root == ranks.rank() ? ranks.peers : 0))
    return {ranks.ranks.gather(ranks.peer_at(root, MPI_ERR_ROOT), plain->in, plain->out)};
  return start_any_gather(sent, received, root, ranks);
}

[[gnu::flatten]] operation start_gatherv(const data& sent, const blocks& received, int root,
                                         communicator& ranks) {
  if (const auto all =
          plain_blocks(ranks, received, root == ranks.rank(), sent, ranks.received_counts))
    return {ranks.ranks.gatherv(ranks.peer_at(root, MPI_ERR_ROOT), sent.bytes(), *all,
                                ranks.received_counts)};
  return start_any_gatherv(sent, received, root, ranks);
}

[[gnu::flatten]] operation start_scatter(const data& sent, const data& received, int root,
                                         communicator& ranks) {
  if (const auto plain = plainly(ranks, sent, root == ranks.rank() ? ranks.peers : 0, received, 1))
    return {ranks.ranks.scatter(ranks.peer_at(root, MPI_ERR_ROOT), plain->in, plain->out)};
  return start_any_scatter(sent, received, root, ranks);
}

[[gnu::flatten]] operation start_scatterv(const blocks& sent, const data& received, int root,
                                          communicator& ranks) {
  if (const auto all = plain_blocks(ranks, sent, root == ranks.rank(), received, ranks.sent_counts))
    return {ranks.ranks.scatterv(ranks.peer_at(root, MPI_ERR_ROOT), *all, ranks.sent_counts,
                                 received.bytes())};
  return start_any_scatterv(sent, received, root, ranks);
}

[[gnu::flatten]] operation start_allgather(const data& sent, const data& received,
                                           communicator& ranks) {
  if (const auto plain = plainly(ranks, sent, 1, received, ranks.peers))
    return {ranks.ranks.allgather(plain->in, plain->out)};
  return start_any_allgather(sent, received, ranks);
}

[[gnu::flatten]] operation start_allgatherv(const data& sent, const blocks& received,
                                            communicator& ranks) {
  if (const auto all = plain_blocks(ranks, received, true, sent, ranks.received_counts))
    return {ranks.ranks.allgatherv(sent.bytes(), *all, ranks.received_counts)};
  return start_any_allgatherv(sent, received, ranks);
}

[[gnu::flatten]] operation start_alltoall(const data& sent, const data& received,
                                          communicator& ranks) {
  if (const auto plain = plainly(ranks, sent, ranks.peers, received, ranks.peers))
    return {ranks.ranks.alltoall(plain->in, plain->out)};
  return start_any_alltoall(sent, received, ranks);
}

[[gnu::flatten]] operation start_alltoallv(const blocks& sent, const blocks& received,
                                           communicator& ranks) {
  if (!ranks.is_inter() && !sent.all.is_in_place())
    if (const auto from = sent.adjoining(ranks.peers, ranks.sent_counts))
      if (const auto to = received.adjoining(ranks.peers, ranks.received_counts);
          to && to->data() != from->data())
        return {ranks.ranks.alltoallv(*from, ranks.sent_counts, *to, ranks.received_counts)};
  return start_any_alltoallv(sent, received, ranks);
}

} // namespace troupe::mpi
