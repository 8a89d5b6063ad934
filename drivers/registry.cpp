#include "drivers/registry.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "drivers/ip/interfaces.hpp"
#include "drivers/nic/mapping_watch.hpp"
#include "drivers/profile_file.hpp"
#include "drivers/rail_figures.hpp"
#include "drivers/waiting_driver.hpp"
#include "protocols/edit_distance.hpp"

namespace troupe::drivers {
namespace {

using protocols::driver_of;

struct maker {
  std::function<std::vector<named_driver>(const resources&)> make;
  bool networked = false;
  /// Whether to load the driver when no setting names it. Null if it needs no special hardware.
  bool (*has_hardware)() = nullptr;
};

template <class Make>
maker single(const std::string& name, Make make) {
  return {[name, make = std::move(make)](const resources& node) {
    std::vector<named_driver> one;
    if (one.emplace_back(named_driver{name, make(node)}).instance == nullptr)
      throw error{errc::invalid_argument,
                  fmt::format("the maker of driver {} returned nothing", name)};
    return one;
  }};
}

std::map<std::string, maker> all_makers(const node_options& options) {
  std::map<std::string, maker> makers{
      {"self", single("self", make_self_driver)},
      {"shm", single("shm", make_shm_driver)},
      {"tcp", {make_tcp_drivers, true}},
      {"ofi", {make_ofi_drivers, true, has_fabric}},
      {"verbs", {make_verbs_drivers, true, has_fabric}},
  };
  for (const auto& [typed, make] : options.drivers) {
    const std::string name = absl::AsciiStrToLower(typed);
    makers.insert_or_assign(name, single(name, [make = make](const resources&) { return make(); }));
  }
  return makers;
}

/// Whether the `drivers` setting names `driver`, or a rail of it.
bool is_asked_for(const protocols::settings& settings, std::string_view driver) {
  return std::ranges::count(settings.drivers, driver_of(driver), driver_of) != 0;
}

/// Collects the rails that the settings allow, and the names of what is present.
class selection {
public:
  explicit selection(const resources& node) noexcept : node_{node}, settings_{node.settings} {}

  void consider(const std::string& name, const maker& source) {
    const bool asked = is_asked_for(settings_, name);
    const bool is_backend = name == (settings_.backend == "ibv" ? "verbs" : settings_.backend);
    if (node_.only_self && name != "self")
      return skip(name, settings_.origin_of("alloc_default_device") + " is off");
    if (source.networked && settings_.backend != "auto" && !is_backend)
      return skip(name, fmt::format("{} is {}", settings_.origin_of("backend"), settings_.backend));
    if (!asked && !settings_.drivers.empty() && name != "self")
      return skip(name, fmt::format("{} does not name it", settings_.origin_of("drivers")));
    // A provider or backend that is named is looked for even so, since its absence is an error.
    const bool is_wanted =
        asked || is_backend || (name == "ofi" && !settings_.ofi_provider_name.empty());
    if (const std::string why = source.networked && !is_wanted ? why_not_needed(source) : "";
        !why.empty())
      return skip(name, why);
    if (!source.networked)
      return add(source.make(node_), true);
    std::vector<named_driver> rails;
    try {
      rails = source.make(node_);
      std::erase_if(rails, [&](const named_driver& rail) {
        if (rail.instance == nullptr)
          skip(rail.name, rail.why_unfit);
        return rail.instance == nullptr;
      });
      keep_usable(name, rails, source.has_hardware == nullptr);
    } catch (const error&) {
      throw;
    } catch (const std::runtime_error& failure) {
      skip(name, failure.what());
    }
    if (is_backend && rails.empty())
      throw error{errc::invalid_setting,
                  fmt::format("{} is {}, but {}", settings_.origin_of("backend"), settings_.backend,
                              made_.unavailable.back().why)};
    add(std::move(rails), asked);
  }

  driver_set finish() {
    if (node_.only_self)
      return std::move(made_);
    check_interfaces();
    for (const std::string& wanted : settings_.drivers)
      check_present(wanted);
    return std::move(made_);
  }

private:
  void skip(const std::string& name, std::string why) {
    made_.unavailable.push_back({name, std::move(why)});
  }

  /// Why a network driver that no setting names is not made; empty if it is.
  std::string why_not_needed(const maker& source) const {
    if (!node_.spans_hosts && (!node_.has_outsiders || source.has_hardware != nullptr))
      return "the job is on one host";
    if (source.has_hardware == nullptr)
      return {};
    if (!source.has_hardware())
      return "this host has no RDMA device";
    return node_.job_spans_hosts || settings_.trusted_network
               ? ""
               : fmt::format("it does not encrypt, and {} is off",
                             settings_.origin_of("trusted_network"));
  }

  /// A port forward brings peers on other hosts through loopback, if the driver `takes_forwards`.
  void keep_usable(const std::string& driver, std::vector<named_driver>& rails,
                   bool takes_forwards) {
    // A job on one host stays on loopback if it can.
    const bool stays_local =
        !node_.spans_hosts && std::ranges::any_of(rails, &named_driver::loopback);
    std::set<std::string> own;
    std::erase_if(rails, [&](const named_driver& rail) {
      const std::set<std::string> names{rail.instance->describe().device, rail.interface,
                                        rail.name.substr(driver.size() + 1)};
      own.insert(names.begin(), names.end());
      if (settings_.interface.empty())
        return rail.loopback != stays_local && !(takes_forwards && rail.loopback) &&
               !is_named(settings_.drivers, rail.name);
      return std::ranges::none_of(
          names, [&](const std::string& each) { return is_named(settings_.interface, each); });
    });
    own.erase("");
    devices_.insert(own.begin(), own.end());
    if (rails.empty())
      skip(driver, own.empty()
                       ? "it finds no interface"
                       : fmt::format("it has only {}, which {} does not name", fmt::join(own, ", "),
                                     settings_.origin_of("interface")));
  }

  void add(std::vector<named_driver> rails, bool for_this_host) {
    // The sockets between two nodes of one host all go through loopback, so one rail serves them.
    const auto loopback = std::ranges::find_if(rails, &named_driver::loopback);
    const named_driver* local = loopback != rails.end() ? &*loopback : rails.data();
    for (named_driver& rail : rails) {
      const bool is_local = !rail.instance->declare().needs_socket || &rail == local ||
                            is_named(settings_.drivers, rail.name);
      if (!settings_.drivers.empty() && rail.name != "self" &&
          !is_named(settings_.drivers, rail.name) &&
          !is_named(settings_.drivers, std::string{driver_of(rail.name)})) {
        skip(rail.name, fmt::format("{} does not name it", settings_.origin_of("drivers")));
        continue;
      }
      made_.rails.push_back({protocols::rail_end{rail.name}, for_this_host && is_local,
                             with_helper_threads(std::move(rail.instance)), rail.locks});
      for (advice& each : rail.advised)
        if (std::ranges::count(made_.advised, each) == 0)
          made_.advised.push_back(std::move(each));
    }
  }

  void check_interfaces() {
    if (settings_.interface.empty())
      return;
    for (const interface_address& each : interface_addresses())
      devices_.insert(each.name);
    for (const std::string& each : rdma_device_names())
      devices_.insert(each);
    for (const std::string& wanted : settings_.interface)
      if (std::ranges::none_of(devices_, [&](auto& each) { return is_named({&wanted, 1}, each); }))
        throw error{errc::invalid_setting, fmt::format("{} names {:?}, but this host has only {}",
                                                       settings_.origin_of("interface"), wanted,
                                                       fmt::join(devices_, ", "))};
  }

  void check_present(const std::string& wanted) const {
    std::set<std::string> present;
    for (const driver_set::rail& rail : made_.rails) {
      if (is_named({&wanted, 1}, rail.end.name) || driver_of(rail.end.name) == wanted)
        return;
      present.insert(rail.end.name);
    }
    std::string why = "there is no such rail";
    for (const protocols::link_plan::refusal& each : made_.unavailable) {
      if (each.name == driver_of(wanted) || each.name == wanted)
        why = each.why;
      else if (driver_of(each.name) == driver_of(wanted))
        present.insert(each.name);
    }
    throw error{errc::invalid_setting,
                fmt::format("{} names {}, but {}; the rails present are {}",
                            settings_.origin_of("drivers"), wanted, why, fmt::join(present, ", "))};
  }

  const resources& node_;
  const protocols::settings& settings_;
  driver_set made_;
  std::set<std::string> devices_;
};

/// A profile may have rails that this node does without. Only a name that this host could never
/// have is taken for a mistake.
void check_profiled_names(driver_set& made, const protocols::settings& settings,
                          const node_options& options) {
  std::set<std::string> drivers{std::string{protocols::memcpy_rail}};
  for (const auto& each : all_makers(options))
    drivers.emplace(driver_of(absl::AsciiStrToLower(each.first)));
  std::set<std::string> rails;
  for (const driver_set::rail& each : made.rails)
    rails.insert(absl::AsciiStrToLower(each.end.name));
  for (const std::string& name : made.profiled) {
    const std::string driver{driver_of(name)};
    const auto is_its = [&](const std::string& rail) { return driver_of(rail) == driver; };
    if (rails.contains(name) || (drivers.contains(driver) && std::ranges::none_of(rails, is_its)))
      continue;
    std::set<std::string> known = drivers.contains(driver) ? std::set<std::string>{} : drivers;
    known.insert(rails.begin(), rails.end());
    for (const auto& each : made.unavailable)
      if (driver_of(each.name) != each.name)
        known.insert(absl::AsciiStrToLower(each.name));
    for (const interface_address& each : interface_addresses())
      if (drivers.contains(driver) && name != driver)
        known.insert(absl::AsciiStrToLower(driver + ":" + each.name));
    if (!known.contains(name))
      made.warnings.push_back(
          fmt::format("the profile {:?} names {:?}, which is no rail of this host and is ignored; "
                      "did you mean {}?",
                      profile_path(settings).string(), name,
                      *std::ranges::min_element(known, {}, [&](const std::string& each) {
                        return protocols::edit_distance(name, each);
                      })));
  }
}

void open_endpoint(const driver_set::rail& rail) {
  try {
    rail.instance->open();
  } catch (const std::runtime_error& failure) {
    throw error{errc::cannot_join,
                fmt::format("cannot open {}: {}", rail.end.name, failure.what())};
  }
}

} // namespace

/// libfabric takes 0.3 s to load, so the devices of its providers are looked for without it.
bool has_fabric() {
  return std::ranges::any_of(
      std::array{"/sys/class/infiniband", "/sys/class/cxi", "/sys/class/gni"},
      [](const char* devices) {
        std::error_code absent;
        return !std::filesystem::is_empty(devices, absent) && !absent;
      });
}

std::shared_ptr<mapping_watch> resources::mappings() const {
  try {
    if (!started_watch)
      started_watch = settings.use_reg_cache ? mapping_watch::start() : nullptr;
  } catch (const std::system_error&) {
    started_watch = nullptr; // `advise` says why.
  }
  return *started_watch;
}

void check_driver_names(const protocols::settings& settings, const node_options& options) {
  std::set<std::string> known;
  for (const auto& each : all_makers(options))
    known.emplace(driver_of(each.first));
  for (const std::string& name : settings.drivers)
    if (!known.contains(std::string{driver_of(name)}))
      throw error{errc::invalid_setting,
                  fmt::format("{} names the driver {:?}, but there are only {}",
                              settings.origin_of("drivers"), name, fmt::join(known, ", "))};
}

driver_set make_drivers(const resources& node, const node_options& options) {
  check_driver_names(node.settings, options);
  selection chosen{node};
  for (const auto& [name, source] : all_makers(options))
    chosen.consider(name, source);
  driver_set made = chosen.finish();
  made.shares_heap =
      std::ranges::any_of(made.rails, [](const auto& rail) { return rail.end.name == "shm"; });
  made.collective_driver = made.shares_heap ? "shm" : "";
  assess_rails(made, node);
  check_profiled_names(made, node.settings, options);
  if (node.settings.alloc_default_endpoint)
    std::ranges::for_each(made.rails, open_endpoint);
  return made;
}

} // namespace troupe::drivers
