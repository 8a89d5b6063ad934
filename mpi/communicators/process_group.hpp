#pragma once

#include <vector>

#include <troupe/peer.hpp>

#include "mpi/objects/object.hpp"

namespace troupe::mpi {

/// An `MPI_Group`. It never changes.
struct process_group : object {
  static constexpr handle_kind kind{MPI_GROUP_NULL, MPI_ERR_GROUP, "group"};

  int size() const noexcept { return static_cast<int>(members.size()); }

  /// The rank here of each member of `other`, or `MPI_UNDEFINED`.
  std::vector<int> ranks_of(const process_group& other) const;

  /// As `ranks_of`, but refuses unless this group has all of `other`. `what` names this group.
  std::vector<int> require_ranks_of(const process_group& other, const char* what) const;

  std::vector<peer> members;
  int rank = MPI_UNDEFINED; ///< This process's.
};

/// `MPI_GROUP_EMPTY`, if there are no members.
std::shared_ptr<process_group> make_group(std::vector<peer> members);

/// `MPI_IDENT`, `MPI_SIMILAR` or `MPI_UNEQUAL`.
int compare(const process_group& one, const process_group& other);

} // namespace troupe::mpi
