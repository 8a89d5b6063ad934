#include "tests/support/process.hpp"

#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <sstream>
#include <stdexcept>

#include <absl/strings/str_split.h>

#include "drivers/doorbell.hpp"

namespace troupe::test {

using drivers::checked;
using drivers::descriptor;

constexpr std::chrono::seconds longest_silence{200};

process::process(const std::string& command) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  std::vector<descriptor> theirs;
  for (int stream = STDOUT_FILENO; descriptor & ours : streams_) {
    std::array<int, 2> ends{};
    checked(::pipe2(ends.data(), O_CLOEXEC), "pipe");
    ours = descriptor{ends[0]};
    ::posix_spawn_file_actions_adddup2(&actions, theirs.emplace_back(ends[1]).get(), stream++);
  }
  const std::string script = "export troupe='" TROUPE_PROGRAM "' rank='" RANK_PROGRAM
                             "' bfs='" BFS_PROGRAM "' ring='" RING_PROGRAM "' kv='" KV_PROGRAM
                             "' transpose='" TRANSPOSE_PROGRAM "' heat='" HEAT_PROGRAM
                             "' wordcount='" WORDCOUNT_PROGRAM "' chaos='" CHAOS_PROGRAM
                             "' survivor='" SURVIVOR_PROGRAM "' streams='" STREAM_PROGRAM
                             "' tour='" TOUR_PROGRAM "' actors='" ACTORS_PROGRAM "'\n" +
                             command;
  const std::array<const char*, 4> arguments{"bash", "-c", script.c_str(), nullptr};
  errno = ::posix_spawnp(&pid_, "bash", &actions, nullptr,
                         const_cast<char* const*>(arguments.data()), environ);
  checked(-errno, "posix_spawn");
  ::posix_spawn_file_actions_destroy(&actions);
}

process::~process() {
  if (pid_ != 0) {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }
}

/// Returns false once both streams have ended.
bool process::read_some() {
  if (!streams_[0] && !streams_[1])
    return false;
  std::array<pollfd, 2> awaited{{{streams_[0].get(), POLLIN, 0}, {streams_[1].get(), POLLIN, 0}}};
  if (!drivers::await_any(awaited, longest_silence))
    throw std::runtime_error{"the command hangs, after printing:\n" + seen_.out + seen_.err};
  for (std::size_t i = 0; i < awaited.size(); ++i) {
    if (awaited.at(i).revents == 0)
      continue;
    std::array<char, 1 << 16> text{};
    const ssize_t size = checked(::read(awaited.at(i).fd, text.data(), text.size()), "read");
    (i == 0 ? seen_.out : seen_.err).append(text.data(), static_cast<std::size_t>(size));
    if (size == 0)
      streams_.at(i) = {};
  }
  return true;
}

std::vector<std::string> process::lines(std::size_t count) {
  while (std::cmp_less(std::ranges::count(seen_.out, '\n'), count))
    if (!read_some())
      throw std::runtime_error{"the command ended early, after printing:\n" + seen_.out +
                               seen_.err};
  return lines_of(seen_.out);
}

outcome process::finish() {
  while (read_some()) {
  }
  int status = 0;
  checked(::waitpid(std::exchange(pid_, 0), &status, 0), "waitpid");
  seen_.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return seen_;
}

std::vector<std::string> lines_of(const std::string& text) {
  return absl::StrSplit(text, '\n', absl::SkipEmpty());
}

std::string single_spaced(const std::string& text) {
  std::string words;
  std::istringstream in{text};
  for (std::string word; in >> word;)
    words += word + " ";
  return words;
}

bool ends(pid_t pid) {
  const descriptor handle{static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))};
  if (!handle)
    return errno == ESRCH;
  std::array<pollfd, 1> awaited{{{handle.get(), POLLIN, 0}}};
  return drivers::await_any(awaited, std::chrono::seconds{30});
}

} // namespace troupe::test
