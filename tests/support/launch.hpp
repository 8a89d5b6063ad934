#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"

#define NEEDS_TERMINAL()                                                                           \
  SKIP_UNLESS(shell("script -qec true /dev/null").status == 0, "no terminal can be made")

namespace troupe::test {

/// The command that runs `program`, with its arguments, as a job of `ranks` in `folder`.
inline std::string job_in(const scratch_folder& folder, int ranks, const std::string& program) {
  return fmt::format("cd '{}' && $troupe run -n {} {}", folder.path().string(), ranks, program);
}

/// Runs a command that must succeed without a complaint, and returns its lines.
inline std::vector<std::string> quietly(const std::string& command) {
  CAPTURE(command);
  const outcome result = shell(command);
  CHECK(result.err == "");
  CHECK(result.status == 0);
  return lines_of(result.out);
}

inline std::vector<std::string> sorted(std::vector<std::string> lines) {
  std::ranges::sort(lines);
  return lines;
}

} // namespace troupe::test
