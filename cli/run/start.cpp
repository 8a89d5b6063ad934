#include <sys/resource.h>
#include <sys/signalfd.h>

#include <csignal>
#include <numeric>

#include <fmt/format.h>

#include "cli/environment_settings.hpp"
#include "cli/run/launcher.hpp"
#include "drivers/control/job.hpp"
#include "drivers/control/spawn_request.hpp"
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

/// A lone program that has no name gets `usual_name`, unless that is empty too.
std::vector<protocols::program_label> labels_of(std::span<const program> programs,
                                                const std::string& usual_name = {}) {
  std::vector<protocols::program_label> labels;
  for (int number = 0; const program& each : programs) {
    const std::string& given = each.name.empty() && programs.size() == 1 ? usual_name : each.name;
    if (given.empty())
      labels.push_back(protocols::program_label::unnamed(each.command.front(), number, each.ranks));
    else if (!labels.empty() && labels.back().is_named() && labels.back().name() == given)
      labels.back().ranks += each.ranks;
    else
      labels.push_back(protocols::program_label::named(given, each.ranks));
    ++number;
  }
  return labels;
}

int ranks_of(std::span<const program> programs) {
  return std::accumulate(programs.begin(), programs.end(), 0,
                         [](int sum, const program& each) { return sum + each.ranks; });
}

/// Throws `std::runtime_error` unless `programs` can run beside `running` other ranks.
void check_spawned(std::span<const program> programs, std::int64_t running) {
  for (const program& each : programs) {
    if (each.command.empty())
      throw std::runtime_error{"a program has no command"};
    if (each.ranks < 1)
      throw std::runtime_error{fmt::format("a program is to have {} ranks", each.ranks)};
    if (each.name.size() > protocols::max_partition_name)
      throw std::runtime_error{
          fmt::format("a program's name has more than {} bytes", protocols::max_partition_name)};
    if ((running += each.ranks) > drivers::max_local_ranks)
      throw std::runtime_error{
          fmt::format("that would make {} ranks on this host, and {} is the limit", running,
                      drivers::max_local_ranks)};
    checked(::access((each.folder + "/.").c_str(), X_OK),
            fmt::format("the folder {:?}", each.folder).c_str());
  }
}

/// For wrappers. A rank or a size that is not known yet is left unset.
void describe_rank(std::optional<int> world_rank, std::optional<int> world_size, int index,
                   int count) {
  const std::array<std::optional<int>, 4> values{world_rank, world_size, index, count};
  for (std::size_t at = 0; const char* const name : protocols::rank_variables)
    if (const std::optional<int> value = values.at(at++))
      ::setenv(name, std::to_string(*value).c_str(), 1);
    else
      ::unsetenv(name);
}

void describe_rank(const protocols::partition_table& partitions, int index) {
  const protocols::membership& all = partitions.universe();
  const protocols::membership& world = partitions.of(all.peer_of(index)).members;
  describe_rank(world.rank_of(all.peer_of(index)), world.size, index, all.size);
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
      drain_time_{options.service ? settings.close_timeout : clock::duration{}} {
  const int size = ranks_of(options.programs);
  const auto labels = labels_of(options.programs, settings.partition);
  const auto first = std::make_shared<job>(job{{{{}, size}, labels}});
  allow_descriptors_for(size);
  // Until here a signal simply ends the launcher, which may be waiting for a cluster.
  std::vector<start> plan = options.service ? plan_services(settings, size) : plan_job(labels);
  signals_ = take_signals();
  const drivers::topology host;
  const auto shares = host.divide(size);
  // In a job of several launchers, a rank's number may be settled only at the bootstrap.
  const bool is_whole = first->partitions.all().size() == 1 && settings.partition.empty() &&
                        options.programs.front().name.empty();
  start_job(first, options.programs, std::move(plan), [&](int index) {
    if (service_)
      describe_rank(0, 1, index, size);
    else if (settings.join.empty())
      describe_rank(first->partitions, index);
    else
      describe_rank(is_whole && settings.rank ? std::optional{*settings.rank + index}
                                              : std::nullopt,
                    is_whole ? settings.job_size : std::nullopt, index, size);
    if (options.bind && !host.bind(shares[static_cast<std::size_t>(index)]))
      fmt::print(stderr, "troupe: rank {} cannot be bound to its cores, and runs on any\n", index);
  });
}

void launcher::start_job(const std::shared_ptr<job>& made, std::span<const program> programs,
                         std::vector<start> plan, const std::function<void(int)>& prepare) {
  const descriptor nothing{checked(::open("/dev/null", O_RDONLY | O_CLOEXEC), "/dev/null")};
  const descriptor input = descriptor::copy_of(STDIN_FILENO);
  const auto start_rank = [&](const program& its, start& given, int index) {
    const bool has_input = made->spawn_count == 0 && index == 0;
    given.place.pass.ends_at_failure = keeps_going_ || service_ ? 0 : 1;
    drivers::invitation invited = drivers::invite(std::move(given.place));
    given.variables.push_back(invited.variable);
    std::array pipes{make_pipe(), make_pipe()};
    for (const auto& [reading, writing] : pipes)
      checked(::fcntl(reading.get(), F_SETFL, O_NONBLOCK), "fcntl");
    const auto prepare_rank = [&] {
      ::fcntl(invited.theirs.get(), F_SETFD, 0);
      // The session has the name.
      ::unsetenv("TROUPE_PARTITION");
      prepare(index);
      for (const auto& [name, value] : its.variables)
        ::setenv(name.c_str(), value.c_str(), 1);
      for (std::string& variable : given.variables)
        ::putenv(variable.data());
    };
    const pid_t pid =
        group_.start({its.command,
                      {(has_input ? input : nothing).get(), pipes[0][1].get(), pipes[1][1].get()},
                      prepare_rank,
                      has_input && ::tcgetpgrp(STDIN_FILENO) >= 0,
                      its.folder});
    ++running_;
    rank_process started{
        made,
        index,
        pid,
        std::move(invited.ours),
        {{{std::move(pipes[0][0]), STDOUT_FILENO}, {std::move(pipes[1][0]), STDERR_FILENO}}},
        std::move(given.report_death)};
    label_lines(ranks_.emplace(made->first_number + index, std::move(started)).first->second);
  };
  for (int index = 0; const program& each : programs)
    for (const int end = index + each.ranks; index < end; ++index)
      start_rank(each, plan[static_cast<std::size_t>(index)], index);
}

/// The new ranks are bound to no core, since the others have divided them all.
void launcher::spawn(std::vector<descriptor> request_and_pipe) {
  descriptor& answers = request_and_pipe[1];
  std::shared_ptr<job> made;
  std::string refusal;
  try {
    const auto [programs, parents] = drivers::spawn_request_in(request_and_pipe[0]);
    if (stage_ != stage::running)
      throw std::runtime_error{"the job is ending"};
    check_spawned(programs, running_);
    const int size = ranks_of(programs);
    const auto labels = labels_of(programs);
    allow_descriptors_for(running_ + size);
    std::vector<start> plan = plan_job(labels);
    for (start& each : plan) {
      each.place.pass.parents = parents;
      each.place.pass.processors = std::max(each.place.pass.processors - running_, 0);
    }
    made = std::make_shared<job>(
        job{{{{}, size}, labels}, std::exchange(next_number_, next_number_ + size), ++spawns_});
    start_job(made, programs, std::move(plan), [&](int index) {
      for (const char* const of_first_job : {"TROUPE_JOIN", "TROUPE_JOB_SIZE", "TROUPE_RANK"})
        ::unsetenv(of_first_job);
      describe_rank(made->partitions, index);
    });
    made->to_spawner = std::move(answers);
    return;
  } catch (const exec_error& failure) {
    refusal = fmt::format("cannot run {:?}: {}", failure.program, failure.code().message());
  } catch (const std::runtime_error& failure) {
    refusal = failure.what();
  }
  drivers::answer_spawner(answers, refusal);
  for (const auto& [number, each] : ranks_) {
    if (each.of == made) {
      made->is_withdrawn = true;
      ::kill(each.pid, SIGKILL);
    }
  }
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
