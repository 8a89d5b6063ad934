// Across hosts, mpiexec starts itself on each as an agent, which runs troupe run there. It sends
// its orders through the agent's standard input, so that the job's key and environment are on no
// command line, and no shell reads them. The end of that input ends the job.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "mpi/objects/descriptor.hpp"

namespace troupe::mpi::launch {

inline constexpr std::string_view agent_flag = "--agent";

/// On the wire, an order is its letter, the length of its text, a colon, and that text.
enum class order_kind : char {
  pick_port = 'p', ///< The agent prints `port_prefix` and a free port, on a line.
  key = 'k',
  folder = 'f',
  variable = 'v',
  argument = 'a', ///< Of troupe run.
  start = 'r',
  input = 'i', ///< For rank 0. An empty one ends its input.
  signal = 's',
};

inline constexpr std::string_view port_prefix = "troupe-agent-port ";

std::string encode(order_kind kind, std::string_view text = {});

/// Returns the exit status of its troupe run.
int be_agent(const std::string& troupe);

// Both ends use these.

int checked(int result, const std::string& what);

/// A descriptor that gets the signals which a launcher passes on, and SIGCHLD.
descriptor take_signals();

struct pipe_ends {
  pipe_ends();

  descriptor reading;
  descriptor writing;
};

/// Starts `command` with these standard streams, where they are not negative.
int spawn(const std::vector<std::string>& command, int input, int output = -1, int errors = -1);

/// As a shell gives it.
int status_in(int wait_status) noexcept;

/// Appends what `from` has. Returns false at its end.
bool read_some(int from, std::string& into);

/// Writes what `to` takes now, and removes that. If it has no reader, all is dropped.
void write_some(int to, std::string& bytes);

} // namespace troupe::mpi::launch
