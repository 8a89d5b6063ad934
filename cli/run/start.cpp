#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>
#include <numeric>

#include <fmt/format.h>

#include "cli/environment_settings.hpp"
#include "cli/run/launcher.hpp"
#include "drivers/control/job.hpp"
#include "drivers/limits.hpp"
#include "drivers/logger.hpp"
#include "drivers/topology.hpp"

namespace troupe::cli {
namespace {

using drivers::checked;
using drivers::descriptor;

descriptor take_signals() {
  sigset_t taken;
  ::sigemptyset(&taken);
  for (const int number : {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT})
    ::sigaddset(&taken, number);
  // Under nohup, a hang-up stays ignored.
  if (struct sigaction hang_up{};
      ::sigaction(SIGHUP, nullptr, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
    ::sigaddset(&taken, SIGHUP);
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  ::sigprocmask(SIG_BLOCK, &taken, nullptr);
  return descriptor{checked(::signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd")};
}

/// The launcher needs a few descriptors for each rank, and a rank a few for each peer.
void allow_descriptors_for(int ranks) {
  rlimit limit{};
  checked(::getrlimit(RLIMIT_NOFILE, &limit), "getrlimit");
  limit.rlim_cur =
      std::clamp(256 + 10 * static_cast<rlim_t>(ranks), limit.rlim_cur, limit.rlim_max);
  checked(::setrlimit(RLIMIT_NOFILE, &limit), "setrlimit");
}

std::vector<protocols::program_label> labels_of(const run_options& options,
                                                const protocols::settings& settings) {
  std::vector<protocols::program_label> labels;
  for (const auto& [ranks, command, name] : options.programs) {
    const std::string& given =
        name.empty() && options.programs.size() == 1 ? settings.partition : name;
    labels.push_back(given.empty() ? protocols::program_label::unnamed(
                                         command.front(), static_cast<int>(labels.size()), ranks)
                                   : protocols::program_label::named(given, ranks));
  }
  return labels;
}

int ranks_of(const run_options& options) {
  return std::accumulate(options.programs.begin(), options.programs.end(), 0,
                         [](int sum, const program& each) { return sum + each.ranks; });
}

/// As in `-n 1 gdb --args ./a : -n 2 ./a`, which is usually meant to be one world.
void warn_of_two_worlds(const run_options& options, const drivers::logger& log) {
  for (const program& plain : options.programs)
    for (const program& wrapper : options.programs)
      if (plain.name.empty() && wrapper.name.empty() &&
          wrapper.command.front() != plain.command.front() &&
          std::ranges::count(wrapper.command, plain.command.front()) != 0)
        return log.warning("{:?} and {:?} are two partitions, each with a world of its own; give "
                           "both the same --name to make them one",
                           wrapper.command.front(), plain.command.front());
}

std::vector<start> plan_job(std::span<const protocols::program_label> labels) {
  std::vector<start> plan;
  for (drivers::job_session& place : drivers::make_job(labels))
    plan.push_back({std::move(place)});
  return plan;
}

} // namespace

launcher::launcher(const run_options& options, const protocols::settings& settings)
    : labelled_{options.label}, service_{options.service}, keeps_going_{options.keeps_going},
      drain_time_{options.service ? settings.close_timeout : clock::duration{}},
      partitions_{{{}, ranks_of(options)}, labels_of(options, settings)} {
  const int size = ranks_of(options);
  allow_descriptors_for(size);
  // Until here a signal simply ends the launcher, which may be waiting for a cluster.
  std::vector<start> plan =
      options.service ? plan_services(settings, size) : plan_job(labels_of(options, settings));
  signals_ = take_signals();
  const drivers::topology host;
  const auto shares = host.divide(size);
  const descriptor nothing{checked(::open("/dev/null", O_RDONLY | O_CLOEXEC), "/dev/null")};
  const descriptor input = descriptor::copy_of(STDIN_FILENO);
  const bool has_terminal = ::tcgetpgrp(STDIN_FILENO) >= 0;
  std::vector<const program*> programs;
  for (const program& each : options.programs)
    programs.insert(programs.end(), static_cast<std::size_t>(each.ranks), &each);
  for (start& each : plan) {
    const int rank = running_;
    const program& its = *programs[static_cast<std::size_t>(rank)];
    drivers::invitation invited = drivers::invite(std::move(each.place));
    each.variables.push_back(invited.variable);
    const auto pipe_to = [&](int stream) {
      auto [reading, writing] = make_pipe();
      checked(::fcntl(reading.get(), F_SETFL, O_NONBLOCK), "fcntl");
      readers_.emplace_back(std::move(reading), stream);
      return std::move(writing);
    };
    const descriptor output = pipe_to(STDOUT_FILENO);
    const descriptor errors = pipe_to(STDERR_FILENO);
    const auto prepare = [&] {
      ::fcntl(invited.theirs.get(), F_SETFD, 0);
      // The session has the name.
      ::unsetenv("TROUPE_PARTITION");
      describe_rank(rank, options, settings);
      for (std::string& variable : each.variables)
        ::putenv(variable.data());
      if (options.bind && !host.bind(shares[static_cast<std::size_t>(rank)]))
        fmt::print(stderr, "troupe: rank {} cannot be bound to its cores, and runs on any\n", rank);
    };
    const pid_t pid =
        group_.start({its.command,
                      {(rank == 0 ? input : nothing).get(), output.get(), errors.get()},
                      prepare,
                      has_terminal && rank == 0});
    ranks_.push_back({pid, std::move(invited.ours), std::move(each.report_death)});
    ++running_;
  }
  label_lines();
}

/// For wrappers. In a job of several launchers, a rank's number may be settled only at the
/// bootstrap.
void launcher::describe_rank(int rank, const run_options& options,
                             const protocols::settings& settings) const {
  const protocols::membership& all = partitions_.universe();
  const protocols::membership& world = partitions_.of(all.peer_of(rank)).members;
  constexpr int unknown = -1;
  int world_rank = world.rank_of(all.peer_of(rank));
  int world_size = world.size;
  if (!service_ && !settings.join.empty()) {
    const bool is_whole = world.size == all.size && settings.partition.empty() &&
                          options.programs.front().name.empty();
    world_rank = is_whole && settings.rank ? *settings.rank + rank : unknown;
    world_size = is_whole ? settings.job_size.value_or(unknown) : unknown;
  } else if (service_) {
    world_rank = 0;
    world_size = 1;
  }
  const std::array<int, 4> values{world_rank, world_size, rank, all.size};
  for (std::size_t at = 0; const char* const name : protocols::rank_variables)
    if (const int value = values.at(at++); value != unknown)
      ::setenv(name, std::to_string(value).c_str(), 1);
    else
      ::unsetenv(name);
}

int run(const run_options& options) {
  for (const auto& [name, value] : options.variables)
    ::setenv(name.c_str(), value.c_str(), 1);
  // A bad setting is reported once, rather than by every rank.
  const protocols::settings settings = environment_settings();
  drivers::fill_standard_streams();
  warn_of_two_worlds(options, drivers::logger{settings});
  try {
    return launcher{options, settings}.supervise();
  } catch (const exec_error& failure) {
    fmt::print(stderr, "troupe: cannot run {:?}: {}\n", failure.program, failure.code().message());
    return failure.code() == std::errc::no_such_file_or_directory ? 127 : 126;
  }
}

} // namespace troupe::cli
