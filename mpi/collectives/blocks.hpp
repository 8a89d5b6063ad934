#pragma once

#include <troupe/collective.hpp>

#include "mpi/datatypes/datatype.hpp"

namespace troupe::mpi {

/// A buffer of a collective that has a block for each rank or neighbour. It may be wrong.
struct blocks {
  /// Each block is like `first`, and follows the last.
  explicit blocks(const data& first) noexcept : all{first} {}

  /// The displacements count items.
  blocks(const void* address, integers counts, integers displacements, MPI_Datatype type) noexcept
      : all{address, 0, type}, lengths{counts}, starts{displacements}, is_regular{false} {}

  /// The displacements count bytes.
  blocks(const void* address, integers counts, integers displacements,
         const MPI_Datatype* each) noexcept
      : all{address, 0, MPI_DATATYPE_NULL}, lengths{counts}, starts{displacements}, types{each},
        is_regular{false}, has_types{true} {}

  data at(int index) const;

  /// The first `count` blocks as one run of bytes, if they are plain and follow one another. If so,
  /// `sizes` gets the bytes of each.
  std::optional<std::span<std::byte>> adjoining(int count, counts& sizes) const;

  /// The same as a layout, wherever they lie.
  layout joined(int count, counts& sizes) const;

  data all;
  integers lengths;
  integers starts;
  const MPI_Datatype* types = nullptr;
  bool is_regular = true;
  bool has_types = false;

private:
  /// The block at `index`, if it is plain.
  std::optional<std::span<std::byte>> plain_at(int index) const;
};

} // namespace troupe::mpi
