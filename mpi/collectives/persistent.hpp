// Persistent collectives.
#pragma once

#include <tuple>

#include "implementations.hpp"
#include "mpi/collectives/blocks.hpp"
#include "mpi/collectives/operators.hpp"
#include "mpi/communicators/communicator.hpp"
#include "mpi/point_to_point/request.hpp"

namespace troupe::mpi {

/// Turns the arguments of a collective into those that each of its starts takes, and keeps the
/// objects that they name, since the user may free those.
class kept_arguments {
public:
  /// Ranks may start persistent collectives in different orders, so each gets a duplicate.
  std::reference_wrapper<communicator> keep(communicator& ranks);
  std::reference_wrapper<reduce_op> keep(reduce_op& how);
  std::reference_wrapper<datatype> keep(datatype& type);
  data keep(const data& buffer);
  blocks keep(const blocks& buffer);

  template <class Plain>
  requires std::is_scalar_v<Plain> || std::same_as<Plain, integers> Plain keep(Plain value)
  noexcept { return value; }

  MPI_Request track(std::function<operation()> start, bool is_among_neighbors);

private:
  void keep_type(MPI_Datatype handle);

  std::vector<std::shared_ptr<object>> objects_;
  std::vector<const MPI_Datatype*> type_lists_;
  communicator* ranks_ = nullptr;
};

template <class Start, class... Arguments>
void persist_collective(MPI_Request& made, Start* start, Arguments&&... arguments) {
  kept_arguments held;
  bool is_among_neighbors = false;
  if constexpr (std::same_as<Start, decltype(start_neighbor_alltoallv)>)
    is_among_neighbors = start == start_neighbor_alltoallv;
  const std::tuple kept = std::tuple<decltype(held.keep(arguments))...>{held.keep(arguments)...};
  made = held.track([=] { return std::apply(start, kept); }, is_among_neighbors);
}

} // namespace troupe::mpi
