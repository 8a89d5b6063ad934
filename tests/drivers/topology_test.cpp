#include <cstdlib>

#include "drivers/topology.hpp"
#include "tests/support/checks.hpp"

namespace troupe::test {
namespace {

TEST_CASE("a NIC is found by its bus address, and is nearest to the GPU behind its switch") {
  ::setenv("HWLOC_XMLFILE", SOURCE_FOLDER "/tests/drivers/two_switches.xml", 1);
  const std::vector<drivers::bus_device> nics{{"cxi0", "0000:12:00.0"}, {"cxi1", "0000:92:00.0"}};
  CHECK(drivers::distances_to(nics, "") == std::vector{0, 0});
  CHECK(drivers::distances_to(nics, "0000:11:00.0") == std::vector{0, 1});
  CHECK(drivers::distances_to(nics, "0000:91:00.0") == std::vector{1, 0});
  ::unsetenv("HWLOC_XMLFILE");
}

} // namespace
} // namespace troupe::test
