#include "drivers/rail_figures.hpp"

#include <algorithm>
#include <map>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "drivers/control/endpoint_address.hpp"
#include "drivers/gpu/gpu.hpp"
#include "drivers/profile_file.hpp"
#include "drivers/topology.hpp"
#include "protocols/rendezvous.hpp"

namespace troupe::drivers {
namespace {

/// About what each step from a core towards a distant NIC adds.
constexpr std::chrono::nanoseconds step_latency{200};

protocols::profile profile_of(const protocols::settings& settings) {
  const std::filesystem::path file = profile_path(settings);
  if (std::error_code hidden; !settings.profile.empty() && !file.empty() && !exists(file, hidden))
    throw error{errc::invalid_setting,
                fmt::format("{} is {:?}, but there is no such file; make it with troupe calibrate",
                            settings.origin_of("profile"), settings.profile)};
  return read_profile(file);
}

void prefer_near_nics(std::span<driver_set::rail> rails, const resources& node) {
  std::vector<bus_device> devices(rails.size());
  std::ranges::transform(rails, devices.begin(), [](const driver_set::rail& rail) {
    return bus_device{rail.end.traits.device, rail.end.traits.bus_address};
  });
  // Reading the buses takes a while, and is of no use without a choice.
  if (std::ranges::count_if(devices, [](const bus_device& each) { return !each.name.empty(); }) < 2)
    return;
  const std::string own_gpu =
      node.settings.gpu_direct ? gpu::likely_bus_address(node.local.rank) : "";
  for (auto rail = rails.begin(); const int steps : distances_to(devices, own_gpu))
    rail++->end.traits.latency += steps * step_latency;
}

/// Each rank of a machine starts at another of the NICs that are equally good for it.
void spread_over_nics(std::span<driver_set::rail> rails, const local_place& local) {
  std::map<std::tuple<std::string, std::chrono::nanoseconds, std::uint64_t>,
           std::vector<protocols::rail_end*>>
      equals;
  std::map<std::string, int> counts;
  for (driver_set::rail& each : rails) {
    if (const rail_traits& traits = each.end.traits; each.end.needs_probe) {
      equals[{traits.fabric, traits.latency, traits.bandwidth}].push_back(&each.end);
      ++counts[traits.fabric];
    }
  }
  for (const auto& [figures, ends] : equals) {
    const int stride = std::max(1, counts[std::get<std::string>(figures)] / local.size);
    const auto first = static_cast<std::size_t>(std::int64_t{local.rank} * stride);
    for (std::size_t i = 0; i < ends.size(); ++i)
      ends[(first + i) % ends.size()]->preference = static_cast<std::uint8_t>(i);
  }
}

} // namespace

void assess_rails(driver_set& made, const resources& node) {
  const protocols::settings& settings = node.settings;
  const std::span rails{made.rails};
  if (rails.size() > max_offers)
    throw error{errc::limit_exceeded,
                fmt::format("this node has {} rails, but the limit is {}; choose some with {}",
                            rails.size(), max_offers, settings.origin_of("interface"))};
  const protocols::profile measured = profile_of(settings);
  for (const auto& each : measured)
    made.profiled.push_back(each.first);
  if (const auto found = measured.find(protocols::memcpy_rail); found != measured.end())
    made.memcpy_bandwidth = found->second.bandwidth;
  for (auto& [end, for_this_host, instance, locks] : rails) {
    const capabilities can = normalised(instance->declare());
    end.traits = instance->describe();
    end.packet_bytes = std::min(protocols::packet_limit(can), settings.packet_size / 8 * 8);
    end.large_only = can.trk_rdv;
    end.needs_probe = can.needs_probe;
    if (const auto found = measured.find(absl::AsciiStrToLower(end.name));
        found != measured.end()) {
      end.traits.latency = found->second.latency;
      end.traits.bandwidth = found->second.bandwidth;
      end.measured = true;
    }
    if (const std::string fault = fault_in(end); !fault.empty())
      throw error{errc::invalid_argument, fault};
  }
  // Reading the topology takes longer than the whole life of a short-lived client.
  if (node.job_spans_hosts || settings.trusted_network)
    prefer_near_nics(rails, node);
  spread_over_nics(rails, node.local);
}

} // namespace troupe::drivers
