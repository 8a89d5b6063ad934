#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <vector>

#include "drivers/descriptor.hpp"

namespace troupe::cli {

/// A pipe's reading and writing ends.
std::array<drivers::descriptor, 2> make_pipe();

/// The program could not be executed.
struct exec_error : std::system_error {
  exec_error(int number, std::string path)
      : system_error{number, std::generic_category()}, program{std::move(path)} {}

  std::string program;
};

/// The ranks and all that they start. None outlives this object, even if the launcher is killed: a
/// warden process waits for the launcher to go, and then kills the group, and any group that a
/// member leads.
class process_group {
public:
  /// Create it before any descriptor that the warden should not hold.
  process_group();
  process_group(const process_group&) = delete;
  process_group& operator=(const process_group&) = delete;
  ~process_group() { kill_all(); }

  struct recipe {
    const std::vector<std::string>& command;
    std::array<int, 3> streams;    ///< What become standard input, output and error.
    std::function<void()> prepare; ///< Runs in the child, just before the program.
    /// It stays in the launcher's own process group, since only that one may read the terminal.
    bool keeps_terminal = false;
    std::string folder = {}; ///< Where it starts, unless that is empty.
  };

  /// Starts a member. Throws `exec_error` or `std::system_error`.
  pid_t start(const recipe& member);

  struct ending {
    pid_t pid;
    int wait_status;
  };

  /// A member that has ended, if there is one.
  std::optional<ending> reap();

  /// Says that `process` does the work of `member`, which may be only a wrapper around it.
  void add_descendant(pid_t member, pid_t process);

  /// Signals all members. A signal that `is_typed` has already reached the member that keeps the
  /// terminal.
  void signal(int number, bool is_typed = false) const noexcept;

  /// Kills the members and all their descendants, and waits for them.
  void kill_all() noexcept;

private:
  [[noreturn]] void exec_member(const recipe& member, pid_t launcher,
                                const drivers::descriptor& report) const noexcept;

  void tell_warden(pid_t news) const noexcept;

  std::set<pid_t> inherited_children_; ///< From before this process became the launcher.
  drivers::descriptor lifeline_;
  pid_t warden_;
  std::vector<pid_t> members_;
  /// The member that keeps the terminal. No signal to the warden's group reaches it.
  pid_t terminal_member_ = 0;
  pid_t terminal_descendant_ = 0; ///< The process that does its work, under a wrapper.
};

} // namespace troupe::cli
