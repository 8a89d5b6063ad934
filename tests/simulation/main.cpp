// Runs whole jobs of the real engine under faults, each from one seed.

#include <unistd.h>

#include <array>
#include <csignal>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "actors/api/engine.hpp"
#include "tests/simulation/workloads.hpp"

namespace troupe::simulation {
namespace {

using protocols::loss;

struct result {
  std::uint64_t fingerprint = 0;
  std::uint64_t successes = 0;
  std::uint64_t failures = 0;
};

std::vector<rail_manners> draw_rails(timeline& time) {
  std::vector<rail_manners> rails(1 + time.below(3));
  for (rail_manners& each : rails)
    each = {time.among<duration>({2us, 20us, 200us}),
            time.among<std::uint64_t>({1024, 8192, 66'560}), time.one_in(2), time.one_in(2),
            time.one_in(2)};
  return rails;
}

setting_values draw_settings(timeline& time) {
  return {{"strategy", time.among({"fifo", "aggregate", "priority"})},
          {"credit", time.among({"0", "8k", "2m"})},
          {"eager_limit", time.among({"0", "1k", "auto"})},
          {"rdv_protocol", time.among({"auto_select", "read", "write", "writeimm", "stream"})},
          {"delivery", time.one_in(8) ? "mailbox" : "direct"},
          {"log_level", "error"},
          {"stream_input_buffers", time.among({"1", "3"})}};
}

std::string strike(stage& run) {
  const int rank = run.any_rank();
  const int other = run.any_rank();
  const std::uint64_t kind = run.time.below(run.nodes.size() > 64 ? 2 : 9);
  if (kind < 2)
    run.nodes.kill(rank, kind == 0 ? loss::kind::crashed : loss::kind::vanished,
                   run.time.among<duration>({1ms, 1s}));
  else if (kind == 2)
    run.nodes.partition({rank, other}, 100ms);
  else if (kind == 3)
    run.nodes.break_link(rank, other);
  else if (kind == 4)
    run.nodes.break_driver(rank, static_cast<std::size_t>(other));
  else if (kind == 5)
    run.nodes.close(rank);
  else if (kind == 6)
    run.nodes.fail_allocations(1 + run.time.below(3));
  else
    run.nodes.freeze(rank, run.time.among<duration>({1ms, 2s}), kind == 7);
  constexpr std::array names{"crash",          "vanishing",     "partition",
                             "broken link",    "broken driver", "close",
                             "lack of memory", "long freeze",   "freeze"};
  return fmt::format("at {} us, a {} ({}, {})", run.time.elapsed().count() / 1000, names.at(kind),
                     rank, other);
}

void draw_work(stage& run, std::vector<std::string>& faults) {
  reduce_and_shrink(run);
  for (std::uint64_t count = 2 + run.time.below(8); count != 0; --count)
    run.time.among({send_in_order, cancel_send, multicast, pour_stream,
                    run.nodes.size() <= 8 ? ask_actor : send_in_order, access_region, send_active,
                    copy_by_third, drop_requests, revoke_and_agree})(run);
  for (std::uint64_t count = run.time.below(4); count != 0; --count)
    run.rules.later(run.time.among<duration>({2 * spread, 20 * spread}),
                    [&] { faults.push_back(strike(run)); });
}

/// Ends the process if a guarantee is broken, since its engines may then never stop.
result simulate(std::uint64_t seed, int size, const std::string& scenario) {
  timeline time{seed};
  std::vector<rail_manners> rails = draw_rails(time);
  const setting_values settings = draw_settings(time);
  if (size == 0)
    size = scenario.empty() ? 2 + static_cast<int>(time.below(5)) : 4;
  cluster nodes{time, size, std::move(rails), settings};
  judge rules{nodes};
  stage run{nodes, time, rules};
  std::vector<std::string> faults;
  scenario.empty() ? draw_work(run, faults) : scenarios.at(scenario)(run);

  if (!nodes.run([&] { return rules.review(); }, 25s)) {
    rules.report_unfinished();
    for (const int rank : run.everyone())
      detail::access::engine_of(nodes[rank])->report_stalls();
    nodes.run([] { return false; }, 2s);
  } else {
    const std::vector<int> open = nodes.close_all(25s);
    rules.require(open.empty(), fmt::format("the ranks {} have not closed", fmt::join(open, ", ")));
  }
  if (rules.violations().empty())
    return {time.fingerprint(), rules.successes(), rules.failures()};
  fmt::print("seed {} fails, with {} nodes; {}\n  {}\n", seed, nodes.size(),
             fmt::join(faults, "; "), fmt::join(rules.violations(), "\n  "));
  std::fflush(stdout);
  std::_Exit(1);
}

std::array<char, 64> last_words{};

void name_seed(int number) {
  std::ignore = ::write(STDOUT_FILENO, last_words.data(), std::strlen(last_words.data()));
  std::signal(number, SIG_DFL);
  std::raise(number);
}

int run_seeds(int argc, char** argv) {
  CLI::App app{"Runs simulated jobs under faults, and checks Troupe's guarantees.", "simulation"};
  std::uint64_t first = 1;
  std::uint64_t count = 1;
  int size = 0;
  bool twice = false;
  std::string scenario;
  app.add_option("FIRST", first, "The first seed")->required();
  app.add_option("COUNT", count, "How many seeds");
  app.add_option("--nodes", size, "In place of 2 to 6")->check(CLI::Range(1, 4096));
  app.add_option("--scenario", scenario, "In place of random work and faults")
      ->check(CLI::IsMember(scenarios));
  app.add_flag("--twice", twice, "Check that each seed repeats itself");
  CLI11_PARSE(app, argc, argv);
  // Every node would otherwise load hwloc's plugins anew.
  ::setenv("HWLOC_PLUGINS_PATH", "/dev/null", 1);
  for (const int number : {SIGABRT, SIGALRM, SIGSEGV})
    std::signal(number, name_seed);
  result all;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    *fmt::format_to(last_words.data(), "seed {} crashes or spins\n", seed) = '\0';
    ::alarm(size > 64 ? 600 : 60);
    const result one = simulate(seed, size, scenario);
    if (twice && simulate(seed, size, scenario).fingerprint != one.fingerprint) {
      fmt::print("seed {} does not repeat itself\n", seed);
      return 1;
    }
    all = {all.fingerprint ^ one.fingerprint, all.successes + one.successes,
           all.failures + one.failures};
  }
  fmt::print(
      "{} seeds hold: {} requests succeeded, and {} failed for a cause; fingerprint {:016x}\n",
      count, all.successes, all.failures, all.fingerprint);
  return 0;
}

} // namespace
} // namespace troupe::simulation

// Behaves as the standard library's, and also fails when a run has asked for that.
void* operator new(std::size_t bytes) {
  for (;;) {
    if (!troupe::simulation::cluster::fails_allocation())
      if (void* const memory = std::malloc(std::max<std::size_t>(bytes, 1)))
        return memory;
    if (std::get_new_handler() == nullptr)
      throw std::bad_alloc{};
    std::get_new_handler()();
  }
}

void* operator new(std::size_t bytes, const std::nothrow_t& /*unused*/) noexcept {
  return std::malloc(std::max<std::size_t>(bytes, 1));
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

int main(int argc, char** argv) {
  try {
    return troupe::simulation::run_seeds(argc, argv);
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "%s: %s\n", troupe::simulation::last_words.data(), failure.what());
    return 1;
  }
}
