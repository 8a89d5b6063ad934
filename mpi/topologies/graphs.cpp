// Graph topologies, whole and distributed.

#include <numeric>

#include "implementations.hpp"
#include "mpi/topologies/topology.hpp"

namespace troupe::mpi {
namespace {

std::vector<int> list_of(const int* first, MPI_Count count, const char* name) {
  const auto all = array_of(first, count, name);
  return {all.begin(), all.end()};
}

std::vector<int> ranks_in(const int* first, MPI_Count count, const char* name, int size) {
  std::vector<int> ranks = list_of(first, count, name);
  for (const int each : ranks)
    if (each < 0 || each >= size)
      refuse(MPI_ERR_RANK, "{} has {}, but the graph has ranks 0 to {}", name, each, size - 1);
  return ranks;
}

std::vector<int> weights_in(const int* first, MPI_Count count) {
  if (first == MPI_UNWEIGHTED)
    return std::vector<int>(static_cast<std::size_t>(count));
  std::vector<int> weights =
      list_of(first != MPI_WEIGHTS_EMPTY ? first : nullptr, count, "weights");
  if (const auto least = std::ranges::min_element(weights); least != weights.end() && *least < 0)
    refuse(MPI_ERR_ARG, "a weight is {}", *least);
  return weights;
}

std::span<const int> neighbors_in(const topology& graph, int rank) {
  const auto node = static_cast<std::size_t>(rank);
  return {graph.edges.begin() + (rank == 0 ? 0 : graph.index[node - 1]),
          graph.edges.begin() + graph.index[node]};
}

void require_room_for(int nodes, const communicator& ranks) {
  if (nodes < 0 || nodes > ranks.size())
    refuse(MPI_ERR_ARG, "{} has {} ranks, and so no graph of {}", ranks.label, ranks.size(), nodes);
}

/// An edge, as it is sent to the rank at one of its ends.
struct edge_end {
  int other;
  int weight;
  int is_incoming;
};

std::vector<edge_end> exchange_edges(const std::vector<std::vector<edge_end>>& by_rank,
                                     const group& ranks) {
  std::vector<edge_end> sent;
  std::vector<std::int64_t> sent_counts;
  for (const auto& each : by_rank) {
    sent.insert(sent.end(), each.begin(), each.end());
    sent_counts.push_back(std::ssize(each));
  }
  const auto counts = ranks.alltoall(std::vector{sent_counts}).take();
  std::vector<edge_end> received(
      static_cast<std::size_t>(std::reduce(counts.begin(), counts.end())));
  ranks.alltoallv(sent, sent_counts, received, counts).wait();
  return received;
}

} // namespace

void graph_create(communicator& parent, int nodes, const int* index, const int* edges,
                  bool /*may_reorder*/, MPI_Comm& made) {
  require_room_for(nodes, parent);
  topology graph{.kind = MPI_GRAPH, .index = list_of(index, nodes, "index")};
  if (!std::ranges::is_sorted(graph.index) || (nodes != 0 && graph.index.front() < 0))
    refuse(MPI_ERR_ARG, "its index must not fall, or be negative");
  graph.edges = ranks_in(edges, nodes != 0 ? graph.index.back() : 0, "edges", nodes);
  if (parent.rank() < nodes) {
    const auto own = neighbors_in(graph, parent.rank());
    graph.sources = graph.destinations = {own.begin(), own.end()};
  }
  made = make_with_topology(parent, nodes, std::move(graph), "MPI_Graph_create");
}

void graph_map(communicator& ranks, int nodes, const int* /*index*/, const int* /*edges*/,
               int& rank) {
  require_room_for(nodes, ranks);
  rank = ranks.rank() < nodes ? ranks.rank() : MPI_UNDEFINED;
}

void graphdims_get(communicator& ranks, int& nodes, int& edges) {
  edges = static_cast<int>(topology_of(ranks, MPI_GRAPH).edges.size());
  nodes = ranks.size();
}

void graph_get(communicator& ranks, int index_room, int edge_room, int* index, int* edges) {
  give_list(topology_of(ranks, MPI_GRAPH).index, index_room, index, "index");
  give_list(topology_of(ranks, MPI_GRAPH).edges, edge_room, edges, "edges");
}

void graph_neighbors_count(communicator& ranks, int rank, int& count) {
  count = static_cast<int>(neighbors_in(topology_of(ranks, MPI_GRAPH), ranks.peer_at(rank)).size());
}

void graph_neighbors(communicator& ranks, int rank, int room, int* neighbors) {
  give_list(neighbors_in(topology_of(ranks, MPI_GRAPH), ranks.peer_at(rank)), room, neighbors,
            "neighbors");
}

void dist_graph_create_adjacent(communicator& parent, int source_count, const int* sources,
                                const int* source_weights, int destination_count,
                                const int* destinations, const int* destination_weights,
                                const hints& /*given_hints*/, bool /*may_reorder*/,
                                MPI_Comm& made) {
  made = make_with_topology(
      parent, parent.size(),
      {.kind = MPI_DIST_GRAPH,
       .sources = ranks_in(sources, source_count, "sources", parent.size()),
       .destinations = ranks_in(destinations, destination_count, "destinations", parent.size()),
       .is_weighted = source_weights != MPI_UNWEIGHTED,
       .source_weights = weights_in(source_weights, source_count),
       .destination_weights = weights_in(destination_weights, destination_count)},
      "MPI_Dist_graph_create_adjacent");
}

void dist_graph_create(communicator& parent, int count, const int* sources, const int* degrees,
                       const int* destinations, const int* weights, const hints& /*given_hints*/,
                       bool /*may_reorder*/, MPI_Comm& made) {
  std::vector<int> from;
  for (const int* degree = array_of(degrees, count, "degrees").data();
       const int source : ranks_in(sources, count, "sources", parent.intra().size()))
    from.insert(from.end(), static_cast<std::size_t>(counted(*degree++, "a degree")), source);
  const std::vector<int> to =
      ranks_in(destinations, std::ssize(from), "destinations", parent.size());
  const std::vector<int> weight = weights_in(weights, std::ssize(from));
  std::vector<std::vector<edge_end>> by_rank(static_cast<std::size_t>(parent.size()));
  for (std::size_t edge = 0; edge < from.size(); ++edge) {
    by_rank[static_cast<std::size_t>(from[edge])].push_back({to[edge], weight[edge], 0});
    by_rank[static_cast<std::size_t>(to[edge])].push_back({from[edge], weight[edge], 1});
  }
  topology graph{.kind = MPI_DIST_GRAPH, .is_weighted = weights != MPI_UNWEIGHTED};
  for (const edge_end& each : exchange_edges(by_rank, parent.ranks)) {
    (each.is_incoming != 0 ? graph.sources : graph.destinations).push_back(each.other);
    (each.is_incoming != 0 ? graph.source_weights : graph.destination_weights)
        .push_back(each.weight);
  }
  made = make_with_topology(parent, parent.size(), std::move(graph), "MPI_Dist_graph_create");
}

void dist_graph_neighbors_count(communicator& ranks, int& sources, int& destinations,
                                bool& is_weighted) {
  const topology& graph = topology_of(ranks, MPI_DIST_GRAPH);
  sources = static_cast<int>(graph.sources.size());
  destinations = static_cast<int>(graph.destinations.size());
  is_weighted = graph.is_weighted;
}

void dist_graph_neighbors(communicator& ranks, int source_room, int* sources, int* source_weights,
                          int destination_room, int* destinations, int* destination_weights) {
  const topology& graph = topology_of(ranks, MPI_DIST_GRAPH);
  const auto wants = [&](const int* weights) {
    return graph.is_weighted && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY;
  };
  give_list(graph.sources, source_room, sources, "sources");
  give_list(graph.destinations, destination_room, destinations, "destinations");
  if (wants(source_weights))
    give_list(graph.source_weights, source_room, source_weights, "sourceweights");
  if (wants(destination_weights))
    give_list(graph.destination_weights, destination_room, destination_weights, "destweights");
}

} // namespace troupe::mpi
