#include "drivers/ip/interfaces.hpp"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <set>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "drivers/descriptor.hpp"

namespace troupe::drivers {

bool interface_address::has_in_subnet(const ip_address& other) const noexcept {
  for (std::size_t i = 0; i < netmask.bytes.size(); ++i)
    if (((address.bytes[i] ^ other.bytes[i]) & netmask.bytes[i]) != 0)
      return false;
  return address.is_v4() == other.is_v4();
}

std::vector<interface_address> all_interface_addresses() {
  ifaddrs* first = nullptr;
  checked(::getifaddrs(&first), "cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> owned{first, ::freeifaddrs};
  std::vector<interface_address> found;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const auto endpoint = ip_endpoint::of(each->ifa_addr);
    if (!endpoint || (each->ifa_flags & IFF_UP) == 0)
      continue;
    const std::string device{each->ifa_name, std::strcspn(each->ifa_name, ":")};
    found.push_back({device, endpoint->address,
                     ip_endpoint::of(each->ifa_netmask).value_or(ip_endpoint{}).address,
                     ::if_nametoindex(device.c_str())});
  }
  std::ranges::stable_sort(found, {}, [](const interface_address& each) {
    return std::pair{each.address.is_link_local(), !each.address.is_v4()};
  });
  return found;
}

std::vector<interface_address> interface_addresses() {
  std::vector<interface_address> found = all_interface_addresses();
  std::erase_if(found, [](const interface_address& each) { return each.address.is_link_local(); });
  return found;
}

std::vector<interface_address> rail_addresses() {
  constexpr std::size_t most = 32;
  constexpr std::size_t most_with_link_local = 8;
  std::vector<interface_address> kept;
  std::set<std::string> names;
  for (interface_address& each : all_interface_addresses()) {
    if (names.size() < (each.address.is_link_local() ? most_with_link_local : most))
      names.insert(each.name);
    if (names.contains(each.name))
      kept.push_back(std::move(each));
  }
  return kept;
}

const interface_address* owner_of(std::span<const interface_address> among,
                                  const ip_endpoint& near) noexcept {
  const auto found = std::ranges::find(
      among, near.with_port(0), [](const interface_address& each) { return each.endpoint(); });
  return found != among.end() ? &*found : nullptr;
}

std::vector<interface_address> neighbours_of(std::span<const interface_address> among,
                                             const ip_address& far) {
  std::vector<interface_address> found;
  for (const interface_address& each : among)
    if (each.has_in_subnet(far) &&
        std::ranges::count(found, each.index, &interface_address::index) == 0)
      found.push_back(each);
  return found;
}

std::string describe_own_addresses() {
  std::vector<std::string> own;
  for (const interface_address& each : interface_addresses())
    if (!each.address.is_loopback())
      own.push_back(each.address.text());
  return own.empty() ? "this host has only loopback"
                     : fmt::format("this host has {}", fmt::join(own, ", "));
}

/// Asks through a socket, since /sys may show another network namespace.
std::optional<std::uint64_t> interface_speed(const std::string& name) {
  const descriptor socket{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  ethtool_cmd command{};
  command.cmd = ETHTOOL_GSET;
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = reinterpret_cast<char*>(&command);
  if (::ioctl(socket.get(), SIOCETHTOOL, &request) != 0)
    return std::nullopt;
  const std::uint32_t megabits = ethtool_cmd_speed(&command);
  if (megabits == 0 || megabits == static_cast<std::uint32_t>(SPEED_UNKNOWN))
    return std::nullopt;
  return std::uint64_t{megabits} * 125'000;
}

bool is_named(std::span<const std::string> wanted, const std::string& name) {
  return std::ranges::count(wanted, absl::AsciiStrToLower(name)) != 0;
}

} // namespace troupe::drivers
