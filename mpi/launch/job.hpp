// What mpiexec has been asked to run.
#pragma once

#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "mpi/processes/starting.hpp"

namespace troupe::mpi::launch {

/// A wrong command line or host file.
struct usage_error : std::runtime_error {
  using runtime_error::runtime_error;
};

struct host {
  std::string name;
  int slots = 0; ///< 0 if it was not given.
};

struct program {
  int ranks = 0; ///< 0 if it was not given.
  std::vector<std::string> command = {};
  std::map<std::string, std::string> variables = {};
  std::string folder = {};
  std::string search_path = {};
  std::vector<host> hosts = {};
};

struct job {
  std::vector<program> programs;
  std::vector<host> hosts;
  int ranks_per_host = 0;
  std::map<std::string, std::string> variables;
  std::vector<std::string> run_options; ///< For troupe run.
  std::vector<std::string> remote_shell{"ssh"};
  int timeout = 0;       ///< In seconds; 0 for none.
  bool redirects = true; ///< Whether programs that were built for MPICH get Troupe's library.
  std::string answer;    ///< The text of --help or --version, which is printed in place of a run.
};

/// `words` are the arguments of mpiexec.
job parse_command_line(std::span<char*> words);

/// Reads hosts as MPICH, Open MPI and batch systems list them: `a:4`, `a slots=4`, or `a` again.
std::vector<host> parse_hosts(std::string_view text, std::string_view origin);

/// The ranks of one `troupe run`, which are consecutive.
struct host_share {
  std::string host;
  int first_rank = 0;
  std::vector<std::string> arguments = {}; ///< Its programs, as troupe run takes them.
};

/// Divides the job among its hosts. Returns how many ranks it has, too.
std::pair<std::vector<host_share>, int> place_ranks(const job& wanted);

} // namespace troupe::mpi::launch
