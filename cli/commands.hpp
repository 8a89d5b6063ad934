// The commands of the troupe program. Each returns its exit status.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <troupe/spawn.hpp>

namespace troupe::cli {

struct run_options {
  std::vector<program> programs = {};
  bool label = false;
  bool bind = true;
  bool keeps_going = false; ///< The job outlives a rank that fails.
  bool service = false;     ///< The processes are members of a cluster, and not one job.
  std::map<std::string, std::string> variables = {}; ///< For the ranks' environment.
};

int run(const run_options& options);

struct info_options {
  bool settings = false;
  bool markdown = false;
  bool json = false;
};

/// Describes this host; or, as a rank of a job, its links.
int info(const info_options& options);

struct check_options {
  bool json = false;
};

/// Runs as a rank of a job, whose rails and kinds of memory it tries.
int check(const check_options& options);

/// Runs as one rank of two, whose rails it measures.
int calibrate();

struct bench_options {
  bool plain = false;
  bool json = false;
  bool sweep = false;
  bool actors = false;
  bool service = false;
  bool cluster = false;
  bool collectives = false;
  bool copies = false;
  bool streams = false;
  bool lanes = false;
  int scale = 1; ///< Divides the number of steps.
  /// For a process that `bench_cluster` starts: its seed and its key file.
  std::string member = {};
};

/// These run as one rank of two; or of any number, for collectives alone.
int bench(const bench_options& options);
int bench_actors(const bench_options& options);
int bench_service(const bench_options& options);
int bench_copies(const bench_options& options);

/// This runs outside any job.
int bench_cluster(const bench_options& options);

struct status_options {
  std::string address;
  std::string key_file;
  bool json = false;
  bool prometheus = false;
  std::vector<std::string> dead = {}; ///< For `down`.
};

int status(const status_options& options);
int down(const status_options& options);

} // namespace troupe::cli
