// mpiexec. On one host it becomes troupe run.

#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>

#include <absl/strings/match.h>
#include <fmt/format.h>

#include "mpi/launch/agent.hpp"
#include "mpi/launch/child_process.hpp"
#include "mpi/launch/hosts.hpp"

namespace troupe::mpi::launch {
namespace {

void prepend(const char* variable, const std::string& first, char separator = ':') {
  const char* const old = std::getenv(variable);
  if (old == nullptr || !std::string_view{old}.starts_with(first))
    ::setenv(variable, (old != nullptr && *old != '\0' ? first + separator + old : first).c_str(),
             1);
}

/// The thread and leak sanitizers need more static thread-local storage than the loader has left
/// once it has an auditor. The names of a program's libraries are near its start.
bool links_large_sanitizer(const program& started) {
  std::string start(4 << 20, '\0');
  std::ifstream{std::filesystem::path{started.folder} / started.command.front()}.read(
      start.data(), std::ssize(start));
  return absl::StrContains(start, "libtsan.so") || absl::StrContains(start, "liblsan.so");
}

/// Has SIGTERM sent to this process after `seconds`. The watcher is a grandchild, since troupe run
/// takes full charge of its descendants only if it starts with none.
void limit_time(int seconds) {
  const descriptor self{
      checked(static_cast<int>(::syscall(SYS_pidfd_open, ::getpid(), 0)), "pidfd_open")};
  if (const pid_t child = checked(::fork(), "cannot start a process"); child != 0)
    return void(::waitpid(child, nullptr, 0));
  const timespec limit{seconds, 0};
  if (pollfd ended{self.get(), POLLIN, 0};
      ::fork() == 0 && ::ppoll(&ended, 1, &limit, nullptr) == 0) {
    fmt::print(stderr, "mpiexec: the job has run for its limit of {} s\n", seconds);
    ::syscall(SYS_pidfd_send_signal, self.get(), SIGTERM, nullptr, 0);
  }
  ::_exit(0);
}

int launch(std::span<char*> words) {
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  const std::filesystem::path home = self.parent_path().parent_path();
  const std::string troupe = home / "libexec/troupe";
  if (words.size() == 1 && words.front() == agent_flag)
    return run_agent(troupe);
  job wanted = parse_command_line(words);
  if (!wanted.answer.empty())
    return std::fputs(wanted.answer.c_str(), stdout) < 0 ? 1 : 0;
  for (const auto& [name, value] : wanted.variables)
    checked(::setenv(name.c_str(), value.c_str(), 1),
            fmt::format("cannot set the variable {:?}", name));
  // Published names are looked for first among the ranks of one mpiexec.
  ::setenv("MPIEXEC_JOB", std::to_string(::getpid()).c_str(), 1);
  for (program& each : wanted.programs)
    each.command.front() = locate(each.command.front(), each.search_path, each.folder);
  if (wanted.redirects && std::ranges::any_of(wanted.programs, links_large_sanitizer)) {
    prepend("LD_LIBRARY_PATH", home / "lib");
  } else if (wanted.redirects) {
    prepend("LD_AUDIT", home / "lib/libtroupe_mpi_redirect.so");
    // With an auditor, the loader sizes threads' static storage before it knows the libraries.
    prepend("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=16384");
    // It also allocates before valgrind can follow, which would then report those blocks' release.
    prepend("VALGRIND_OPTS", "--run-libc-freeres=no", ' ');
  }
  const auto [shares, ranks] = place_ranks(wanted);
  if (wanted.timeout != 0)
    limit_time(wanted.timeout);
  if (shares.size() > 1 || !is_local(shares.front().host))
    return run_on_hosts(wanted, shares, ranks, self);
  std::vector<std::string> command{troupe, "run"};
  std::ranges::copy(wanted.run_options, std::back_inserter(command));
  std::ranges::copy(shares.front().arguments, std::back_inserter(command));
  return checked(execute(command), fmt::format("cannot run {:?}", troupe));
}

} // namespace
} // namespace troupe::mpi::launch

int main(int argc, char** argv) {
  try {
    return troupe::mpi::launch::launch({argv + 1, argv + argc});
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "mpiexec: %s\n", failure.what());
    return dynamic_cast<const troupe::mpi::launch::usage_error*>(&failure) != nullptr ? 2 : 1;
  }
}
