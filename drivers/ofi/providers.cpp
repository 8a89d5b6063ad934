// Chooses libfabric's providers, and makes a rail of each of their domains.

#include <algorithm>
#include <set>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "drivers/ip/interfaces.hpp"
#include "drivers/join/gather.hpp"
#include "drivers/ofi/endpoint.hpp"
#include "drivers/registry.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::drivers {
namespace {

using namespace std::chrono_literals;
using ofi::libfabric;

std::string_view provider_of(const fi_info& info) {
  return info.fabric_attr->prov_name;
}

/// Without the layers above it: `verbs` of `verbs;ofi_rxm`.
std::string_view core_of(std::string_view provider) {
  return provider.substr(0, provider.find(';'));
}

bool uses_sockets(std::string_view provider) {
  return core_of(provider) == "net" || core_of(provider) == "tcp";
}

/// Those that are slow, reach one host, only combine others, or claim any Ethernet card.
bool needs_naming(std::string_view provider) {
  const std::set<std::string_view> cores{"shm", "sm2", "sockets", "udp", "psm", "psm3", "lnx"};
  return cores.contains(core_of(provider)) || provider.ends_with("ofi_rxd") ||
         provider.ends_with("ofi_mrail");
}

ofi::owned_info list_endpoints(bool with_gpus) {
  const ofi::owned_info hints{libfabric().dupinfo(nullptr)};
  hints->caps = FI_MSG | FI_RMA | (with_gpus ? FI_HMEM : 0);
  hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                FI_MR_ENDPOINT | (with_gpus ? FI_MR_HMEM : 0);
  const auto version = std::min<std::uint32_t>(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
                                               libfabric().version());
  fi_info* list = nullptr;
  const int result = libfabric().getinfo(version, nullptr, nullptr, 0, hints.get(), &list);
  ofi::check(result == -FI_ENODATA ? 0 : result, "fi_getinfo");
  return ofi::owned_info{list};
}

/// The one that the setting names; or else the best for special hardware, and, if libfabric itself
/// has been asked for, the best for TCP.
std::vector<std::string> choose_providers(const fi_info* list,
                                          const protocols::settings& settings) {
  std::vector<std::string> present;
  for (; list != nullptr; list = list->next)
    if (std::ranges::count(present, provider_of(*list)) == 0)
      present.emplace_back(provider_of(*list));
  std::vector<std::string> chosen;
  const auto take_first = [&](auto suits) {
    const auto found = std::ranges::find_if(present, suits);
    if (found != present.end())
      chosen.push_back(*found);
    return found != present.end();
  };
  // What 1.17 calls net is tcp from 1.18 on.
  const auto plain_tcp = [](const std::string& each) { return each == "net" || each == "tcp"; };
  std::string wanted = absl::AsciiStrToLower(settings.ofi_provider_name);
  std::erase_if(wanted, absl::ascii_isspace);
  if (wanted.empty()) {
    take_first([](const std::string& each) { return !uses_sockets(each) && !needs_naming(each); });
    const bool is_asked_for = settings.backend == "ofi" || !settings.drivers.empty();
    if (is_asked_for && !take_first(plain_tcp))
      take_first(uses_sockets);
  } else if (!take_first([&](const std::string& each) { return each == wanted; }) &&
             !(plain_tcp(wanted) && take_first(plain_tcp))) {
    take_first([&](const std::string& each) { return core_of(each) == wanted; });
  }
  const std::string others = present.empty() ? "none" : fmt::to_string(fmt::join(present, ", "));
  if (chosen.empty() && !wanted.empty())
    throw error{errc::invalid_setting, fmt::format("{} is {:?}, but the providers here are: {}",
                                                   settings.origin_of("ofi_provider_name"),
                                                   settings.ofi_provider_name, others)};
  if (chosen.empty())
    throw std::runtime_error{fmt::format("no provider suits; those here are: {}", others)};
  return chosen;
}

std::optional<ip_address> address_of(const fi_info& info) {
  const bool is_ip = info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN ||
                     info.addr_format == FI_SOCKADDR_IN6;
  const auto endpoint =
      is_ip ? ip_endpoint::of(static_cast<sockaddr*>(info.src_addr)) : std::nullopt;
  return endpoint ? std::optional{endpoint->address} : std::nullopt;
}

/// Whether the list has the same domain with an IP address, over which a route can be proved.
bool has_address(const fi_info* list, const fi_info& like) {
  for (; list != nullptr; list = list->next)
    if (provider_of(*list) == provider_of(like) && address_of(*list) &&
        std::string_view{list->domain_attr->name} == like.domain_attr->name)
      return true;
  return false;
}

/// The entry of `list` for the same domain and address as `info`; or else that itself.
const fi_info& twin_of(const fi_info& info, const fi_info* list) {
  for (; list != nullptr; list = list->next)
    if (provider_of(*list) == provider_of(info) && address_of(*list) == address_of(info) &&
        std::string_view{list->domain_attr->name} == info.domain_attr->name)
      return *list;
  return info;
}

rail_traits traits_of(const fi_info& info, const std::optional<ip_address>& address) {
  const std::string_view provider = provider_of(info);
  rail_traits traits{.latency = 2us,
                     .bandwidth = 1'250'000'000,
                     .reads = true,
                     .writes = true,
                     .immediate = info.domain_attr->cq_data_size >= sizeof(std::uint32_t),
                     .fabric = std::string{provider},
                     .address = address ? address->text() : "",
                     .device = info.domain_attr->name};
  if (uses_sockets(provider) || core_of(provider) == "udp" || provider == "sockets")
    traits.latency = 15us;
  // It crashes if an endpoint closes while a read or an immediate is half received.
  if (provider == "tcp;ofi_rxm")
    traits.reads = traits.immediate = false;
  if (provider == "shm" || provider == "sm2")
    traits.fabric += fmt::format(" of host {:016x}", host_identity());
  if (info.nic != nullptr && info.nic->link_attr != nullptr && info.nic->link_attr->speed >= 8)
    traits.bandwidth = info.nic->link_attr->speed / 8;
  else
    traits.bandwidth = interface_speed(traits.device).value_or(traits.bandwidth);
  return traits;
}

} // namespace

std::vector<named_driver> make_ofi_drivers(const resources& node) {
  const signals_blocked for_its_threads;
  const ofi::owned_info list = list_endpoints(false);
  const ofi::owned_info with_gpus = node.settings.gpu_direct ? list_endpoints(true) : nullptr;
  const std::vector<interface_address> interfaces = interface_addresses();
  std::vector<named_driver> rails;
  for (const std::string& provider : choose_providers(list.get(), node.settings)) {
    std::set<std::pair<std::string, std::string>> seen;
    for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
      const std::optional<ip_address> address = address_of(*info);
      const auto carrier = std::ranges::find(interfaces, address, &interface_address::address);
      if (provider_of(*info) != provider || (address && carrier == interfaces.end()))
        continue;
      if (!address && has_address(list.get(), *info))
        continue;
      rail_traits traits = traits_of(*info, address);
      if (seen.emplace(traits.device, traits.address).second)
        rails.push_back(
            {"ofi:" + traits.device,
             make_nic_driver(
                 ofi::make_endpoint(twin_of(*info, with_gpus.get()), traits, node.settings), node),
             address ? carrier->name : "", address && address->is_loopback()});
    }
  }
  return rails;
}

} // namespace troupe::drivers
