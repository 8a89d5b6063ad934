// The commands of the troupe program. Each returns its exit status.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace troupe::cli {

struct run_options {
  int ranks = 1;
  bool label = false;
  bool bind = true;
  std::map<std::string, std::string> variables = {}; ///< For the ranks' environment.
  std::vector<std::string> command = {};
};

int run(const run_options& options);

/// Describes this host; or, as a rank of a job, its links.
int info();

/// Runs as one rank of two, whose rails it measures.
int calibrate();

struct bench_options {
  bool plain = false;
  int scale = 1; ///< Divides the number of steps.
};

/// Runs as one rank of two.
int bench(const bench_options& options);

} // namespace troupe::cli
