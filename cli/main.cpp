#include <array>
#include <filesystem>
#include <span>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/environment_settings.hpp"
#include "drivers/control/job.hpp"

namespace {

using namespace troupe;

constexpr int usage_error = 2;

/// The flags of `troupe run` that stand for settings.
constexpr std::array<std::array<const char*, 4>, 5> job_flags{{
    {"--listen", "TROUPE_LISTEN", "HOST:PORT", "With --service: the address of the first node"},
    {"--join", "TROUPE_JOIN", "HOST:PORT",
     "Meet the ranks of other hosts here; with --service, join this member"},
    {"--key-file", "TROUPE_KEY_FILE", "FILE", "The secret that all of them hold"},
    {"--job-size", "TROUPE_JOB_SIZE", "INT", "How many ranks there are on all hosts"},
    {"--first-rank", "TROUPE_RANK", "INT", "The first rank on this host, if it matters"},
}};

/// CLI11 would read 010 as eight.
std::string decimal(std::string number) {
  return number.erase(0, std::min(number.find_first_not_of('0'), number.size() - 1));
}

/// Takes the program and its arguments off the end of `troupe run ...`. They must arrive exactly as
/// typed, and CLI11 would split `[a,b]` and drop `--`.
std::vector<std::string> take_command(std::span<char*>& words, const CLI::App& run) {
  if (words.size() < 2 || words[1] != run.get_name())
    return {};
  const std::span<char*> all = words;
  auto next = all.begin() + 2;
  for (; next != all.end() && **next == '-' && std::string_view{*next} != "--"; ++next)
    if (const auto* option = run.get_option_no_throw(*next);
        option != nullptr && option->get_items_expected_max() > 0 && next + 1 != all.end())
      ++next;
  words = {all.begin(), next};
  return {next != all.end() && **next == '-' ? next + 1 : next, all.end()};
}

int dispatch(int argc, char** argv) {
  CLI::App app{"Troupe: a message-passing engine made of actors.", "troupe"};
  app.set_version_flag("--version", "troupe " TROUPE_VERSION);
  app.require_subcommand(0, 1);

  cli::run_options running;
  CLI::App* const run = app.add_subcommand("run", "Start a program as a job of several ranks");
  const CLI::Option* const ranks = run->add_option("-n,--ranks", running.ranks, "How many ranks")
                                       ->transform(decimal)
                                       ->check(CLI::Range(1, drivers::max_local_ranks));
  run->add_flag("--service", running.service,
                "Start long-running members of a cluster, one by default");
  run->add_flag("--label", running.label, "Start each line of output with its rank");
  run->add_flag("!--no-bind", running.bind, "Leave the choice of cores to the system");
  for (const auto& [flag, variable, value, help] : job_flags)
    run->add_option_function<std::string>(
           flag, [&, name = variable](const std::string& text) { running.variables[name] = text; },
           help)
        ->type_name(value);
  run->footer("The program and its arguments follow the options.\nExample: troupe run -n 4 --label "
              "./solver --size 100");

  cli::info_options showing;
  CLI::App* const info =
      app.add_subcommand("info", "Show the topology, drivers and settings; in a job, the links");
  info->add_flag("--settings", showing.settings, "Show only each setting's value, source and help");
  info->add_flag("--markdown", showing.markdown, "Print the manual's table of settings");
  info->footer("Example: TROUPE_EAGER_LIMIT=4k troupe info");

  CLI::App* const calibrate =
      app.add_subcommand("calibrate", "Measure each rail between two ranks, and save the profile");
  calibrate->footer("Example: mpirun -n 2 --map-by node troupe calibrate");

  cli::bench_options measuring;
  CLI::App* const bench = app.add_subcommand("bench", "Measure messages between two ranks");
  bench->add_flag("--plain", measuring.plain, "Print lines of name, bytes, value and unit");
  bench->add_flag("--actors", measuring.actors, "Measure actors' messages, pinned and scheduled");
  bench
      ->add_flag("--collectives", measuring.collectives,
                 "Measure only collectives, among any number of ranks")
      ->excludes("--actors");
  bench->add_flag("--copies", measuring.copies, "Measure planned copies")
      ->excludes("--actors")
      ->excludes("--collectives");
  bench->add_option("scale", measuring.scale, "Divide the number of steps by this")
      ->check(CLI::Range(1, 1'000'000));
  bench->footer("Example: troupe run -n 2 troupe bench");

  cli::status_options asking;
  CLI::App* const status =
      app.add_subcommand("status", "List the members, services and traffic of a cluster");
  status->add_option("address", asking.address, "Any member")->type_name("HOST:PORT")->required();
  status->add_option("--key-file", asking.key_file, "The cluster's secret")->type_name("FILE");
  status->add_flag("--json", asking.json, "Print JSON");
  status->footer("Example: troupe status host1:7000 --json");

  try {
    std::span words{argv, argv + argc};
    running.command = take_command(words, *run);
    app.parse(static_cast<int>(words.size()), words.data());
    if (*run && !*ranks && !running.service)
      throw CLI::RequiredError{"--ranks"};
    if (*run && running.command.empty())
      throw CLI::RequiredError{"A program to run"};
  } catch (const CLI::ParseError& failure) {
    return app.exit(failure) == 0 ? 0 : usage_error;
  }
  if (*run)
    return cli::run(running);
  if (*info)
    return cli::info(showing);
  if (*status)
    return cli::status(asking);
  if (*bench || *calibrate) {
    if (cli::in_job() && measuring.actors)
      return cli::bench_actors(measuring);
    if (cli::in_job() && measuring.copies)
      return cli::bench_copies(measuring);
    if (cli::in_job())
      return *bench ? cli::bench(measuring) : cli::calibrate();
    cli::run_options pair{.ranks = 2, .command = {argv, argv + argc}};
    pair.command.front() = std::filesystem::read_symlink("/proc/self/exe");
    return cli::run(pair);
  }
  fmt::print(stderr, "{}", app.help());
  return usage_error;
}

} // namespace

int main(int argc, char** argv) {
  try {
    return dispatch(argc, argv);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "troupe: %s\n", failure.what());
    return 1;
  }
}
