// The node on which this process's MPI runs. MPI has one for each process, so this is global.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include <troupe/node.hpp>

namespace troupe::mpi {

struct process {
  explicit process(node* applications);

  /// Whether none of `members` is of another job.
  bool has_all_of(std::span<const peer> members) const noexcept;

  std::optional<node> own;
  node& host;
  group universe; ///< All ranks, in a scope of this library's.
  group self;
  std::vector<peer> peers; ///< Of the universe. They rise.
  bool outlives_losses;
  std::atomic<std::uint64_t> last_tag = 0; ///< For messages that a rank asks for, or sends itself.
};

/// Joins the job, unless that has been done. Refuses once the node has closed.
process& start_process(node* applications = nullptr);

/// Null before `start_process`.
process* started_process() noexcept;

/// Refuses unless MPI or a session has been initialised.
process& this_process();

/// Leaves the job for good, unless it is the application's node. A process that has had a session
/// may start another, and so leaves only when it exits.
void end_process();
void keep_process_until_exit();

/// Settings that tools have given before the node starts.
setting_values& chosen_settings();

/// Whether several threads may be in MPI at once. It only ever turns on.
inline constinit std::atomic<bool> is_multithreaded = false;

/// What a fatal error handler does.
[[noreturn]] void end_by_error(const std::string& sentence, int error_class);

/// Ends a spawned rank, without failing the job of its parents, who may try again.
[[noreturn]] void end_without_parents(const std::string& why);

} // namespace troupe::mpi
