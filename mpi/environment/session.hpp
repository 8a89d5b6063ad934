#pragma once

#include "mpi/environment/error_handlers.hpp"

namespace troupe::mpi {

/// All sessions of a process share its one node.
struct session : object, error_owner {
  static constexpr handle_kind kind{MPI_SESSION_NULL, MPI_ERR_SESSION, "session"};

  session() noexcept : error_owner{kind.null} {}
};

} // namespace troupe::mpi
