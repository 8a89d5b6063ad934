#pragma once

#include <csignal>
#include <random>

#include "tests/support/launch.hpp"

namespace troupe::test {

inline constexpr std::array kinds_of_traffic{"messages", "accesses", "active",     "copies",
                                             "streams",  "actors",   "multicasts", "collectives"};

/// One of four ranks gets `signal` amid that kind of traffic. The seed picks it, and the moment.
inline void check_survival(const char* kind, const char* drivers, int signal, unsigned seed,
                           const char* timeout = "2s") {
  const std::string command =
      fmt::format("TROUPE_DRIVERS={} TROUPE_FAILURE_TIMEOUT={} $troupe run -n 4 --keep-going "
                  "$chaos strike {} {} {}",
                  drivers, signal == SIGKILL ? "1h" : timeout, kind, signal, seed);
  CAPTURE(command);
  const auto victim = std::mt19937{seed}() % 4;
  const outcome result = shell(command);
  CHECK(result.status == 0);
  CHECK(lines_of(result.out) == std::vector(3, fmt::format("3 go on without {}", victim)));
  CHECK(result.err == fmt::format("troupe: rank {} {}; the others go on\n", victim,
                                  signal == SIGKILL ? "was killed by signal 9 (Killed)"
                                                    : "stopped answering, and was killed"));
}

} // namespace troupe::test
