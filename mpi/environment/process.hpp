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

  std::optional<node> own; ///< Empty if MPI runs on the application's node.
  node& host;
  group universe; ///< All ranks, in a scope of this library's.
  group self;
  std::vector<peer> peers; ///< Those of the universe, in ascending order.
  bool outlives_losses;
  std::atomic<std::uint64_t> last_tag = 0; ///< For messages that a rank asks for, or sends itself.
};

/// Joins the job, unless that has been done. Refuses once the node has closed.
process& start_process(node* applications = nullptr);

/// Null before `start_process`.
process* started_process() noexcept;

/// Refuses unless MPI or a session has been initialised.
process& this_process();

/// Closes the node for good, unless the application owns it or it is kept until exit.
void end_process();

/// A process that has had a session may start another, and so closes its node only when it exits.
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
