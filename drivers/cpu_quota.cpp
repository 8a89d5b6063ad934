#include "drivers/cpu_quota.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include <absl/strings/str_split.h>

#include "drivers/descriptor.hpp"

namespace troupe::drivers {
namespace {

constexpr double unlimited = std::numeric_limits<double>::infinity();

/// Version 2 has one file, which says "max" for no quota. Version 1 has two, and says -1.
double quota_of(const std::filesystem::path& group) {
  double time = 0;
  double period = 0;
  std::ifstream{group / "cpu.max"} >> time >> period;
  std::ifstream{group / "cpu.cfs_quota_us"} >> time;
  std::ifstream{group / "cpu.cfs_period_us"} >> period;
  return time > 0 && period > 0 ? time / period : unlimited;
}

} // namespace

double cpu_quota(const std::filesystem::path& root) {
  double quota = unlimited;
  std::ifstream groups{root / "proc/self/cgroup"};
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3)
      continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && std::ranges::count(controllers, "cpu") == 0)
      continue;
    // Every ancestor's quota applies. In a container, the mount itself is the container's group.
    std::filesystem::path group = root / "sys/fs/cgroup" / (fields[1].empty() ? "" : "cpu");
    quota = std::min(quota, quota_of(group));
    for (const auto& part : std::filesystem::path{fields[2]}.relative_path())
      quota = std::min(quota, quota_of(group /= part));
  }
  return quota;
}

affinity_mask own_affinity() {
  affinity_mask mask{};
  checked(::sched_getaffinity(0, sizeof mask, mask.data()), "cannot read the CPU affinity");
  return mask;
}

int allowed_processors() {
  const affinity_mask mask = own_affinity();
  return CPU_COUNT_S(sizeof mask, mask.data());
}

} // namespace troupe::drivers
