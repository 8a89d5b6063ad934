#include <cmath>

#include <doctest/doctest.h>

#include "drivers/cpu_quota.hpp"
#include "tests/support/process.hpp"

namespace troupe::test {
namespace {

TEST_CASE("the CPU quota is the least of a control group's and its ancestors'") {
  const scratch_folder root;
  CHECK(std::isinf(drivers::cpu_quota(root.path())));
  root.write("proc/self/cgroup", "4:memory:/other\n3:cpu,cpuacct:/old\n0::/outer/inner\n");
  root.write("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "-1\n");
  root.write("sys/fs/cgroup/cpu/old/cpu.cfs_period_us", "100000\n");
  CHECK(std::isinf(drivers::cpu_quota(root.path())));
  root.write("sys/fs/cgroup/outer/cpu.max", "150000 100000\n");
  CHECK(drivers::cpu_quota(root.path()) == 1.5);
  root.write("sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "50000\n");
  CHECK(drivers::cpu_quota(root.path()) == 0.5);
}

} // namespace
} // namespace troupe::test
