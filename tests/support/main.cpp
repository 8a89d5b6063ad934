#define DOCTEST_CONFIG_IMPLEMENT
#include <cstdlib>

#include <doctest/doctest.h>

int main(int argc, char** argv) {
  // The user's own calibration would move the thresholds that tests expect.
  ::setenv("TROUPE_PROFILE", "none", 1);
  return doctest::Context{argc, argv}.run();
}
