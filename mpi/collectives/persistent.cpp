#include "mpi/collectives/persistent.hpp"

#include "mpi/topologies/topology.hpp"

namespace troupe::mpi {

std::reference_wrapper<communicator> kept_arguments::keep(communicator& ranks) {
  const auto own = ranks.fork("a persistent collective of " + ranks.label);
  own->ranks.revoke_with(ranks.ranks);
  kept_.insert(kept_.end(), {own, share(ranks)});
  return *own;
}

std::reference_wrapper<reduce_op> kept_arguments::keep(reduce_op& how) {
  kept_.push_back(share(how));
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

blocks kept_arguments::keep(blocks buffer) {
  const std::size_t length = length_of_next_blocks();
  if (buffer.all.is_in_place() || length == 0)
    return buffer;
  keep_type(buffer.all.type);
  buffer.lengths = copy(buffer.lengths, length);
  buffer.starts = copy(buffer.starts, length);
  if (buffer.has_types) {
    const auto given = array_of(buffer.types, static_cast<MPI_Count>(length), "the datatypes");
    const auto types = std::make_shared<std::vector<MPI_Datatype>>(given.begin(), given.end());
    kept_.push_back(types);
    buffer.types = types->data();
    for (const MPI_Datatype each : given)
      keep_type(each);
  }
  return buffer;
}

MPI_Request kept_arguments::track(std::function<operation()> start) {
  return mpi::track(
      persistence{[held = std::move(kept_), start = std::move(start)] { return start(); }},
      ranks_->handle);
}

/// Where a call has two such buffers, it sends the first.
std::size_t kept_arguments::length_of_next_blocks() {
  const bool is_last = --blocks_left_ == 0;
  if (is_among_neighbors_)
    return (is_last ? topology_of(*ranks_).sources : topology_of(*ranks_).destinations).size();
  const bool is_used = !root_ || *root_ == (ranks_->is_inter() ? MPI_ROOT : ranks_->rank());
  return is_used ? static_cast<std::size_t>(ranks_->peers) : 0;
}

integers kept_arguments::copy(integers array, std::size_t length) {
  const auto own = std::make_shared<std::vector<MPI_Count>>(length);
  for (MPI_Count index = 0; MPI_Count & each : *own)
    each = array[index++];
  kept_.push_back(own);
  return own->data();
}

/// One that only the root uses may be anything elsewhere.
void kept_arguments::keep_type(MPI_Datatype handle) {
  if (auto* const type = try_find<datatype>(handle))
    kept_.push_back(share(*type));
}

} // namespace troupe::mpi
