#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"

namespace troupe::test {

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
