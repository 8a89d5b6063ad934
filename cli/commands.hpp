// The commands of the troupe program. Each returns its exit status.
#pragma once

#include <string>
#include <vector>

namespace troupe::cli {

struct run_options {
  int ranks = 1;
  bool label = false;
  bool bind = true;
  std::vector<std::string> command = {};
};

int run(const run_options& options);

int info();

struct bench_options {
  bool plain = false;
  int scale = 1; ///< Divides the number of steps.
};

/// Runs as one rank of two.
int bench(const bench_options& options);

} // namespace troupe::cli
