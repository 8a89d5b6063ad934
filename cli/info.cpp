#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include <fmt/format.h>
#include <troupe/version.hpp>

#include "cli/commands.hpp"
#include "cli/environment_settings.hpp"
#include "cli/figures.hpp"
#include "cli/host_survey.hpp"
#include "cli/json.hpp"
#include "cli/links.hpp"
#include "drivers/cpu_quota.hpp"
#include "drivers/registry.hpp"
#include "drivers/topology.hpp"
#include "protocols/quantities.hpp"

namespace troupe::cli {
namespace {

/// Null stands for no limit.
json limit_of(std::uint64_t value) {
  return value == std::numeric_limits<std::uint64_t>::max() ? json{} : json(value);
}

json facts_of(const drivers::driver_set::rail& described) {
  const capabilities can = normalised(described.instance->declare());
  const rail_traits& traits = described.end.traits;
  constexpr std::array levels{"per_driver", "per_track", "concurrent"};
  return {
      {"name", described.end.name},
      {"fabric", traits.fabric},
      {"address", traits.address},
      {"figures", source_of_figures(described.end.measured)},
      {"latency", traits.latency.count()},
      {"bandwidth", traits.bandwidth},
      {"max_msg_size", limit_of(can.max_msg_size)},
      {"supports_data", can.supports_data},
      {"supports_iovec", can.supports_iovec},
      {"max_iovecs", limit_of(can.max_iovecs)},
      {"supports_buf_send", can.supports_buf_send},
      {"supports_buf_recv", can.supports_buf_recv},
      {"supports_send_prefetch", can.supports_send_prefetch},
      {"supports_recv_prefetch", can.supports_recv_prefetch},
      {"supports_recv_any", can.supports_recv_any},
      {"supports_wait_any", can.supports_wait_any},
      {"prefers_wait_any", can.prefers_wait_any},
      {"supports_recv_wait", can.supports_recv_wait},
      {"prefers_recv_wait", can.prefers_recv_wait},
      {"prefers_send_wait", can.prefers_send_wait},
      {"supports_cuda", can.supports_cuda},
      {"supports_hip", can.supports_hip},
      {"max_pkt_sends", can.max_pkt_sends},
      {"max_pkt_recvs", can.max_pkt_recvs},
      {"min_period", std::chrono::nanoseconds{can.min_period}.count()},
      {"trk_rdv", can.trk_rdv},
      {"no_send_poll", can.no_send_poll},
      {"self", can.self},
      {"reentrance", levels.at(static_cast<std::size_t>(can.reentrance))},
      {"writes_layouts", can.writes_layouts},
      {"needs_socket", can.needs_socket},
      {"needs_probe", can.needs_probe},
      {"batches_posts", can.batches_posts},
  };
}

std::string cell_of(const std::string& name, const json& value) {
  if (value.is_null())
    return "unlimited";
  if (value.is_boolean())
    return value.get<bool>() ? "yes" : "no";
  if (value.is_string())
    return value.get<std::string>().empty() ? "-" : value.get<std::string>();
  const auto number = value.get<std::uint64_t>();
  if (name == "latency")
    return describe_latency(std::chrono::nanoseconds{number});
  if (name == "min_period")
    return protocols::format_duration(std::chrono::nanoseconds{number});
  if (name == "bandwidth")
    return describe_bandwidth(number);
  return name == "max_msg_size" ? protocols::format_size(number) : fmt::to_string(number);
}

void print_row(std::string_view name, const std::vector<std::string>& cells,
               std::size_t width = 12) {
  print_trimmed(fmt::format("{:<26}{:<{}}", name, fmt::join(cells, " "), width));
}

void print_topology() {
  fmt::print("Topology\n");
  for (const auto& [name, count, detail] : drivers::topology{}.levels())
    print_row("  " + name, {fmt::to_string(count), detail});
  const double quota = drivers::cpu_quota();
  print_row("  CPU quota", {std::isinf(quota) ? "none" : fmt::format("{:.3g} cores", quota)});
}

void print_drivers(const drivers::driver_set& made) {
  std::vector<std::pair<std::string, std::vector<std::string>>> rows;
  std::size_t width = 12;
  for (const drivers::driver_set::rail& rail : made.rails) {
    const json facts = facts_of(rail);
    rows.resize(facts.size());
    for (auto row = rows.begin(); const auto& [name, value] : facts.items()) {
      row->first = name == "name" ? "Drivers and capabilities" : "  " + name;
      width = std::max(width, (row++)->second.emplace_back(cell_of(name, value)).size());
    }
  }
  for (const auto& [name, cells] : rows)
    print_row(name, cells, width);
  for (const protocols::link_plan::refusal& each : made.unavailable)
    fmt::print("  no {}: {}\n", each.name, each.why);
}

json settings_in_json(const protocols::settings& settings) {
  json all;
  for (const protocols::setting& each : protocols::setting_table()) {
    const auto origin = settings.origins.find(each.name);
    all[std::string{each.name}] = {
        {"value", each.values.show(settings)},
        {"from", origin != settings.origins.end() ? origin->second : "default"},
        {"help", each.help}};
  }
  return all;
}

/// Unless `all` is set, an uncommon setting is shown only if it has been given.
void print_settings(const protocols::settings& settings, bool all) {
  const json table = settings_in_json(settings);
  fmt::print("Settings\n");
  for (std::size_t row = 0; const auto& [name, facts] : table.items()) {
    const std::string from = facts.at("from");
    if (all && row == protocols::common_settings)
      fmt::print("\nOther settings, which few programs need\n");
    if (row++ >= protocols::common_settings && !all && from == "default")
      continue;
    print_row(fmt::format("  {:<30}", name),
              {facts.at("value").get<std::string>(), from == "default" ? from : "from " + from});
    if (all)
      fmt::print("      {}\n", facts.at("help").get<std::string>());
  }
  if (!all)
    fmt::print("  The others have their defaults. troupe info --settings explains them all.\n");
}

json host_in_json(const drivers::driver_set& made, const protocols::settings& settings) {
  json all{{"version", TROUPE_VERSION},
           {"topology", json::array()},
           {"cpu_quota", drivers::cpu_quota()}, // Infinity is printed as null.
           {"drivers", json::array()},
           {"unavailable", json::array()},
           {"settings", settings_in_json(settings)}};
  for (const auto& [name, count, detail] : drivers::topology{}.levels())
    all["topology"].push_back({{"name", name}, {"count", count}, {"detail", detail}});
  for (const drivers::driver_set::rail& rail : made.rails)
    all["drivers"].push_back(facts_of(rail));
  for (const protocols::link_plan::refusal& each : made.unavailable)
    all["unavailable"].push_back({{"name", each.name}, {"reason", each.why}});
  return all;
}

} // namespace

int info(const info_options& options) {
  if (options.markdown) {
    fmt::print("{}", protocols::settings_in_markdown());
    return 0;
  }
  if (options.settings) {
    const protocols::settings settings = environment_settings();
    options.json ? print_json(settings_in_json(settings)) : print_settings(settings, true);
    return 0;
  }
  if (in_job())
    return show_links(options.json);
  const protocols::settings settings = environment_settings();
  host_survey host = survey_host(settings);
  std::ranges::move(drivers::advise_some_programs(settings), std::back_inserter(host.advised));
  const drivers::driver_set& made = host.drivers;
  if (options.json) {
    json all = host_in_json(made, settings);
    all["advice"] = in_json(host.advised);
    print_json(all);
    return 0;
  }
  fmt::print("troupe {}\n\n", TROUPE_VERSION);
  fmt::print("Advice\n{}\n", host.advised.empty() ? "  none: no cache or direct path is off\n"
                                                  : describe(host.advised));
  print_topology();
  fmt::print("\n");
  print_drivers(made);
  fmt::print("\n");
  print_settings(settings, false);
  return 0;
}

} // namespace troupe::cli
