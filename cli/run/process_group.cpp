#include "cli/run/process_group.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "drivers/service_thread.hpp"

namespace troupe::cli {

using drivers::checked;
using drivers::descriptor;

std::array<descriptor, 2> make_pipe() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "cannot create a pipe");
  return {descriptor{ends[0]}, descriptor{ends[1]}};
}

process_group::process_group() {
  auto [watched, held] = make_pipe();
  const drivers::signals_blocked for_the_warden;
  warden_ = checked(::fork(), "cannot start a process");
  if (warden_ != 0) {
    checked(::setpgid(warden_, warden_), "cannot create a process group");
    lifeline_ = std::move(held);
    return;
  }
  ::prctl(PR_SET_NAME, "troupe.warden");
  held = {};
  char nothing = 0;
  if (::read(watched.get(), &nothing, 1) == 0)
    ::kill(-::getpid(), SIGKILL);
  ::_exit(0);
}

process_group::~process_group() {
  signal(SIGKILL);
  members_.push_back(warden_);
  for (const pid_t member : members_)
    ::waitpid(member, nullptr, 0);
}

pid_t process_group::start(const recipe& member) {
  auto [reading, writing] = make_pipe();
  const pid_t launcher = ::getpid();
  const pid_t child = checked(::fork(), "cannot start a process");
  if (child == 0)
    become(member, launcher, writing);
  members_.push_back(child);
  writing = {};
  // A successful exec closes the pipe with nothing in it.
  if (int failure = 0; ::read(reading.get(), &failure, sizeof failure) > 0)
    throw exec_error{failure, std::generic_category()};
  return child;
}

void process_group::become(const recipe& member, pid_t launcher,
                           const descriptor& report) const noexcept {
  ::setpgid(0, warden_);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != launcher)
    ::_exit(1);
  // Under Yama, this lets the launcher's other children copy to and from this one.
  ::prctl(PR_SET_PTRACER, launcher);
  for (int stream = 0; const int source : member.streams)
    ::dup2(source, stream++);
  for (const int number : {SIGINT, SIGQUIT, SIGTERM, SIGPIPE})
    std::signal(number, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  member.prepare();
  std::vector<char*> arguments;
  for (const std::string& each : member.command)
    arguments.push_back(const_cast<char*>(each.c_str()));
  arguments.push_back(nullptr);
  ::execvp(arguments.front(), arguments.data());
  const int failure = errno;
  ::_exit(::write(report.get(), &failure, sizeof failure) > 0 ? 0 : 1);
}

void process_group::signal(int number) const noexcept {
  for (const pid_t member : members_)
    if (::getpgid(member) != warden_)
      ::kill(member, number);
  ::kill(-warden_, number);
}

} // namespace troupe::cli
