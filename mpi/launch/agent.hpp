// Across hosts, mpiexec starts itself on each as an agent, which runs troupe run there. It sends
// its orders through the agent's standard input, so that the job's key and environment are on no
// command line, and no shell reads them. The end of that input ends the job.
#pragma once

#include <string>
#include <string_view>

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
  input = 'i', ///< For rank 0. An empty text ends its input.
  signal = 's',
};

inline constexpr std::string_view port_prefix = "troupe-agent-port ";

std::string encode(order_kind kind, std::string_view text = {});

/// Returns the exit status of the agent's troupe run.
int run_agent(const std::string& troupe);

} // namespace troupe::mpi::launch
