#include "mpi/topologies/topology.hpp"

#include "implementations.hpp"
#include "mpi/collectives/exchange.hpp"

namespace troupe::mpi {
namespace {

/// On a grid, a rank can be another's neighbour on both sides. So each direction has its slot, and
/// what is sent downwards comes from above.
template <class Sent>
operation exchange_with_neighbors(Sent sent, const blocks& received, communicator& ranks) {
  const topology& shape = topology_of(ranks);
  const bool is_grid = shape.kind == MPI_CART;
  exchange messages{ranks};
  for (int index = 0; const int rank : shape.sources) {
    messages.receive(rank, received.at(index), is_grid ? index ^ 1 : 0);
    ++index;
  }
  for (int index = 0; const int rank : shape.destinations) {
    messages.send(rank, sent(index), is_grid ? index : 0);
    ++index;
  }
  return messages.start();
}

} // namespace

const topology& topology_of(const communicator& ranks, int kind) {
  if (ranks.shape == nullptr || (kind != MPI_UNDEFINED && ranks.shape->kind != kind))
    refuse(MPI_ERR_TOPOLOGY, "{} has no topology of the kind that this call takes", ranks.label);
  return *ranks.shape;
}

MPI_Comm make_with_topology(communicator& parent, int size, topology shape, const char* call) {
  const std::uint64_t id = parent.intra().next_id();
  if (parent.rank() >= size)
    return MPI_COMM_NULL;
  const auto first = parent.local->members.begin();
  const auto made = parent.make_child(
      {id, size == parent.size() ? parent.local : make_group({first, first + size})}, call);
  made->shape = std::make_shared<const topology>(std::move(shape));
  return hand_out(made);
}

void give_list(std::span<const int> values, int room, int* to, const char* name) {
  const auto given = array_of(to, std::min<MPI_Count>(room, std::ssize(values)), name);
  std::copy_n(values.begin(), given.size(), given.begin());
}

void topo_test(communicator& ranks, int& kind) {
  kind = ranks.shape != nullptr ? ranks.shape->kind : MPI_UNDEFINED;
}

operation start_neighbor_allgatherv(const data& sent, const blocks& received, communicator& ranks) {
  return exchange_with_neighbors([&](int /*index*/) { return sent; }, received, ranks);
}

operation start_neighbor_allgather(const data& sent, const data& received, communicator& ranks) {
  return start_neighbor_allgatherv(sent, blocks{received}, ranks);
}

operation start_neighbor_alltoallv(const blocks& sent, const blocks& received,
                                   communicator& ranks) {
  return exchange_with_neighbors([&](int index) { return sent.at(index); }, received, ranks);
}

operation start_neighbor_alltoall(const data& sent, const data& received, communicator& ranks) {
  return start_neighbor_alltoallv(blocks{sent}, blocks{received}, ranks);
}

} // namespace troupe::mpi
