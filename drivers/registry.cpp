#include "drivers/registry.hpp"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "protocols/wire.hpp"

namespace troupe::drivers {
namespace {

void check_usable(const named_driver& made) {
  if (made.name.empty() || made.name.size() > max_driver_name)
    throw error{errc::invalid_argument, fmt::format("the driver name {:?} must have 1 to {} bytes",
                                                    made.name, max_driver_name)};
  if (made.instance == nullptr)
    throw error{errc::invalid_argument,
                fmt::format("the maker of driver {} returned nothing", made.name)};
  const std::uint64_t packet = normalised(made.instance->declare()).max_msg_size;
  if (packet < protocols::min_packet_bytes)
    throw error{errc::invalid_argument,
                fmt::format("driver {} carries packets of {} bytes, but {} are needed", made.name,
                            packet, protocols::min_packet_bytes)};
}

} // namespace

std::vector<named_driver> make_drivers(const resources& node, const node_options& options) {
  decltype(options.drivers) makers{
      {"self", [&] { return make_self_driver(node); }},
      {"shm", [&] { return make_shm_driver(node); }},
  };
  for (const auto& [name, make] : options.drivers)
    makers.insert_or_assign(absl::AsciiStrToLower(name), make);

  std::vector<std::string> known;
  for (const auto& maker : makers)
    known.push_back(maker.first);
  const std::vector<std::string>& allowed = node.settings.drivers;
  for (const std::string& name : allowed)
    if (!makers.contains(name))
      throw error{errc::invalid_setting,
                  fmt::format("{} names the driver {:?}, but there are only {}",
                              node.settings.origins.at("drivers"), name, fmt::join(known, ", "))};

  std::vector<named_driver> made;
  for (const auto& [name, make] : makers)
    if (allowed.empty() || name == "self" || std::ranges::count(allowed, name) != 0)
      check_usable(made.emplace_back(named_driver{name, make()}));
  return made;
}

} // namespace troupe::drivers
