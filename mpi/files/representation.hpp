#pragma once

#include <functional>

#include <troupe/buffer.hpp>

#include "mpi/datatypes/datatype.hpp"

namespace troupe::mpi {

/// How data lies in a file, if not as it does in memory.
struct representation {
  /// The bytes that a predefined type takes in the file.
  std::function<MPI_Aint(const datatype&)> size_of;

  /// Converts all of `memory` to the file's bytes, or the reverse. An empty function means that
  /// the bytes are the same.
  using conversion = std::function<void(const data& memory, std::span<std::byte> stored)>;
  conversion write;
  conversion read;
};

/// Null for the native representation. Refuses an unknown name.
std::shared_ptr<const representation> find_representation(std::string_view name);

/// `type` as it lies in a file: the same constructors, on predefined types of the file's sizes.
std::shared_ptr<datatype> as_stored(datatype& type, const representation* how);

} // namespace troupe::mpi
