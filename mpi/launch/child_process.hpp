// Child processes, their pipes and signals, for mpiexec and its agents.
#pragma once

#include <string>
#include <vector>

#include "mpi/objects/descriptor.hpp"

namespace troupe::mpi::launch {

/// Returns a system call's `result`. If that is negative, throws `errno` with `what`.
int checked(int result, const std::string& what);

/// A descriptor that gets the signals which a launcher passes on, and SIGCHLD.
descriptor take_signals();

struct pipe_ends {
  pipe_ends();

  descriptor reading;
  descriptor writing;
};

/// Replaces this process by `command`. Returns -1, with `errno`, if that fails.
int execute(const std::vector<std::string>& command);

/// Starts `command` with these standard streams, where they are not negative.
/// Returns its process id.
int spawn(const std::vector<std::string>& command, int input, int output = -1, int errors = -1);

/// The exit status as a shell gives it: 128 plus the number of a fatal signal.
int status_in(int wait_status) noexcept;

/// Appends what `from` has. Returns false at its end.
bool read_some(int from, std::string& into);

/// Writes what `to` takes now, and removes that. If it has no reader, all is dropped.
void write_some(int to, std::string& bytes);

} // namespace troupe::mpi::launch
