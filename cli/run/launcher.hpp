#pragma once

#include <chrono>
#include <deque>
#include <optional>
#include <vector>

#include "cli/commands.hpp"
#include "cli/run/first_failure.hpp"
#include "cli/run/output.hpp"
#include "cli/run/process_group.hpp"
#include "cli/run/service.hpp"
#include "protocols/partitions.hpp"

namespace troupe::cli {

/// Starts a job's ranks, and stays with them until the last has ended.
class launcher {
public:
  /// Starts the ranks. In start.cpp.
  launcher(const run_options& options, const protocols::settings& settings);

  /// Returns the job's exit status. In supervise.cpp, with the rest.
  int supervise();

private:
  using clock = std::chrono::steady_clock;

  struct rank_process {
    /// The process that has its node, as far as that is known.
    pid_t node() const noexcept;

    pid_t pid;
    drivers::descriptor socket;
    std::function<void()> report_death;
    bool said_goodbye = false;
    pid_t node_pid = 0;                              ///< Under a wrapper it is not `pid`.
    std::optional<clock::time_point> answer_by = {}; ///< Once others have found it silent.
    bool is_silent = false;                          ///< It has been killed for that.
  };

  /// How the launcher ends the ranks that are left, step by step.
  enum class stage { running, grace, terminating, killed };

  void describe_rank(int rank, const run_options& options,
                     const protocols::settings& settings) const;
  void serve_once();
  int timeout_ms() const;
  void on_signals();
  void ask_for_reports() const;
  void reap();
  void on_exit(int rank, int wait_status);
  void question(int rank);
  void kill_silent();
  void hear(int rank);
  void label_lines();
  /// `is_typed`: the signal that asks for it has come from the terminal.
  void enter(stage next, bool is_typed = false);
  std::string name_of(int rank) const;
  void say(const std::string& sentence);
  int conclude();

  process_group group_;
  drivers::descriptor signals_;
  bool labelled_;
  bool service_; ///< Each process goes on without the others.
  bool keeps_going_;
  bool has_survivor_ = false;
  clock::duration drain_time_;
  protocols::partition_table partitions_; ///< Of the ranks here, which count from 0.
  std::optional<int>
      first_rank_; ///< In a job of several launchers. Only what is printed counts from it.
  std::vector<rank_process> ranks_;
  int running_ = 0;
  std::deque<line_reader> readers_; ///< Two for each rank.
  output_queue out_;
  first_failure first_failure_;
  stage stage_ = stage::running;
  std::optional<clock::time_point> next_stage_at_;
  int interrupted_by_ = 0; ///< The signal with which the user has ended the job.
};

} // namespace troupe::cli
