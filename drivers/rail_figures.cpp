#include "drivers/rail_figures.hpp"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "drivers/control/endpoint_address.hpp"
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

void prefer_near_nics(std::span<driver_set::rail> rails) {
  std::vector<std::string> devices(rails.size());
  std::ranges::transform(rails, devices.begin(), [](auto& rail) { return rail.end.traits.device; });
  // Reading the buses takes a while, and is of no use without a choice.
  if (std::ranges::count_if(devices, std::not_fn(&std::string::empty)) < 2)
    return;
  for (auto rail = rails.begin(); const int steps : distances_to(devices))
    rail++->end.traits.latency += steps * step_latency;
}

} // namespace

void assess_rails(driver_set& made, const protocols::settings& settings, bool finds_near_nics) {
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
  for (auto& [end, for_this_host, instance] : rails) {
    const capabilities can = normalised(instance->declare());
    end.traits = instance->describe();
    end.packet_bytes = std::min(protocols::packet_limit(can), settings.packet_size / 8 * 8);
    end.large_only = can.trk_rdv;
    if (const auto found = measured.find(absl::AsciiStrToLower(end.name));
        found != measured.end()) {
      end.traits.latency = found->second.latency;
      end.traits.bandwidth = found->second.bandwidth;
      end.measured = true;
    }
    if (const std::string fault = fault_in(end); !fault.empty())
      throw error{errc::invalid_argument, fault};
  }
  if (finds_near_nics)
    prefer_near_nics(rails);
}

} // namespace troupe::drivers
