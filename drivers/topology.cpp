#include "drivers/topology.hpp"

#include <hwloc.h>

#include "drivers/descriptor.hpp"
#include "protocols/quantities.hpp"

namespace troupe::drivers {
namespace {

constexpr const char* failure = "hwloc cannot read this host's topology";

using bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

bitmap own_bitmap(hwloc_bitmap_t set) {
  return {set, hwloc_bitmap_free};
}

std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> empty_topology() {
  hwloc_topology_t made = nullptr;
  checked(hwloc_topology_init(&made), failure);
  return {made, hwloc_topology_destroy};
}

std::string detail_of(hwloc_obj& object) {
  constexpr std::uint64_t mib = 1 << 20;
  if (hwloc_obj_type_is_cache(object.type) != 0)
    return protocols::format_size(object.attr->cache.size);
  if (object.type == HWLOC_OBJ_NUMANODE)
    return protocols::format_size(object.attr->numanode.local_memory / mib * mib);
  const char* const model = hwloc_obj_get_info_by_name(&object, "CPUModel");
  return model != nullptr ? model : "";
}

hwloc_obj* find_device(hwloc_topology* host, const bus_device& device) {
  if (!device.bus_address.empty())
    if (hwloc_obj* const found = hwloc_get_pcidev_by_busidstring(host, device.bus_address.c_str()))
      return found;
  hwloc_obj* each = nullptr;
  while ((each = hwloc_get_next_osdev(host, each)) != nullptr &&
         (each->name == nullptr || device.name != each->name)) {
  }
  return each;
}

int steps_between(hwloc_topology* host, hwloc_obj* nic, hwloc_obj* gpu) {
  for (const hwloc_obj* above_nic = nic; above_nic != nullptr; above_nic = above_nic->parent)
    for (const hwloc_obj* above_gpu = gpu; above_gpu != nullptr; above_gpu = above_gpu->parent)
      if (above_nic == above_gpu && above_nic->type == HWLOC_OBJ_BRIDGE &&
          above_nic->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI)
        return 0;
  return hwloc_get_non_io_ancestor_obj(host, nic) == hwloc_get_non_io_ancestor_obj(host, gpu) ? 1
                                                                                              : 2;
}

} // namespace

topology::topology(scope wanted) : host_{empty_topology()} {
  if (wanted == scope::memories)
    checked(hwloc_topology_set_flags(host_.get(), HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING),
            failure);
  checked(hwloc_topology_load(host_.get()), failure);
  // So that ranks stay inside what taskset or a batch system has given the launcher.
  const bitmap allowed = own_bitmap(hwloc_bitmap_alloc());
  if (wanted == scope::processors &&
      hwloc_get_cpubind(host_.get(), allowed.get(), HWLOC_CPUBIND_PROCESS) == 0)
    checked(hwloc_topology_restrict(host_.get(), allowed.get(), 0), failure);
}

std::vector<topology::level> topology::levels() const {
  const std::initializer_list<std::pair<hwloc_obj_type_t, const char*>> wanted{
      {HWLOC_OBJ_PACKAGE, "packages"},  {HWLOC_OBJ_NUMANODE, "NUMA nodes"},
      {HWLOC_OBJ_L3CACHE, "L3 caches"}, {HWLOC_OBJ_L2CACHE, "L2 caches"},
      {HWLOC_OBJ_CORE, "cores"},        {HWLOC_OBJ_PU, "processors"}};
  std::vector<level> found;
  for (const auto& [type, name] : wanted)
    if (hwloc_obj* const first = hwloc_get_obj_by_type(host_.get(), type, 0))
      found.push_back({name, hwloc_get_nbobjs_by_type(host_.get(), type), detail_of(*first)});
  return found;
}

std::vector<std::vector<unsigned>> topology::divide(int ranks) const {
  // Whole cores while they last, so that no two ranks share one needlessly.
  const int cores = hwloc_get_type_or_below_depth(host_.get(), HWLOC_OBJ_CORE);
  const bool enough = std::cmp_less_equal(ranks, hwloc_get_nbobjs_by_depth(host_.get(), cores));
  std::vector<hwloc_cpuset_t> sets(static_cast<std::size_t>(ranks));
  hwloc_obj_t root = hwloc_get_root_obj(host_.get());
  checked(hwloc_distrib(host_.get(), &root, 1, sets.data(), static_cast<unsigned>(ranks),
                        enough ? cores : INT_MAX, 0),
          failure);
  std::vector<std::vector<unsigned>> shares;
  for (hwloc_cpuset_t each : sets) {
    const bitmap set = own_bitmap(each);
    auto& share = shares.emplace_back();
    for (int at = hwloc_bitmap_first(set.get()); at >= 0; at = hwloc_bitmap_next(set.get(), at))
      share.push_back(static_cast<unsigned>(at));
  }
  return shares;
}

bool topology::bind(const std::vector<unsigned>& processors) const noexcept {
  const bitmap set = own_bitmap(hwloc_bitmap_alloc());
  for (const unsigned each : processors)
    hwloc_bitmap_set(set.get(), each);
  return hwloc_set_cpubind(host_.get(), set.get(), HWLOC_CPUBIND_PROCESS) == 0;
}

int topology::numa_nodes() const noexcept {
  return hwloc_get_nbobjs_by_type(host_.get(), HWLOC_OBJ_NUMANODE);
}

int topology::numa_node_of(const void* address) const noexcept {
  const bitmap found = own_bitmap(hwloc_bitmap_alloc());
  if (hwloc_get_area_memlocation(host_.get(), address, 1, found.get(), HWLOC_MEMBIND_BYNODESET) !=
      0)
    return 0;
  const hwloc_obj* const node = hwloc_get_numanode_obj_by_os_index(
      host_.get(), static_cast<unsigned>(hwloc_bitmap_first(found.get())));
  return node != nullptr ? static_cast<int>(node->logical_index) : 0;
}

std::shared_ptr<void> topology::allocate(const std::shared_ptr<const topology>& host, int numa_node,
                                         std::size_t bytes) {
  hwloc_topology* const all = host->host_.get();
  const hwloc_obj* const node =
      hwloc_get_obj_by_type(all, HWLOC_OBJ_NUMANODE, static_cast<unsigned>(numa_node));
  void* const memory = node != nullptr
                           ? hwloc_alloc_membind(all, bytes, node->nodeset, HWLOC_MEMBIND_BIND,
                                                 HWLOC_MEMBIND_BYNODESET)
                           : hwloc_alloc(all, bytes);
  if (memory == nullptr)
    return nullptr;
  return {memory, [host, bytes](void* unused) { hwloc_free(host->host_.get(), unused, bytes); }};
}

std::vector<int> distances_to(const std::vector<bus_device>& devices,
                              const std::string& gpu_address) {
  const auto host = empty_topology();
  checked(hwloc_topology_set_io_types_filter(host.get(), HWLOC_TYPE_FILTER_KEEP_IMPORTANT),
          failure);
  // hwloc takes some NICs, such as Slingshot's, for unimportant.
  checked(
      hwloc_topology_set_type_filter(host.get(), HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL),
      failure);
  checked(hwloc_topology_load(host.get()), failure);
  const bitmap own_processors = own_bitmap(hwloc_bitmap_alloc());
  checked(hwloc_get_cpubind(host.get(), own_processors.get(), HWLOC_CPUBIND_THREAD), failure);
  const auto is_near = [&](const hwloc_obj* part) {
    return part != nullptr && hwloc_bitmap_intersects(part->cpuset, own_processors.get()) != 0;
  };
  hwloc_obj* const gpu = find_device(host.get(), {{}, gpu_address});
  std::vector<int> distances(devices.size());
  for (std::size_t i = 0; i < devices.size(); ++i) {
    hwloc_obj* const device = find_device(host.get(), devices[i]);
    if (device == nullptr)
      continue;
    if (hwloc_obj* const place = hwloc_get_non_io_ancestor_obj(host.get(), device); !is_near(place))
      distances[i] =
          is_near(hwloc_get_ancestor_obj_by_type(host.get(), HWLOC_OBJ_PACKAGE, place)) ? 1 : 2;
    distances[i] += gpu != nullptr ? steps_between(host.get(), device, gpu) : 0;
  }
  return distances;
}

int own_package() noexcept try {
  const auto host = empty_topology();
  const bitmap own_processors = own_bitmap(hwloc_bitmap_alloc());
  // hwloc would otherwise move this thread to each processor in turn.
  if (hwloc_topology_set_flags(host.get(), HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING) != 0 ||
      hwloc_topology_load(host.get()) != 0 ||
      hwloc_get_cpubind(host.get(), own_processors.get(), HWLOC_CPUBIND_PROCESS) != 0)
    return -1;
  for (hwloc_obj* each = nullptr;
       (each = hwloc_get_next_obj_by_type(host.get(), HWLOC_OBJ_PACKAGE, each)) != nullptr;)
    if (hwloc_bitmap_isincluded(own_processors.get(), each->cpuset) != 0)
      return static_cast<int>(each->logical_index);
  return -1;
} catch (const std::exception&) {
  return -1;
}

} // namespace troupe::drivers
