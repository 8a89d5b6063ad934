// Persistent collectives.
#pragma once

#include <optional>
#include <tuple>

#include "implementations.hpp"
#include "mpi/collectives/blocks.hpp"
#include "mpi/collectives/operators.hpp"
#include "mpi/communicators/communicator.hpp"
#include "mpi/point_to_point/request.hpp"

namespace troupe::mpi {

/// Turns the arguments of a collective into those that each of its starts takes. It keeps the
/// objects that they name, and copies their arrays, since the user may free those.
class kept_arguments {
public:
  explicit kept_arguments(bool is_among_neighbors) noexcept
      : is_among_neighbors_{is_among_neighbors} {}

  /// Each argument is shown first, since the last ones say how long the arrays are.
  void see(communicator& ranks) noexcept { ranks_ = &ranks; }
  void see(int root) noexcept { root_ = root; }
  void see(const blocks& /*buffer*/) noexcept { ++blocks_left_; }
  template <class Other>
  void see(const Other& /*argument*/) noexcept {}

  /// Ranks may start persistent collectives in different orders, so each gets a duplicate.
  std::reference_wrapper<communicator> keep(communicator& ranks);
  std::reference_wrapper<reduce_op> keep(reduce_op& how);
  std::reference_wrapper<datatype> keep(datatype& type);
  data keep(const data& buffer);
  blocks keep(blocks buffer);

  template <std::integral Count>
  integers keep(const Count* counts) {
    return copy(counts, static_cast<std::size_t>(ranks_->size()));
  }

  template <class Plain>
  Plain keep(Plain value) noexcept requires std::is_convertible_v<Plain, int> ||
      std::is_void_v<std::remove_pointer_t<Plain>> {
    return value;
  }

  MPI_Request track(std::function<operation()> start);

private:
  std::size_t length_of_next_blocks();
  integers copy(integers array, std::size_t length);
  void keep_type(MPI_Datatype handle);

  std::vector<std::shared_ptr<const void>> kept_;
  communicator* ranks_ = nullptr;
  std::optional<int> root_;
  int blocks_left_ = 0;
  bool is_among_neighbors_;
};

template <class Start, class... Arguments>
void persist_collective(MPI_Request& made, Start* start, Arguments&&... arguments) {
  const auto is = [&]<class Other>(Other* other) {
    if constexpr (std::same_as<Start, Other>)
      return start == other;
    return false;
  };
  kept_arguments held{is(start_neighbor_alltoallv) || is(start_neighbor_allgatherv)};
  (held.see(arguments), ...);
  const std::tuple kept = std::tuple<decltype(held.keep(arguments))...>{held.keep(arguments)...};
  made = held.track([=] { return std::apply(start, kept); });
}

} // namespace troupe::mpi
