#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/environment_settings.hpp"
#include "cli/figures.hpp"
#include "cli/links.hpp"
#include "drivers/cpu_quota.hpp"
#include "drivers/registry.hpp"
#include "drivers/shm/heap.hpp"
#include "drivers/topology.hpp"
#include "protocols/quantities.hpp"

namespace troupe::cli {
namespace {

using rows = std::vector<std::pair<std::string_view, std::string>>;

rows rows_of(const drivers::driver_set::rail& described) {
  const capabilities can = normalised(described.instance->declare());
  const rail_traits& traits = described.end.traits;
  constexpr auto unlimited = std::numeric_limits<std::uint64_t>::max();
  const auto flag = [](bool value) { return value ? "yes" : "no"; };
  constexpr std::array levels{"per_driver", "per_track", "concurrent"};
  return {
      {"fabric", traits.fabric.empty() ? "-" : traits.fabric},
      {"address", traits.address.empty() ? "-" : traits.address},
      {"figures", described.end.measured ? "measured" : "declared"},
      {"latency", describe_latency(traits.latency)},
      {"bandwidth", describe_bandwidth(traits.bandwidth)},
      {"max_msg_size",
       can.max_msg_size == unlimited ? "unlimited" : protocols::format_size(can.max_msg_size)},
      {"supports_data", flag(can.supports_data)},
      {"supports_iovec", flag(can.supports_iovec)},
      {"max_iovecs", can.max_iovecs == unlimited ? "unlimited" : fmt::to_string(can.max_iovecs)},
      {"supports_buf_send", flag(can.supports_buf_send)},
      {"supports_buf_recv", flag(can.supports_buf_recv)},
      {"supports_send_prefetch", flag(can.supports_send_prefetch)},
      {"supports_recv_prefetch", flag(can.supports_recv_prefetch)},
      {"supports_recv_any", flag(can.supports_recv_any)},
      {"supports_wait_any", flag(can.supports_wait_any)},
      {"prefers_wait_any", flag(can.prefers_wait_any)},
      {"supports_recv_wait", flag(can.supports_recv_wait)},
      {"prefers_recv_wait", flag(can.prefers_recv_wait)},
      {"prefers_send_wait", flag(can.prefers_send_wait)},
      {"supports_cuda", flag(can.supports_cuda)},
      {"supports_hip", flag(can.supports_hip)},
      {"max_pkt_sends", fmt::to_string(can.max_pkt_sends)},
      {"max_pkt_recvs", fmt::to_string(can.max_pkt_recvs)},
      {"min_period", protocols::format_duration(can.min_period)},
      {"trk_rdv", flag(can.trk_rdv)},
      {"no_send_poll", flag(can.no_send_poll)},
      {"self", flag(can.self)},
      {"reentrance", levels.at(static_cast<std::size_t>(can.reentrance))},
  };
}

void print_row(std::string_view name, const std::vector<std::string>& cells,
               std::size_t width = 12) {
  const std::string line = fmt::format("{:<26}{:<{}}", name, fmt::join(cells, " "), width);
  fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
}

void print_topology() {
  fmt::print("Topology\n");
  for (const auto& [name, count, detail] : drivers::topology{}.levels())
    print_row("  " + name, {fmt::to_string(count), detail});
  const double quota = drivers::cpu_quota();
  print_row("  CPU quota", {std::isinf(quota) ? "none" : fmt::format("{:.3g} cores", quota)});
}

void print_drivers(const drivers::driver_set& made) {
  std::vector<std::string> names;
  std::vector<rows> columns;
  std::size_t width = 12;
  for (const drivers::driver_set::rail& rail : made.rails) {
    width = std::max(width, names.emplace_back(rail.end.name).size());
    for (const auto& [name, cell] : columns.emplace_back(rows_of(rail)))
      width = std::max(width, cell.size());
  }
  print_row("Drivers and capabilities", names, width);
  for (std::size_t row = 0; row < columns.front().size(); ++row) {
    std::vector<std::string> cells(columns.size());
    std::ranges::transform(columns, cells.begin(), [&](rows& each) { return each[row].second; });
    print_row(fmt::format("  {}", columns.front()[row].first), cells, width);
  }
  for (const auto& [name, why] : made.unavailable)
    fmt::print("  no {}: {}\n", name, why);
}

void print_settings(const protocols::settings& settings) {
  fmt::print("Settings\n");
  for (const protocols::setting& each : protocols::setting_table()) {
    const auto origin = settings.origins.find(each.name);
    print_row(fmt::format("  {:<30}", each.name),
              {each.values.show(settings),
               origin != settings.origins.end() ? "from " + origin->second : "default"});
    fmt::print("      {}\n", each.help);
  }
}

} // namespace

int info(const info_options& options) {
  if (options.markdown) {
    fmt::print("{}", protocols::settings_in_markdown());
    return 0;
  }
  if (options.settings) {
    print_settings(environment_settings());
    return 0;
  }
  if (in_job())
    return show_links();
  const protocols::settings settings = environment_settings();
  const auto made =
      drivers::make_drivers({settings, std::make_shared<drivers::shared_heap>(), true}, {});
  fmt::print("troupe {}\n\n", TROUPE_VERSION);
  print_topology();
  fmt::print("\n");
  print_drivers(made);
  fmt::print("\n");
  print_settings(settings);
  return 0;
}

} // namespace troupe::cli
