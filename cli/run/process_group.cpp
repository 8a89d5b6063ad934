#include "cli/run/process_group.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <iterator>

#include "drivers/service_thread.hpp"

namespace troupe::cli {

using drivers::checked;
using drivers::descriptor;

std::array<descriptor, 2> make_pipe() {
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "cannot create a pipe");
  return {descriptor{ends[0]}, descriptor{ends[1]}};
}

namespace {

std::set<pid_t> children() {
  std::ifstream list{"/proc/thread-self/children"};
  return {std::istream_iterator<pid_t>{list}, {}};
}

/// /proc may be that of another PID namespace, whose numbers mean other processes here.
bool is_child(pid_t pid) {
  siginfo_t state{};
  return ::waitid(P_PID, static_cast<id_t>(pid), &state, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/// Reads each member's number, negated when it has ended, until the launcher has gone.
[[noreturn]] void run_warden(const descriptor& lifeline) {
  ::prctl(PR_SET_NAME, "troupe.warden");
  std::set<pid_t> members;
  for (pid_t news = 0; ::read(lifeline.get(), &news, sizeof news) > 0;)
    news > 0 ? void(members.insert(news)) : void(members.erase(-news));
  for (const pid_t member : members)
    for (const pid_t target : {-member, member})
      ::kill(target, SIGKILL);
  ::kill(-::getpid(), SIGKILL);
  ::_exit(0);
}

} // namespace

process_group::process_group() : inherited_children_{children()} {
  // Orphans come here rather than to init, so that none can slip away. But the orphans of an
  // inherited child could not be told from a rank's.
  if (inherited_children_.empty())
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  auto [watched, held] = make_pipe();
  const drivers::signals_blocked for_the_warden;
  warden_ = checked(::fork(), "cannot start a process");
  if (warden_ == 0) {
    held = {};
    run_warden(watched);
  }
  checked(::setpgid(warden_, warden_), "cannot create a process group");
  lifeline_ = std::move(held);
}

void process_group::tell_warden(pid_t news) const noexcept {
  // If the warden has been killed, there is nobody to tell.
  [[maybe_unused]] const ssize_t written = ::write(lifeline_.get(), &news, sizeof news);
}

std::optional<process_group::ending> process_group::reap() {
  for (ending ended{}; (ended.pid = ::waitpid(-1, &ended.wait_status, WNOHANG)) > 0;) {
    if (ended.pid == warden_)
      warden_ = 0;
    if (std::erase(members_, ended.pid) != 0) {
      tell_warden(-ended.pid);
      if (ended.pid == terminal_member_ && terminal_descendant_ != 0)
        tell_warden(-std::exchange(terminal_descendant_, 0));
      return ended;
    }
  }
  return std::nullopt;
}

void process_group::kill_all() noexcept {
  if (!lifeline_)
    return;
  signal(SIGKILL);
  if (warden_ != 0)
    members_.push_back(std::exchange(warden_, 0));
  while (!members_.empty()) {
    for (const pid_t child : std::exchange(members_, {}))
      if (is_child(child) && ::kill(child, SIGKILL) == 0)
        ::waitpid(child, nullptr, 0);
      else
        inherited_children_.insert(child);
    std::ranges::set_difference(children(), inherited_children_, std::back_inserter(members_));
  }
  lifeline_ = {};
}

pid_t process_group::start(const recipe& member) {
  auto [reading, writing] = make_pipe();
  const pid_t launcher = ::getpid();
  const pid_t child = checked(::fork(), "cannot start a process");
  if (child == 0)
    exec_member(member, launcher, writing);
  members_.push_back(child);
  terminal_member_ = member.keeps_terminal ? child : terminal_member_;
  tell_warden(child);
  writing = {};
  // A successful exec closes the pipe with nothing in it.
  if (int failure = 0; ::read(reading.get(), &failure, sizeof failure) > 0)
    throw exec_error{failure, member.command.front()};
  return child;
}

void process_group::exec_member(const recipe& member, pid_t launcher,
                                const descriptor& report) const noexcept {
  if (!member.keeps_terminal)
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
  if (member.folder.empty() || ::chdir(member.folder.c_str()) == 0)
    ::execvp(arguments.front(), arguments.data());
  const int failure = errno;
  ::_exit(::write(report.get(), &failure, sizeof failure) > 0 ? 0 : 1);
}

void process_group::add_descendant(pid_t member, pid_t process) {
  if (member != 0 && member == terminal_member_ && process != member && terminal_descendant_ == 0)
    tell_warden(terminal_descendant_ = process);
}

void process_group::signal(int number, bool is_typed) const noexcept {
  for (const pid_t member : members_)
    if (const pid_t group = ::getpgid(member);
        group != warden_ && !(is_typed && group == ::getpgrp()))
      ::kill(group == member ? -member : member, number);
  if (terminal_descendant_ != 0 && !is_typed && ::getpgid(terminal_descendant_) == ::getpgrp())
    ::kill(terminal_descendant_, number);
  if (warden_ != 0)
    ::kill(-warden_, number);
}

} // namespace troupe::cli
