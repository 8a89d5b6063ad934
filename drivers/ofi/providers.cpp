// Chooses libfabric's providers, and makes a rail of each of their domains.

#include <algorithm>
#include <set>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "drivers/ip/interfaces.hpp"
#include "drivers/join/gather.hpp"
#include "drivers/ofi/endpoint.hpp"
#include "drivers/ofi/provider_rules.hpp"
#include "drivers/registry.hpp"
#include "drivers/service_thread.hpp"

namespace troupe::drivers {
namespace {

using namespace std::chrono_literals;
using ofi::core_of;
using ofi::libfabric;

std::string_view provider_of(const fi_info& info) {
  return info.fabric_attr->prov_name;
}

bool uses_sockets(std::string_view provider) {
  return ofi::rules_of(provider).uses_sockets;
}

/// efa's first entry for a device is efa-direct, whose packets end at the MTU. So that one is
/// treated as a provider of its own, which must be named if there is another.
std::string_view name_of(const fi_info& info) {
  const char* const fabric = info.fabric_attr->name;
  return fabric != nullptr && std::string_view{fabric} == "efa-direct" ? fabric : provider_of(info);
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

/// The provider that the setting names; or else the best for special hardware, and, if libfabric
/// itself has been asked for, the best for TCP.
std::vector<std::string> choose_providers(const fi_info* list,
                                          const protocols::settings& settings) {
  std::vector<std::string> present;
  for (; list != nullptr; list = list->next)
    if (std::ranges::count(present, name_of(*list)) == 0)
      present.emplace_back(name_of(*list));
  std::stable_partition(present.begin(), present.end(),
                        [](const std::string& each) { return each != "efa-direct"; });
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
    take_first([](const std::string& each) {
      return !uses_sockets(each) && !ofi::rules_of(each).needs_naming;
    });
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
    if (name_of(*list) == name_of(like) && address_of(*list) &&
        std::string_view{list->domain_attr->name} == like.domain_attr->name)
      return true;
  return false;
}

/// The entry of `list` for the same domain and address as `info`; or `info` itself if there is
/// none.
const fi_info& twin_of(const fi_info& info, const fi_info* list) {
  for (; list != nullptr; list = list->next)
    if (name_of(*list) == name_of(info) && address_of(*list) == address_of(info) &&
        std::string_view{list->domain_attr->name} == info.domain_attr->name)
      return *list;
  return info;
}

/// A domain's name need not be the system's name for its NIC.
std::string bus_address_of(const fi_info& info) {
  const fi_bus_attr* const bus = info.nic != nullptr ? info.nic->bus_attr : nullptr;
  if (bus == nullptr || bus->bus_type != FI_BUS_PCI)
    return {};
  const fi_pci_attr& at = bus->attr.pci;
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", at.domain_id, at.bus_id, at.device_id,
                     at.function_id);
}

std::vector<advice> advice_on(const fi_info& info, const protocols::settings& settings) {
  std::vector<advice> found;
  if (settings.gpu_direct && (info.caps & FI_HMEM) == 0)
    found.push_back({fmt::format("the provider {} cannot reach a GPU's memory, so that is staged",
                                 name_of(info)),
                     "use a libfabric that has been built with CUDA or ROCm"});
  if (ofi::rules_of(provider_of(info)).fences_by_key && libfabric().may_cache)
    found.push_back({"libfabric's own cache of registrations may be on, so puts go as messages",
                     "set FI_MR_CACHE_MAX_COUNT=0"});
  return found;
}

rail_traits traits_of(const fi_info& info, const std::optional<ip_address>& address) {
  const std::string_view provider = provider_of(info);
  rail_traits traits{.latency = 2us,
                     .bandwidth = 1'250'000'000,
                     .reads = true,
                     .writes = true,
                     .immediate = ofi::rules_of(provider).has_immediates &&
                                  info.domain_attr->cq_data_size >= sizeof(std::uint32_t),
                     .fabric = std::string{name_of(info)},
                     .address = address ? address->text() : "",
                     .device = info.domain_attr->name,
                     .bus_address = bus_address_of(info)};
  if (core_of(provider) == "verbs")
    traits.latency = verbs_latency_of(traits.device) + 500ns;
  if (uses_sockets(provider) || core_of(provider) == "udp" || provider == "sockets")
    traits.latency = 15us;
  // This provider crashes if an endpoint closes while a read or an immediate is half received.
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
      if (name_of(*info) != provider || (address && carrier == interfaces.end()))
        continue;
      if (!address && has_address(list.get(), *info))
        continue;
      rail_traits traits = traits_of(*info, address);
      const fi_info& used = twin_of(*info, with_gpus.get());
      if (!seen.emplace(traits.device, traits.address).second)
        continue;
      std::unique_ptr<nic> endpoint = ofi::make_endpoint(used, traits, node.settings);
      const bool locks = endpoint->declare().locks;
      rails.push_back({"ofi:" + traits.device, make_nic_driver(std::move(endpoint), node),
                       address ? carrier->name : "", address && address->is_loopback(),
                       advice_on(used, node.settings), locks});
    }
  }
  return rails;
}

} // namespace troupe::drivers
