#include <sys/resource.h>

#include "drivers/limits.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a wide job raises the usual limit on descriptors, and a narrow one leaves it") {
  rlimit before{};
  ::getrlimit(RLIMIT_NOFILE, &before);
  rlimit now{1024, before.rlim_max};
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &now) == 0);
  const auto limit_for = [&](int ranks) {
    drivers::allow_descriptors_for(ranks);
    ::getrlimit(RLIMIT_NOFILE, &now);
    return now.rlim_cur;
  };
  CHECK(limit_for(16) == 1024);
  CHECK(limit_for(1000) >= std::min<rlim_t>(before.rlim_max, 5000));
  ::setrlimit(RLIMIT_NOFILE, &before);
}

} // namespace
} // namespace troupe::test
