// Finds the RDMA ports that work, and makes a rail of each.

#include <net/if.h>

#include <algorithm>

#include <fmt/format.h>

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

/// Those of the interfaces that the setting names, if the port has any such.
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

/// Adds a rail for each port that is fit, and a remark for each that is not.
void add_ports(ibv_device* device, const resources& node, std::vector<named_driver>& rails,
               std::vector<std::string>& remarks) {
  port where{};
  where.device_name = ::ibv_get_device_name(device);
  if (device->transport_type != IBV_TRANSPORT_IB)
    throw std::runtime_error{"neither InfiniBand nor RoCE"};
  where.context = own(::ibv_open_device(device), "ibv_open_device");
  check(::ibv_query_device_ex(where.context.get(), nullptr, &where.device), "ibv_query_device_ex");
  for (int number = 1; number <= where.device.orig_attr.phys_port_cnt; ++number) {
    where.number = static_cast<std::uint8_t>(number);
    const std::string name = fmt::format("{}:{}", where.device_name, number);
    check(ibv_query_port(where.context.get(), where.number, &where.state), "ibv_query_port");
    if (where.state.state != IBV_PORT_ACTIVE) {
      remarks.push_back(fmt::format("{} ({})", name, ::ibv_port_state_str(where.state.state)));
      continue;
    }
    const std::vector<ibv_gid_entry> table = gids_of(where, node.settings);
    const auto gid = choose_gid(table, node.settings.ibv_gid_idx);
    if (!gid) {
      std::vector<std::uint32_t> indexes(table.size());
      std::ranges::transform(table, indexes.begin(), &ibv_gid_entry::gid_index);
      remarks.push_back(
          fmt::format("{} (its GID indexes are: {})", name, fmt::join(indexes, ", ")));
      continue;
    }
    where.gid = *gid;
    where.routed = gid->gid_type != IBV_GID_TYPE_IB ||
                   node.settings.ibv_gid_idx.value_or(-1) >= 0 ||
                   node.settings.ibv_force_gid_auto_select;
    rails.push_back({"verbs:" + name, make_nic_driver(make_endpoint(where, node.settings), node),
                     interface_of(*gid)});
  }
}

} // namespace

std::vector<std::string> rdma_device_names() {
  int count = 0;
  const owned<ibv_device*> list{::ibv_get_device_list(&count)};
  std::vector<std::string> names;
  for (ibv_device* device : std::span{list.get(), list ? static_cast<std::size_t>(count) : 0})
    names.emplace_back(::ibv_get_device_name(device));
  return names;
}

std::vector<named_driver> make_verbs_drivers(const resources& node) {
  int count = 0;
  const owned<ibv_device*> list{::ibv_get_device_list(&count)};
  if (list == nullptr || count == 0)
    throw std::runtime_error{"this host has no RDMA device"};
  std::vector<named_driver> rails;
  std::vector<std::string> remarks;
  for (ibv_device* device : std::span{list.get(), static_cast<std::size_t>(count)}) {
    try {
      add_ports(device, node, rails, remarks);
    } catch (const std::runtime_error& failure) {
      remarks.push_back(fmt::format("{} ({})", ::ibv_get_device_name(device), failure.what()));
    }
  }
  if (rails.empty())
    throw std::runtime_error{fmt::format("no RDMA port is fit: {}", fmt::join(remarks, ", "))};
  return rails;
}

} // namespace troupe::drivers
