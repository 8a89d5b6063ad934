#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include <fmt/format.h>

#include "cli/run/launcher.hpp"
#include "cli/run/process_status.hpp"
#include "drivers/control/frame.hpp"
#include "drivers/control/job.hpp"
#include "drivers/control/spawn_request.hpp"

namespace troupe::cli {
namespace {

using namespace std::chrono_literals;
using drivers::frame_kind;

/// After a failure, the other ranks have this long to notice it and end by themselves.
constexpr auto grace_time = 1s;

/// After a signal to end, they have this long before they are killed.
constexpr auto terminate_time = 2s;

/// Whether somebody has ended the process. Any other signal is the program's own crash.
bool is_kill(int wait_status) {
  return WIFSIGNALED(wait_status) &&
         std::ranges::count(std::array{SIGKILL, SIGTERM, SIGINT, SIGHUP}, WTERMSIG(wait_status)) !=
             0;
}

} // namespace

int launcher::supervise() {
  while (running_ > 0)
    serve_once();
  next_stage_at_.reset();
  // Whatever the ranks left running could keep the pipes open for ever.
  group_.kill_all();
  for (auto& [number, rank] : ranks_) {
    for (line_reader& reader : rank.readers) {
      while (reader.descriptor() >= 0 && reader.read(out_)) {
      }
      reader.flush(out_);
    }
  }
  ranks_.clear();
  const int status = conclude();
  out_.release_all();
  // After a signal, a slow reader of the output gets only a short time.
  stage_ = stage::running;
  if (interrupted_by_ != 0)
    enter(stage::terminating);
  while (out_.next_stream() >= 0 && stage_ != stage::killed)
    serve_once();
  const std::error_code lost = out_.failure(STDOUT_FILENO);
  if (!lost || lost == std::errc::broken_pipe)
    return status;
  fmt::print(stderr, "troupe: cannot write the job's output: {}\n", lost.message());
  return std::max(status, 1);
}

int launcher::conclude() {
  if (keeps_going_ && has_survivor_ && interrupted_by_ == 0)
    first_failure_.forgive_killed();
  const auto failure = first_failure_.first();
  if (!failure)
    return 0;
  const bool asked_for = interrupted_by_ != 0 && failure->status == 128 + interrupted_by_;
  if (!asked_for && !(failure->status == 128 + SIGPIPE && out_.failure(STDOUT_FILENO)))
    say(failure->what);
  return failure->status;
}

void launcher::say(const std::string& sentence) {
  out_.add(STDERR_FILENO, this, "troupe: ", sentence + "\n");
}

void launcher::serve_once() {
  std::vector<pollfd> awaited{{signals_.get(), POLLIN, 0}, {out_.next_stream(), POLLOUT, 0}};
  const bool reads = !out_.full();
  for (const auto& [number, rank] : ranks_) {
    awaited.push_back({rank.socket.get(), POLLIN, 0});
    for (const line_reader& reader : rank.readers)
      awaited.push_back({reads ? reader.descriptor() : -1, POLLIN, 0});
  }
  ::poll(awaited.data(), awaited.size(), timeout_ms());

  auto next = awaited.begin();
  const auto ready = [&] { return next++->revents != 0; };
  if (ready())
    on_signals();
  if (ready())
    out_.write_some();
  // Ranks that are spawned meanwhile come last.
  for (auto each = ranks_.begin(); next != awaited.end(); ++each) {
    if (ready())
      read_frames(each->second);
    for (line_reader& reader : each->second.readers) {
      if (ready())
        reader.read(out_);
      if (reads && clock::now() >= reader.prompt_due())
        reader.flush(out_);
    }
  }
  std::erase_if(ranks_, [](const auto& each) {
    const auto& [output, errors] = each.second.readers;
    return each.second.pid == 0 && output.descriptor() < 0 && errors.descriptor() < 0;
  });
  if (clock::now() >= out_.release_due())
    out_.release_all();
  kill_silent();
  if (next_stage_at_ && clock::now() >= *next_stage_at_)
    end_stage();
}

/// Ranks that have closed their nodes wait for nobody, and may have results to write.
void launcher::end_stage() {
  const auto is_in_job = [](const auto& each) {
    return each.second.pid != 0 && !each.second.said_goodbye;
  };
  if (stage_ != stage::grace)
    return enter(stage::killed);
  if (std::ranges::any_of(ranks_, is_in_job))
    return enter(stage::terminating);
  stage_ = stage::running;
  next_stage_at_.reset();
}

int launcher::timeout_ms() const {
  constexpr auto never = clock::time_point::max();
  auto next = std::min(next_stage_at_.value_or(never), out_.release_due());
  for (const auto& [number, each] : ranks_) {
    next = std::min(next, each.answer_by.value_or(never));
    for (const line_reader& reader : each.readers)
      next = std::min(next, out_.full() ? never : reader.prompt_due());
  }
  if (next == never)
    return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(next - clock::now());
  return static_cast<int>(std::max(left, 0ms).count());
}

void launcher::enter(stage next, bool is_typed) {
  if (next <= stage_)
    return;
  stage_ = next;
  next_stage_at_ =
      clock::now() + (next == stage::grace ? grace_time : drain_time_ + terminate_time);
  if (next == stage::terminating) {
    group_.signal(interrupted_by_ != 0 ? interrupted_by_ : SIGTERM, is_typed);
  } else if (next == stage::killed) {
    group_.signal(SIGKILL);
    next_stage_at_.reset();
  }
}

/// A `node_pid` outside the job may have gone to another process. A debugger gives its program a
/// process group of its own.
pid_t launcher::rank_process::node() const noexcept {
  const bool is_ours = pid != 0 && node_pid != 0 &&
                       (::getpgid(node_pid) == ::getpgid(pid) || descends_from(node_pid, pid));
  return is_ours ? node_pid : pid;
}

/// SIGUSR1 would end a wrapper, such as a shell, or a rank that is still starting. So it goes to
/// each node's own process, and only if that takes it.
void launcher::ask_for_reports() {
  for (const auto& [number, each] : ranks_)
    if (each.pid != 0 && takes_signal(each.node(), SIGUSR1))
      ::kill(each.node(), SIGUSR1);
    else if (each.pid != 0)
      say(each.name() + " does not handle SIGUSR1; it may not have made its node yet");
}

void launcher::on_signals() {
  for (signalfd_siginfo received{}; ::read(signals_.get(), &received, sizeof received) > 0;) {
    const auto number = static_cast<int>(received.ssi_signo);
    const bool is_typed = received.ssi_code == SI_KERNEL && number != SIGHUP;
    if (number == SIGCHLD) {
      reap();
    } else if (number == SIGUSR1) {
      ask_for_reports();
    } else if (number == SIGUSR2 || number == SIGCONT) {
      group_.signal(number);
    } else if (number == SIGTSTP) {
      group_.signal(number, is_typed);
      ::raise(SIGSTOP);
    } else {
      interrupted_by_ = interrupted_by_ != 0 ? interrupted_by_ : number;
      // Supervisors often send SIGTERM twice, to a process and to its group.
      enter(stage_ < stage::terminating || (service_ && number == SIGTERM) ? stage::terminating
                                                                           : stage::killed,
            is_typed);
    }
  }
}

void launcher::reap() {
  while (const auto ended = group_.reap()) {
    const auto found =
        std::ranges::find(ranks_, ended->pid, [](auto& each) { return each.second.pid; });
    // A spawned program that could not be executed has never become a rank.
    if (found == ranks_.end())
      continue;
    found->second.pid = 0;
    --running_;
    on_exit(found->second, ended->wait_status);
  }
}

void launcher::on_exit(rank_process& ended, int wait_status) {
  read_frames(ended);
  ended.socket = {};
  job& its = *ended.of;
  if (const drivers::descriptor pipe = std::move(its.to_spawner))
    drivers::answer_spawner(pipe, fmt::format("{} {}, and had not joined its parents", ended.name(),
                                              drivers::describe_ending(wait_status)));
  // A rank that has closed its node may still fail, and then the others must not wait for it.
  if ((!ended.said_goodbye || (keeps_going_ && wait_status != 0)) && !service_)
    for (const auto& [number, other] : ranks_)
      if (other.of == ended.of)
        send_frame(other.socket, frame_kind::ended,
                   drivers::body_of(drivers::ending{ended.index, wait_status}));
  // A member that still runs here sees the death for itself.
  if (service_ && running_ == 0 && wait_status != 0 && interrupted_by_ == 0)
    ended.report_death();
  // A spawned rank whose parents have died ends at once, and has done none of their work.
  has_survivor_ =
      has_survivor_ || (wait_status == 0 && (its.spawn_count == 0 || ended.said_goodbye));
  // Once the launcher is ending a failed job, further failures are its own doing.
  if (wait_status == 0 || its.is_withdrawn ||
      (stage_ >= stage::terminating && first_failure_.failed()))
    return;
  if (interrupted_by_ != 0 && (stage_ == stage::killed || WIFSIGNALED(wait_status)))
    wait_status = W_EXITCODE(0, interrupted_by_);
  const std::string what = fmt::format("{} {}", ended.name(),
                                       ended.is_silent ? "stopped answering, and was killed"
                                                       : drivers::describe_ending(wait_status));
  first_failure_.add(
      {its.first_number + ended.index,
       WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status), what,
       is_kill(wait_status)});
  if (!service_ && !keeps_going_)
    enter(stage::grace);
  else if (interrupted_by_ == 0 &&
           (running_ > 0 || (keeps_going_ && has_survivor_ && is_kill(wait_status))))
    say(what + "; the others go on");
}

/// Only the ranks know their partitions' ranks in a job of several launchers.
std::string launcher::job::name_of(int index) const {
  const std::string name = first_rank || partitions.all().size() == 1
                               ? fmt::format("rank {}", first_rank.value_or(0) + index)
                               : partitions.name_of(partitions.universe().peer_of(index));
  return spawn_count == 0 ? name : fmt::format("{} of spawn {}", name, spawn_count);
}

void launcher::label_lines(rank_process& rank) const {
  constexpr std::string_view word = "rank ";
  for (line_reader& reader : rank.readers)
    reader.set_label(labelled_ ? fmt::format("[{}] ", rank.name().substr(word.size())) : "");
}

/// Asks a rank that others have found silent whether it lives. It may only be cut off from them.
void launcher::probe(peer suspect) {
  for (auto& [number, each] : ranks_)
    if (each.node_id == suspect && !each.answer_by && !send_frame(each.socket, frame_kind::probe))
      each.answer_by = clock::now() + grace_time;
}

/// A silent rank's loss is final, and it could hold up the others by a copy that it has begun.
void launcher::kill_silent() {
  for (auto& [number, each] : ranks_) {
    if (!each.answer_by || clock::now() < *each.answer_by)
      continue;
    each.answer_by.reset();
    each.is_silent = each.pid != 0 && !each.said_goodbye;
    if (each.is_silent)
      for (const pid_t process : {each.node(), each.pid})
        ::kill(process, SIGKILL);
  }
}

void launcher::read_frames(rank_process& rank) {
  job& its = *rank.of;
  for (drivers::frame received; rank.socket;) {
    const drivers::receipt got = receive_frame(rank.socket, received);
    if (got == drivers::receipt::nothing)
      return;
    const int number = received.as<int>().value_or(0);
    if (got == drivers::receipt::closed) {
      rank.socket = {};
    } else if (received.kind == frame_kind::goodbye) {
      rank.said_goodbye = true;
    } else if (const auto gone = received.as<drivers::departure>();
               gone && received.kind == frame_kind::saw_gone) {
      first_failure_.saw_gone(its.first_number + static_cast<int>(gone->rank), gone->when);
    } else if (const auto suspect = received.as<peer>();
               suspect && received.kind == frame_kind::silent) {
      probe(*suspect);
    } else if (received.kind == frame_kind::spawn && received.descriptors.size() == 2) {
      spawn(std::move(received.descriptors));
    } else if (received.kind == frame_kind::alive) {
      rank.node_pid = received.sender;
      rank.node_id = received.as<peer>().value_or(peer{});
      group_.add_descendant(rank.pid, rank.node());
      rank.answer_by.reset();
    } else if (received.kind == frame_kind::assigned) {
      if (std::exchange(its.first_rank, number) != number)
        for (auto& [key, each] : ranks_)
          label_lines(each);
    } else if (const auto order = received.as<drivers::abort_request>();
               order && received.kind == frame_kind::abort) {
      const int index = order->rank - its.first_rank.value_or(0);
      first_failure_.add(
          {its.first_number + index, number,
           fmt::format("{} aborted the job with code {}", its.name_of(index), number)});
      enter(stage::terminating);
    }
  }
}

} // namespace troupe::cli
