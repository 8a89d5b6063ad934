#include <filesystem>

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <troupe/version.hpp>

#include "cli/commands.hpp"
#include "cli/environment_settings.hpp"
#include "cli/run/command_line.hpp"

namespace {

using namespace troupe;

constexpr int usage_error = 2;

int run_suite(const cli::bench_options& options) {
  if (options.actors)
    return cli::bench_actors(options);
  if (options.service)
    return cli::bench_service(options);
  return options.copies ? cli::bench_copies(options) : cli::bench(options);
}

int dispatch(int argc, char** argv) {
  CLI::App app{"Troupe: a message-passing engine made of actors.", "troupe"};
  app.footer("Example: troupe run -n 4 ./program");
  app.require_subcommand(0, 1);

  cli::run_options running;
  CLI::App& run = cli::add_run(app, running);

  cli::info_options showing;
  CLI::App* const info =
      app.add_subcommand("info", "Show the topology, drivers and settings; in a job, the links");
  info->add_flag("--settings", showing.settings, "Show only each setting's value, source and help");
  info->add_flag("--markdown", showing.markdown, "Print the manual's tables of settings");
  info->add_flag("--json", showing.json, "Print JSON")->excludes("--markdown");
  info->footer("Example: TROUPE_EAGER_LIMIT=4k troupe info");

  cli::check_options checking;
  CLI::App* const check = app.add_subcommand(
      "check", "Try every rail and kind of memory between a job's ranks, and give a verdict");
  check->add_flag("--json", checking.json, "Print JSON, as for a bug report");
  check->footer("The exit status is 1 if anything has failed.\n"
                "Example: srun --mpi=pmix --nodes 2 --ntasks-per-node 2 troupe check");

  CLI::App* const calibrate =
      app.add_subcommand("calibrate", "Measure each rail between two ranks, and save the profile");
  calibrate->footer("Example: mpirun -n 2 --map-by node troupe calibrate");

  cli::bench_options measuring;
  CLI::App* const bench = app.add_subcommand("bench", "Measure messages between two ranks");
  bench->add_flag("--plain", measuring.plain, "Print lines of name, bytes, value and unit");
  bench->add_flag("--json", measuring.json, "Print JSON")->excludes("--plain");
  CLI::App* const suite = bench->add_option_group("Suites", "In place of the usual workloads");
  suite->add_flag("--actors", measuring.actors, "Actors' messages, pinned and scheduled");
  suite->add_flag("--service", measuring.service, "A service's requests, at several paces");
  suite->add_flag("--cluster", measuring.cluster, "Failover, and the costs of entities");
  bench->add_option("--member", measuring.member)->group("");
  suite->add_flag("--collectives", measuring.collectives, "Collectives, among any number of ranks");
  suite->add_flag("--copies", measuring.copies, "Planned copies");
  suite->add_flag("--streams", measuring.streams, "Streams of blocks and of records");
  suite->add_flag("--lanes", measuring.lanes,
                  "Pairs of threads on lanes, as many as have processors");
  suite->add_flag("--sweep", measuring.sweep, "Latency and bandwidth from 1 byte to 64 MiB");
  suite->require_option(0, 1);
  bench->add_option("scale", measuring.scale, "Divide the number of steps by this")
      ->check(CLI::Range(1, 1'000'000));
  bench->footer("Example: troupe run -n 2 troupe bench");

  cli::status_options asking;
  CLI::App* const status =
      app.add_subcommand("status", "Show a cluster's view, members, owners and traffic");
  CLI::App* const down =
      app.add_subcommand("down", "Declare members dead, so that a minority can go on");
  for (CLI::App* const each : {status, down}) {
    each->add_option("address", asking.address, "The member to ask")
        ->type_name("HOST:PORT")
        ->required();
    each->add_option("--key-file", asking.key_file, "The cluster's secret")->type_name("FILE");
  }
  status->add_flag("--json", asking.json, "Print JSON");
  status->add_flag("--prometheus", asking.prometheus, "Print Prometheus's text format")
      ->excludes("--json");
  status->footer("The exit status is 1 unless that member serves and all answer.\n"
                 "Example: troupe status host1:7000 --json");
  down->add_option("members", asking.dead,
                   "Their addresses or identities, as troupe status shows them")
      ->delimiter(',')
      ->required();
  down->footer("Be sure that they have stopped: if they still serve, there will be two clusters.\n"
               "Example: troupe down 10.0.0.1:7000 10.0.0.2:7000 10.0.0.3:7000");

  app.set_version_flag("--version", "troupe " TROUPE_VERSION);
  std::vector<std::string> names;
  for (CLI::App* const command : app.get_subcommands({})) {
    command->set_version_flag("--version", "troupe " TROUPE_VERSION);
    names.push_back(command->get_name());
  }

  try {
    if (argc > 1 && argv[1] == run.get_name())
      cli::parse_run(app, run, {argv, argv + argc}, running);
    else
      app.parse(argc, argv);
  } catch (const CLI::ParseError& failure) {
    if (app.exit(failure) == 0)
      return 0;
    if (app.get_subcommands().empty())
      fmt::print(stderr, "The commands are {}.\n", fmt::join(names, ", "));
    return usage_error;
  }
  if (run)
    return cli::run(running);
  if (*info)
    return cli::info(showing);
  if (*status)
    return cli::status(asking);
  if (*down)
    return cli::down(asking);
  if (measuring.cluster)
    return cli::bench_cluster(measuring);
  if (*check && cli::in_job())
    return cli::check(checking);
  if (*bench || *calibrate || *check) {
    if (cli::in_job())
      return *bench ? run_suite(measuring) : cli::calibrate();
    program pair{{argv, argv + argc}, 2};
    pair.command.front() = std::filesystem::read_symlink("/proc/self/exe");
    return cli::run({.programs = {pair}, .bind = !measuring.service && !measuring.lanes});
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
