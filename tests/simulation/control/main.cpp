// Runs the real control plane and membership loop of a few members on a simulated network, under
// faults, each run from one seed.

#include <unistd.h>

#include <charconv>
#include <csignal>
#include <cstring>

#include <sodium.h>

#include "tests/simulation/control/scenarios.hpp"

namespace troupe::simulation {
namespace {

struct result {
  std::uint64_t fingerprint;
  std::uint64_t links;
  std::uint64_t rejoins;
  std::string violation;
};

result simulate(std::uint64_t seed, const scenario& course, bool traces) {
  timeline time{seed};
  world all{time, course.draw_shape(time), traces};
  course.play(time, all);
  all.await_whole(6 * failure_timeout);
  all.run_for(failure_timeout);
  all.await_whole(0s);
  all.rules().check_descriptors();
  all.end();
  return {time.fingerprint(), all.rules().links_made(), all.rules().rejoins(),
          all.rules().violation()};
}

std::array<char, 64> last_words{};

void name_seed(int number) {
  std::ignore = ::write(STDOUT_FILENO, last_words.data(), std::strlen(last_words.data()));
  std::signal(number, SIG_DFL);
  std::raise(number);
}

bool read_number(std::string_view text, std::uint64_t& number) {
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  return failure == std::errc{} && end == text.end();
}

/// It reads its few arguments by hand, since CLI11 would double the time to compile it.
int run_seeds(std::vector<std::string_view> arguments) {
  const bool twice = std::erase(arguments, "--twice") != 0;
  const bool traces = std::erase(arguments, "--trace") != 0;
  std::uint64_t first = 0;
  std::uint64_t count = 0;
  const bool is_named = arguments.size() == 4 && arguments[2] == "--scenario";
  const auto course = scenarios.find(is_named ? arguments[3] : "random");
  if ((arguments.size() != 2 && !is_named) || course == scenarios.end() ||
      !read_number(arguments[0], first) || !read_number(arguments[1], count)) {
    fmt::print(stderr,
               "usage: control_simulation FIRST COUNT [--scenario NAME] [--twice] [--trace]\n");
    return 2;
  }
  // A host's choice of TLS groups would change the lengths of handshakes, and so the fingerprint.
  ::setenv("OPENSSL_CONF", "/dev/null", 1);
  for (const int number : {SIGABRT, SIGALRM})
    std::signal(number, name_seed);
  result all{};
  std::uint64_t failures = 0;
  std::uint64_t seed = first;
  for (; seed - first < count && failures < 10; ++seed) {
    *fmt::format_to(last_words.data(), "seed {} aborts or hangs\n", seed) = '\0';
    ::alarm(60);
    result one = simulate(seed, course->second, traces);
    if (twice && one.violation.empty() &&
        simulate(seed, course->second, false).fingerprint != one.fingerprint)
      one.violation = "it does not repeat itself";
    if (!one.violation.empty()) {
      fmt::print("seed {}: {}\n", seed, one.violation);
      ++failures;
    }
    std::fflush(stdout);
    all = {all.fingerprint ^ one.fingerprint, all.links + one.links, all.rejoins + one.rejoins, {}};
  }
  fmt::print("{} seeds, {} failed; {} ends of links came up, and {} rejoins; fingerprint {:016x}\n",
             seed - first, failures, all.links, all.rejoins, all.fingerprint);
  return failures == 0 ? 0 : 1;
}

} // namespace
} // namespace troupe::simulation

int main(int argc, char** argv) try {
  // libsodium's first call draws random bytes, which must not come from the first seed.
  return ::sodium_init() < 0 ? 1 : troupe::simulation::run_seeds({argv + 1, argv + argc});
} catch (const std::exception& failure) {
  std::fputs(failure.what(), stderr);
  return 1;
}
