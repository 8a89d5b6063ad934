#include "mpi/launch/child_process.hpp"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <system_error>

#include <fmt/format.h>

namespace troupe::mpi::launch {

int checked(int result, const std::string& what) {
  if (result < 0)
    throw std::system_error{errno, std::generic_category(), what};
  return result;
}

descriptor take_signals() {
  sigset_t taken;
  ::sigemptyset(&taken);
  for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2})
    // Under nohup, a hang-up stays ignored.
    if (struct sigaction old{};
        number != SIGHUP || (::sigaction(number, nullptr, &old), old.sa_handler != SIG_IGN))
      ::sigaddset(&taken, number);
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  ::sigprocmask(SIG_BLOCK, &taken, nullptr);
  return descriptor{checked(::signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd")};
}

pipe_ends::pipe_ends() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "cannot create a pipe");
  reading = descriptor{ends[0]};
  writing = descriptor{ends[1]};
}

int execute(const std::vector<std::string>& command) {
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& each : command)
    arguments.push_back(const_cast<char*>(each.c_str()));
  arguments.push_back(nullptr);
  return ::execvp(arguments.front(), arguments.data());
}

int spawn(const std::vector<std::string>& command, int input, int output, int errors) {
  const pid_t child = checked(::fork(), "cannot start a process");
  if (child != 0)
    return child;
  for (int stream = 0; const int source : {input, output, errors})
    ::dup2(source >= 0 ? source : stream, stream), ++stream;
  // An interrupt from the terminal reaches the ranks as an order, and must not end ssh first.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGPIPE, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  execute(command);
  fmt::print(stderr, "mpiexec: cannot run {:?}: {}\n", command.front(),
             std::generic_category().message(errno));
  ::_exit(127);
}

int status_in(int wait_status) noexcept {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
}

bool read_some(int from, std::string& into) {
  std::array<char, 64 << 10> bytes; // NOLINT(cppcoreguidelines-pro-type-member-init)
  const ssize_t count = ::read(from, bytes.data(), bytes.size());
  into.append(bytes.data(), static_cast<std::size_t>(std::max(count, 0L)));
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

void write_some(int to, std::string& bytes) {
  const ssize_t count = bytes.empty() ? 0 : ::write(to, bytes.data(), bytes.size());
  if (count >= 0 || (errno != EAGAIN && errno != EINTR))
    bytes.erase(0, static_cast<std::size_t>(count));
}

} // namespace troupe::mpi::launch
