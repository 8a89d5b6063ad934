#include <cstdlib>
#include <filesystem>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "cli/commands.hpp"
#include "drivers/control/job.hpp"
#include "protocols/settings.hpp"

namespace {

using namespace troupe;

constexpr int usage_error = 2;

int dispatch(int argc, char** argv) {
  CLI::App app{"Troupe: a message-passing engine made of actors.", "troupe"};
  app.set_version_flag("--version", "troupe " TROUPE_VERSION);
  app.require_subcommand(0, 1);

  cli::run_options running;
  CLI::App* const run = app.add_subcommand("run", "Start a program as a job of several ranks");
  run->add_option("-n,--ranks", running.ranks, "How many ranks")
      ->check(CLI::Range(1, drivers::max_local_ranks))
      ->required();
  run->add_flag("--label", running.label, "Start each line of output with its rank");
  run->add_flag("!--no-bind", running.bind, "Leave the choice of cores to the system");
  run->add_option("command", running.command, "The program and its arguments")->required();
  run->positionals_at_end();
  run->footer("Example: troupe run -n 4 --label ./solver --size 100");

  CLI::App* const info = app.add_subcommand("info", "Show the topology, drivers and settings");
  info->footer("Example: TROUPE_EAGER_LIMIT=4k troupe info");

  cli::bench_options measuring;
  CLI::App* const bench = app.add_subcommand("bench", "Measure messages between two ranks");
  bench->add_flag("--plain", measuring.plain, "Print lines of name, bytes, value and unit");
  bench->add_option("scale", measuring.scale, "Divide the number of steps by this")
      ->check(CLI::Range(1, 1'000'000));
  bench->footer("Example: troupe run -n 2 troupe bench");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& failure) {
    return app.exit(failure) == 0 ? 0 : usage_error;
  }
  if (*run)
    return cli::run(running);
  if (*info)
    return cli::info();
  if (*bench && std::getenv(protocols::job_variable) != nullptr)
    return cli::bench(measuring);
  if (*bench) {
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
