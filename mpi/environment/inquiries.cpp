// Versions, the host's name and the clock.

#include <ctime>

#include <troupe/version.hpp>

#include "implementations.hpp"
#include "mpi/objects/info.hpp"
#include "mpi/processes/starting.hpp"

namespace troupe::mpi {

void get_version(int& version, int& subversion) {
  version = MPI_VERSION;
  subversion = MPI_SUBVERSION;
}

void get_library_version(char* text, int& length) {
  length = write_text("Troupe " TROUPE_VERSION ", with MPICH's ABI", text,
                      MPI_MAX_LIBRARY_VERSION_STRING);
}

/// -1 says that this is not MPI 5's standard ABI. mpi4py asks, to choose which module to load.
void abi_get_version(int& major, int& minor) {
  major = minor = -1;
}

void abi_get_info(MPI_Info& made) {
  made = hand_out(hints{{{"mpi_aint_size", std::to_string(sizeof(MPI_Aint))},
                         {"mpi_count_size", std::to_string(sizeof(MPI_Count))},
                         {"mpi_offset_size", std::to_string(sizeof(MPI_Offset))}}});
}

/// Null, since `MPI_Abi_set_fortran_info` is unsupported.
void abi_get_fortran_info(MPI_Info& made) {
  made = MPI_INFO_NULL;
}

void get_processor_name(char* name, int& length) {
  length = write_text(own_host_name(), name, MPI_MAX_PROCESSOR_NAME);
}

/// Programs time single calls with it, and `steady_clock` would add a call and a division.
double wtime() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

double wtick() {
  timespec tick{};
  ::clock_getres(CLOCK_MONOTONIC, &tick);
  return static_cast<double>(tick.tv_sec) + 1e-9 * static_cast<double>(tick.tv_nsec);
}

/// `MPI_Pcontrol` exists for profilers to replace.
void pcontrol(int /*level*/) {}

} // namespace troupe::mpi
