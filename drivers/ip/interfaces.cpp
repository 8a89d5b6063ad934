#include "drivers/ip/interfaces.hpp"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <memory>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "drivers/descriptor.hpp"

namespace troupe::drivers {

std::vector<interface_address> interface_addresses() {
  ifaddrs* first = nullptr;
  checked(::getifaddrs(&first), "cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> owned{first, ::freeifaddrs};
  std::vector<interface_address> found;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next)
    if (const auto endpoint = ip_endpoint::of(each->ifa_addr);
        endpoint && (each->ifa_flags & IFF_UP) != 0 && !endpoint->address.is_link_local())
      found.push_back({each->ifa_name, endpoint->address});
  std::stable_partition(found.begin(), found.end(),
                        [](const interface_address& each) { return each.address.is_v4(); });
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
