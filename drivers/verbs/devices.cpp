// Finds the RDMA ports that work, and makes a rail of each.

#include <net/if.h>

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include "drivers/gpu/gpu.hpp"
#include "drivers/ip/interfaces.hpp"
#include "drivers/registry.hpp"
#include "drivers/verbs/port.hpp"

namespace troupe::drivers {
namespace {

using namespace verbs;

std::string interface_of(const ibv_gid_entry& entry) {
  std::array<char, IF_NAMESIZE> name{};
  ::if_indextoname(entry.ndev_ifindex, name.data());
  return name.data();
}

/// The port's GIDs. If the `interface` setting names the interfaces of some, only those.
std::vector<ibv_gid_entry> gids_of(const port& where, const protocols::settings& settings) {
  std::vector<ibv_gid_entry> table;
  for (int index = 0; index < where.state.gid_tbl_len; ++index)
    if (ibv_gid_entry entry{};
        ::ibv_query_gid_ex(where.context.get(), where.number, static_cast<std::uint32_t>(index),
                           &entry, 0) == 0)
      table.push_back(entry);
  const auto named = [&](const ibv_gid_entry& each) {
    return is_named(settings.interface, interface_of(each));
  };
  if (std::ranges::any_of(table, named))
    std::erase_if(table, std::not_fn(named));
  return table;
}

void take_gid(port& where, const protocols::settings& settings) {
  const std::vector<ibv_gid_entry> table = gids_of(where, settings);
  const auto gid = choose_gid(table, settings.ibv_gid_idx);
  if (!gid) {
    std::vector<std::uint32_t> indexes(table.size());
    std::ranges::transform(table, indexes.begin(), &ibv_gid_entry::gid_index);
    throw std::runtime_error{fmt::format("its GID indexes are: {}", fmt::join(indexes, ", "))};
  }
  where.gid = *gid;
  where.crosses_subnets = settings.ibv_force_gid_auto_select;
  where.routed = gid->gid_type != IBV_GID_TYPE_IB || settings.ibv_gid_idx.value_or(-1) >= 0 ||
                 where.crosses_subnets || (where.state.flags & IBV_QPF_GRH_REQUIRED) != 0;
}

/// RoCE has only the default partition.
void take_partition(port& where, const protocols::settings& settings) {
  if (where.gid.gid_type != IBV_GID_TYPE_IB)
    return;
  std::vector<std::uint16_t> table(where.state.pkey_tbl_len);
  for (int index = 0; std::uint16_t & each : table) {
    ::ibv_query_pkey(where.context.get(), where.number, index++, &each);
    each = be16toh(each);
  }
  const auto index = choose_partition(table, settings.ibv_pkey);
  if (!index) {
    std::erase_if(table, [](std::uint16_t each) { return (each & default_partition) == 0; });
    throw std::runtime_error{fmt::format("its partitions are: {:#06x}", fmt::join(table, ", "))};
  }
  where.partition_index = *index;
  where.partition = table[*index] & default_partition;
}

/// Tries an invalid descriptor. A driver without dma-bufs refuses the call itself.
bool takes_dma_bufs(const port& where) {
  const owned<ibv_pd> domain{::ibv_alloc_pd(where.context.get())};
  return domain != nullptr &&
         owned<ibv_mr>{::ibv_reg_dmabuf_mr(domain.get(), 0, 0, 0, -1, 0)} == nullptr &&
         errno != EOPNOTSUPP && errno != EPROTONOSUPPORT;
}

/// Whether a kernel module lets a NIC register a GPU's memory as it does the host's.
bool has_peer_memory() {
  std::error_code absent;
  return std::filesystem::exists("/sys/module/nvidia_peermem", absent) ||
         (!std::filesystem::is_empty("/sys/kernel/mm/memory_peers", absent) && !absent);
}

/// Throws `std::runtime_error` if the port is not fit.
named_driver make_rail(port where, const std::string& name, const resources& node) {
  check(ibv_query_port(where.context.get(), where.number, &where.state), "ibv_query_port");
  if (where.state.state != IBV_PORT_ACTIVE)
    throw std::runtime_error{::ibv_port_state_str(where.state.state)};
  take_gid(where, node.settings);
  take_partition(where, node.settings);
  named_driver rail{"verbs:" + name, nullptr, interface_of(where.gid), false, {}, true};
  // Without either way, each packet would wait for a copy, which is slower than staging.
  const bool reaches_gpu =
      node.settings.gpu_direct &&
      (has_peer_memory() ||
       (node.settings.use_dmabuf && takes_dma_bufs(where) && gpu::may_export_dma_bufs()));
  if (node.settings.gpu_direct && !reaches_gpu)
    rail.advised.push_back({where.device_name + " cannot reach a GPU's memory, so that is staged",
                            "load the module nvidia_peermem, or use the GPU's open kernel modules "
                            "with use_dmabuf on"});
  rail.instance =
      make_nic_driver(make_endpoint(std::move(where), node.settings, reaches_gpu), node);
  return rail;
}

named_driver unfit(const std::string& name, const std::runtime_error& failure) {
  return {.name = "verbs:" + name, .instance = nullptr, .why_unfit = failure.what()};
}

void add_ports(ibv_device* device, const resources& node, std::vector<named_driver>& rails) {
  port where{};
  where.device_name = ::ibv_get_device_name(device);
  if (device->transport_type != IBV_TRANSPORT_IB)
    throw std::runtime_error{"neither InfiniBand nor RoCE"};
  for (int number = 1; number == 1 || number <= where.device.orig_attr.phys_port_cnt; ++number) {
    where.context = own(::ibv_open_device(device), "ibv_open_device");
    check(::ibv_query_device_ex(where.context.get(), nullptr, &where.device),
          "ibv_query_device_ex");
    where.number = static_cast<std::uint8_t>(number);
    const std::string name = fmt::format("{}:{}", where.device_name, number);
    try {
      rails.push_back(make_rail(where, name, node));
    } catch (const std::runtime_error& failure) {
      rails.push_back(unfit(name, failure));
    }
  }
}

template <class Visit>
void for_each_device(Visit visit) {
  int count = 0;
  const owned<ibv_device*> list{::ibv_get_device_list(&count)};
  for (ibv_device* device : std::span{list.get(), list ? static_cast<std::size_t>(count) : 0})
    visit(device);
}

} // namespace

std::vector<std::string> rdma_device_names() {
  std::vector<std::string> names;
  for_each_device([&](ibv_device* device) { names.emplace_back(::ibv_get_device_name(device)); });
  return names;
}

std::vector<named_driver> make_verbs_drivers(const resources& node) {
  std::vector<named_driver> rails;
  for_each_device([&](ibv_device* device) {
    // Before Linux 5.12, a fork would leave the child with the pages that a NIC reads and writes.
    if (::ibv_is_fork_initialized() == IBV_FORK_DISABLED)
      ::ibv_fork_init();
    try {
      add_ports(device, node, rails);
    } catch (const std::runtime_error& failure) {
      rails.push_back(unfit(::ibv_get_device_name(device), failure));
    }
  });
  if (rails.empty())
    throw std::runtime_error{"this host has no RDMA device"};
  std::vector<std::string> remarks;
  for (const named_driver& each : rails) {
    if (each.instance != nullptr)
      return rails;
    remarks.push_back(
        fmt::format("{} ({})", each.name.substr(each.name.find(':') + 1), each.why_unfit));
  }
  throw std::runtime_error{fmt::format("no RDMA port is fit: {}", fmt::join(remarks, ", "))};
}

} // namespace troupe::drivers
