#pragma once

#include <cstddef>
#include <memory>

#include <troupe/group.hpp>

namespace troupe::mpi {

/// Zeroed memory that all of `ranks` map, or null for no bytes. It is collective, and fails on all
/// or on none. It has no name, so nothing is left behind.
std::shared_ptr<void> map_shared(const group& ranks, std::size_t bytes);

} // namespace troupe::mpi
