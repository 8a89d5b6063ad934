#define DOCTEST_CONFIG_IMPLEMENT
#include <cstdlib>

#include <doctest/doctest.h>

#include "tests/support/checks.hpp"

int main(int argc, char** argv) {
  // The user's own calibration would move the thresholds that tests expect.
  ::setenv("TROUPE_PROFILE", "none", 1);
  constexpr int skip_status = 77;
  const int status = doctest::Context{argc, argv}.run();
  return status == 0 && troupe::test::has_skipped ? skip_status : status;
}
