#include <atomic>

#include "drivers/service_thread.hpp"
#include "tests/support/checks.hpp"

namespace troupe::drivers {
namespace {

/// Whether the application's handler runs when a service thread gets the signal `number`.
bool reaches_handler(int number) {
  static std::atomic<bool> has_run;
  has_run = false;
  struct sigaction noting {};
  struct sigaction before {};
  noting.sa_handler = [](int /*number*/) { has_run = true; };
  REQUIRE(::sigaction(number, &noting, &before) == 0);
  start_service_thread("troupe.test", [number] {
    ::pthread_kill(::pthread_self(), number);
  }).join();
  ::sigaction(number, &before, nullptr);
  return has_run;
}

TEST_CASE("Troupe's threads take no signal, but their faults reach the application's handlers") {
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE})
    CHECK(reaches_handler(fault));
  for (const int other : {SIGINT, SIGTERM, SIGUSR1, SIGALRM})
    CHECK_FALSE(reaches_handler(other));
}

} // namespace
} // namespace troupe::drivers
