#include "mpi/collectives/persistent.hpp"

#include "mpi/topologies/topology.hpp"

namespace troupe::mpi {

std::reference_wrapper<communicator> kept_arguments::keep(communicator& ranks) {
  ranks_ = &ranks;
  const auto own = ranks.fork("a persistent collective of " + ranks.label);
  objects_.push_back(own);
  return *own;
}

std::reference_wrapper<reduce_op> kept_arguments::keep(reduce_op& how) {
  objects_.push_back(share(how));
  return how;
}

std::reference_wrapper<datatype> kept_arguments::keep(datatype& type) {
  keep_type(type.handle);
  return type;
}

data kept_arguments::keep(const data& buffer) {
  keep_type(buffer.type);
  return buffer;
}

blocks kept_arguments::keep(const blocks& buffer) {
  keep_type(buffer.all.type);
  type_lists_.push_back(buffer.all.is_in_place() ? nullptr : buffer.types);
  return buffer;
}

MPI_Request kept_arguments::track(std::function<operation()> start, bool is_among_neighbors) {
  // Only the two alltoallw have lists of types: first those that they send, and then the others.
  for (std::size_t index = 0; index < type_lists_.size(); ++index) {
    auto length = static_cast<std::size_t>(ranks_->peers);
    if (is_among_neighbors)
      length =
          (index == 0 ? topology_of(*ranks_).destinations : topology_of(*ranks_).sources).size();
    for (std::size_t at = 0; type_lists_[index] != nullptr && at < length; ++at)
      keep_type(type_lists_[index][at]);
  }
  return mpi::track(
      persistence{[held = std::move(objects_), start = std::move(start)] { return start(); }},
      ranks_->handle);
}

/// One that only the root uses may be anything elsewhere.
void kept_arguments::keep_type(MPI_Datatype handle) {
  if (auto* const type = try_find<datatype>(handle))
    objects_.push_back(share(*type));
}

} // namespace troupe::mpi
