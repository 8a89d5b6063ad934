#include "drivers/advice.hpp"

#include <sys/resource.h>

#include <algorithm>

#include <fmt/format.h>

#include "collectives/rank_layout.hpp"
#include "drivers/gpu/gpu.hpp"
#include "drivers/gpu/gpu_code.hpp"
#include "drivers/nic/mapping_watch.hpp"
#include "drivers/registry.hpp"
#include "drivers/shm/tracing.hpp"
#include "protocols/quantities.hpp"

namespace troupe::drivers {
namespace {

void advise_on_single_copy(const protocols::settings& settings, std::vector<advice>& found) {
  const auto add = [&](const std::string& why, std::string remedy) {
    found.push_back(
        {"long messages within this host are copied twice, since " + why,
         std::move(remedy) + ", or take their buffers from node::allocate or MPI_Alloc_mem"});
  };
  if (!settings.shm_single_copy)
    add(settings.origin_of("shm_single_copy") + " is off", "turn it on");
  else if (const std::error_code refusal = try_process_copy())
    add(fmt::format("process_vm_readv is refused ({})", refusal.message()),
        "allow that call in the container's seccomp profile");
  else if (const int scope = ptrace_scope(); scope > 1)
    add(fmt::format("kernel.yama.ptrace_scope is {}", scope), "set that to 1 or 0");
}

void advise_on_registration(const protocols::settings& settings, std::vector<advice>& found) {
  const auto add = [&](const std::string& why, std::string remedy) {
    found.push_back(
        {"each long message registers its memory anew, since " + why, std::move(remedy)});
  };
  if (!settings.use_reg_cache)
    return add(settings.origin_of("use_reg_cache") + " is off", "turn it on");
  if (settings.reg_cache_size == 0)
    return add(settings.origin_of("reg_cache_size") + " is 0", "raise it");
  try {
    mapping_watch::start();
  } catch (const std::system_error& failure) {
    add(fmt::format("unmapping cannot be watched ({})", failure.what()),
        "use Linux 5.11 or later and allow userfaultfd, or take buffers from node::allocate or "
        "MPI_Alloc_mem");
  }
  if (rlimit limit{}; ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && ::geteuid() != 0 &&
                      limit.rlim_cur < settings.reg_cache_size)
    found.push_back(
        {fmt::format("only {} can be locked, so longer messages are copied through packets",
                     protocols::format_size(limit.rlim_cur)),
         "raise ulimit -l to unlimited, for the batch system's daemons too"});
}

void advise_on_gpus(const protocols::settings& settings, bool has_rdma,
                    std::vector<advice>& found) {
  if (!host_has_gpu())
    return;
  try {
    gpu::installed();
  } catch (const error& failure) {
    return found.push_back({failure.what(), "build Troupe where CMake finds nvcc or hipcc, with a "
                                            "toolkit that this driver supports"});
  }
  if (has_rdma && !settings.gpu_direct)
    found.push_back({fmt::format("a GPU's memory is staged on its way to a NIC, since {} is off",
                                 settings.origin_of("gpu_direct")),
                     "turn it on, and run troupe check"});
  if (settings.gpu_ipc_idle_time.count() == 0)
    found.push_back({fmt::format("each message between GPUs maps its memory anew, since {} is 0",
                                 settings.origin_of("gpu_ipc_idle_time")),
                     "raise it"});
}

} // namespace

std::vector<advice> advise(const resources& node, const driver_set& made) {
  const auto has_rail = [&](auto suits) { return std::ranges::any_of(made.rails, suits); };
  const bool has_rdma = has_rail([](const driver_set::rail& each) { return each.locks; });
  std::vector<advice> found = made.advised;
  if (made.shares_heap)
    advise_on_single_copy(node.settings, found);
  if (has_rdma)
    advise_on_registration(node.settings, found);
  advise_on_gpus(node.settings, has_rdma, found);
  if (!has_fabric() || has_rail([](const driver_set::rail& each) { return each.end.needs_probe; }))
    return found;
  std::string why;
  for (const protocols::link_plan::refusal& each : made.unavailable)
    if (each.name == "verbs" || each.name == "ofi")
      why += fmt::format("; {}: {}", each.name, each.why);
  found.push_back({"this host has an RDMA device, but no rail uses it" + why,
                   "bring its port up, and install its user-space driver or libfabric provider"});
  return found;
}

std::vector<advice> advise_some_programs(const protocols::settings& settings) {
  std::vector<advice> found;
  if (settings.shm_single_copy && ptrace_scope() == 1)
    found.push_back({"long messages are copied twice between nodes that no launcher has started "
                     "together, since kernel.yama.ptrace_scope is 1",
                     "set that to 0, or take their buffers from node::allocate"});
  if (settings.gpu_aware.value_or(host_has_gpu()) && settings.collective_driver != "none")
    found.push_back({fmt::format("{}collectives above {} go to no collective driver, since {} lets "
                                 "them run on a device",
                                 settings.gpu_aware ? "" : "in a program that uses a GPU, ",
                                 protocols::format_size(collectives::longest_staged),
                                 settings.origin_of("gpu_aware")),
                     "if their buffers are all on the host, turn it off"});
  return found;
}

} // namespace troupe::drivers
