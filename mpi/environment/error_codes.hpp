// Error codes. A code that a call returns has its own sentence, for `MPI_Error_string`.
#pragma once

#include <string>

#include "mpi/objects/failure.hpp"

namespace troupe::mpi {

/// The code with which `call` fails by `thrown`.
int code_for(const failure& thrown, const char* call);

/// The sentence of any code, followed by the name of its class.
std::string describe_code(int code);

/// The class of any code; `MPI_ERR_UNKNOWN` for a number that is no code.
int class_of_code(int code);

/// What `MPI_LASTUSEDCODE` points to.
int& last_used_code();

} // namespace troupe::mpi
