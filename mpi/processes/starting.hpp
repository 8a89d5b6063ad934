// What mpiexec and MPI_Comm_spawn have in common.
#pragma once

#include <string>

namespace troupe::mpi {

/// The variable in which mpiexec and a spawn name the initial error handler.
inline constexpr const char* initial_handler_variable = "MPIEXEC_INITIAL_ERRHANDLER";

/// How to name a program that starts in `folder`, which may be empty. A bare name is looked for in
/// `search_path`, in PATH and in that folder, as other MPIs do.
std::string locate(const std::string& name, const std::string& search_path,
                   const std::string& folder);

std::string own_host_name();

/// Whether `host` is this host's name, or a loopback address. It asks no resolver.
bool is_local(const std::string& host);

} // namespace troupe::mpi
