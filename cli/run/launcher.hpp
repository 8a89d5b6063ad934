#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "cli/commands.hpp"
#include "cli/run/first_failure.hpp"
#include "cli/run/output.hpp"
#include "cli/run/process_group.hpp"
#include "cli/run/service.hpp"
#include "protocols/partitions.hpp"

namespace troupe::cli {

/// Starts a job's ranks, and those of the jobs that they spawn. It stays with them until the last
/// has ended.
class launcher {
public:
  /// Starts the ranks. In start.cpp, with `start_job` and `spawn`.
  launcher(const run_options& options, const protocols::settings& settings);

  /// Returns the job's exit status. In supervise.cpp, with the rest.
  int supervise();

private:
  using clock = std::chrono::steady_clock;

  /// The part of a job that runs here.
  struct job {
    /// What messages call the rank with `index` on this host.
    std::string name_of(int index) const;

    protocols::partition_table partitions; ///< Its ranks count from 0.
    int first_number = 0;                  ///< The key of its first rank in `ranks_`.
    int spawn_count = 0;                   ///< Which spawn has made it, from 1; or 0.
    /// In a job of several launchers, the number of the first rank here. It is only for messages.
    std::optional<int> first_rank = {};
    drivers::descriptor to_spawner = {}; ///< Until it has heard how the first rank has ended.
    bool is_withdrawn = false;           ///< Some of its ranks could not start.
  };

  struct rank_process {
    /// The process that has its node, as far as that is known.
    pid_t node() const noexcept;
    std::string name() const { return of->name_of(index); }

    std::shared_ptr<job> of;
    int index;
    pid_t pid;
    drivers::descriptor socket;
    std::array<line_reader, 2> readers;
    std::function<void()> report_death;
    bool said_goodbye = false;
    pid_t node_pid = 0; ///< Under a wrapper it is not `pid`.
    peer node_id{};
    std::optional<clock::time_point> answer_by = {}; ///< Once others have found it silent.
    bool is_silent = false;                          ///< It was killed for not answering.
  };

  /// How the launcher ends the ranks that are left, step by step.
  enum class stage { running, grace, terminating, killed };

  /// `prepare` runs in each rank's process, and is given its index.
  void start_job(const std::shared_ptr<job>& made, std::span<const program> programs,
                 std::vector<start> plan, const std::function<void(int)>& prepare);
  void spawn(std::vector<drivers::descriptor> request_and_pipe);
  void serve_once();
  int timeout_ms() const;
  void on_signals();
  void ask_for_reports();
  void reap();
  void on_exit(rank_process& ended, int wait_status);
  void probe(peer suspect);
  void kill_silent();
  void read_frames(rank_process& rank);
  void label_lines(rank_process& rank) const;
  /// `is_typed`: the signal that asks for it has come from the terminal.
  void enter(stage next, bool is_typed = false);
  void end_stage();
  void say(const std::string& sentence);
  int conclude();

  process_group group_;
  drivers::descriptor signals_;
  bool labelled_;
  bool service_; ///< Each process goes on without the others.
  bool keeps_going_;
  bool has_survivor_ = false;
  clock::duration drain_time_;
  /// A rank stays until it has ended, and its output too.
  std::map<int, rank_process> ranks_;
  int next_number_ = 2 * protocols::max_job_size; ///< Other launchers' ranks are numbered below it.
  int spawns_ = 0;
  int running_ = 0;
  output_queue out_;
  first_failure first_failure_;
  stage stage_ = stage::running;
  std::optional<clock::time_point> next_stage_at_;
  int interrupted_by_ = 0; ///< The signal with which the user has ended the job.
};

} // namespace troupe::cli
