#include "cli/run/command_line.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "drivers/control/job.hpp"

namespace troupe::cli {
namespace {

/// The flags that stand for settings.
constexpr std::array<std::array<const char*, 4>, 7> job_flags{{
    {"--listen", "TROUPE_LISTEN", "HOST:PORT", "With --service: the address of the first node"},
    {"--join", "TROUPE_JOIN", "HOST:PORT",
     "Meet the ranks of other hosts here; with --service, join this member"},
    {"--key-file", "TROUPE_KEY_FILE", "FILE", "The secret that all of them hold"},
    {"--advertise", "TROUPE_ADVERTISE", "HOST[:PORT]",
     "Where other hosts reach this one, as through NAT"},
    {"--port-range", "TROUPE_PORT_RANGE", "FIRST-LAST", "The ports of which each rank takes one"},
    {"--job-size", "TROUPE_JOB_SIZE", "INT", "How many ranks there are on all hosts"},
    {"--first-rank", "TROUPE_RANK", "INT", "The first rank on this host, if it matters"},
}};

/// CLI11 would read 010 as eight.
std::string decimal(std::string number) {
  return number.erase(0, std::min(number.find_first_not_of('0'), number.size() - 1));
}

std::string fault_in_name(const std::string& name) {
  return name.empty() || name.size() > protocols::max_partition_name
             ? fmt::format("a name has 1 to {} bytes, not {}", protocols::max_partition_name,
                           name.size())
             : "";
}

bool is(const char* word, std::string_view text) {
  return word == text;
}

/// Takes the options off the front of `words`.
std::vector<char*> take_options(std::span<char*>& words, const CLI::App& run) {
  auto next = words.begin();
  for (; next != words.end() && **next == '-' && !is(*next, "--"); ++next)
    if (const auto* option = run.get_option_no_throw(*next);
        option != nullptr && option->get_items_expected_max() > 0 && next + 1 != words.end())
      ++next;
  std::vector<char*> taken{words.begin(), next};
  words = {next, words.end()};
  return taken;
}

/// Takes a program and its arguments off the front of `words`. They must arrive exactly as typed,
/// and CLI11 would split `[a,b]` and drop `--`.
std::vector<std::string> take_command(std::span<char*>& words) {
  const bool takes_all = !words.empty() && is(words.front(), "--");
  const auto end =
      takes_all ? words.end()
                : std::ranges::find_if(words, [](const char* word) { return is(word, ":"); });
  std::vector<std::string> taken{words.begin() + (takes_all ? 1 : 0), end};
  words = {end, words.end()};
  return taken;
}

void check_programs(const run_options& options) {
  if (options.service && (options.programs.size() > 1 || !options.programs.front().name.empty()))
    throw CLI::ValidationError{
        "--service", "members of a cluster have no partitions; start each program by itself"};
}

} // namespace

CLI::App& add_run(CLI::App& app, run_options& options) {
  CLI::App& run = *app.add_subcommand("run", "Start programs as a job of several ranks");
  run.add_option_function<int>(
         "-n,--ranks", [&](int ranks) { options.programs.back().ranks = ranks; },
         "How many ranks; needed unless it is a service")
      ->type_name("RANKS")
      ->transform(decimal)
      ->check(CLI::Range(1, drivers::max_local_ranks).description(""));
  run.add_option_function<std::string>(
         "--name", [&](const std::string& name) { options.programs.back().name = name; },
         "The name of the program's partition; by default, that of its file. Equal names make one")
      ->type_name("NAME")
      ->check(fault_in_name);
  run.add_flag_callback(
      "--service", [&] { options.service = true; },
      "Start long-running members of a cluster, one by default");
  run.add_flag_callback(
      "--keep-going", [&] { options.keeps_going = true; },
      "Let the other ranks go on when one fails");
  run.add_flag_callback(
      "--label", [&] { options.label = true; }, "Start each line of output with its rank");
  run.add_flag_callback(
      "--no-bind", [&] { options.bind = false; }, "Leave the choice of cores to the system");
  for (const auto& [flag, variable, value, help] : job_flags)
    run.add_option_function<std::string>(
           flag, [&, name = variable](const std::string& text) { options.variables[name] = text; },
           help)
        ->type_name(value);
  run.footer(
      "PROGRAM [ARGUMENT...] follows the options. A lone colon starts another program, with its\n"
      "own -n and --name. After --, the rest is one program's.\n"
      "Example: troupe run -n 4 --name sim ./sim --size 100 : -n 2 --name analysis ./analyse");
  return run;
}

void parse_run(CLI::App& app, CLI::App& run, std::span<char*> words, run_options& options) {
  for (std::span rest = words.subspan(2);; rest = rest.subspan(1)) {
    std::vector<char*> own = take_options(rest, run);
    own.insert(own.begin(), {words[0], words[1]});
    options.programs.push_back({.command = take_command(rest)});
    app.parse(static_cast<int>(own.size()), own.data());
    const std::string which = options.programs.size() > 1 ? " after each colon" : "";
    if (run.count("--ranks") == 0 && !options.service)
      throw CLI::RequiredError{"--ranks" + which};
    if (options.programs.back().command.empty())
      throw CLI::RequiredError{"A program to run" + which};
    if (rest.empty())
      return check_programs(options);
  }
}

} // namespace troupe::cli
