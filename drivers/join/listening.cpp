#include "drivers/join/listening.hpp"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include "drivers/ip/tcp.hpp"
#include "drivers/join/gather.hpp"

namespace troupe::drivers {
namespace {

error unfit(const protocols::settings& settings, std::string_view name, const std::string& text,
            std::string_view why) {
  return error{errc::invalid_setting,
               fmt::format("{} is {:?}, but {}", settings.origin_of(name), text, why)};
}

/// Debian gives a host's own name the address 127.0.1.1, which is not what the user means by it.
bool is_own_name_on_loopback(const std::string& text, const resolved_address& found) {
  const std::string name = absl::AsciiStrToLower(text);
  return found.by_name && !absl::StrContains(name, "localhost") &&
         !absl::StrContains(name, "loopback") &&
         std::ranges::all_of(found.endpoints,
                             [](const ip_endpoint& each) { return each.address.is_loopback(); });
}

std::vector<ip_endpoint> advertised(const protocols::settings& settings, std::uint16_t own_port) {
  std::string text = settings.advertise;
  if (!has_port(text))
    text = text.find(':') != std::string::npos && !text.starts_with('[')
               ? fmt::format("[{}]:{}", text, own_port)
               : fmt::format("{}:{}", text, own_port);
  try {
    const resolved_address found = resolve(text);
    if (is_own_name_on_loopback(text, found))
      throw std::runtime_error{"here that name is a loopback address; give the address itself"};
    if (found.endpoints.at(0).address.is_unspecified())
      throw std::runtime_error{"nobody can call that address"};
    return found.endpoints;
  } catch (const std::runtime_error& failure) {
    throw unfit(settings, "advertise", settings.advertise, failure.what());
  }
}

} // namespace

std::vector<ip_endpoint> addresses_to_offer(const protocols::settings& settings) {
  std::vector<interface_address> usable = all_interface_addresses();
  const auto keep_if_any = [&](auto suits) {
    if (std::ranges::any_of(usable, suits))
      std::erase_if(usable, std::not_fn(suits));
  };
  const auto is_wanted = [&](const interface_address& each) {
    return is_named(settings.interface, each.name);
  };
  keep_if_any(is_wanted);
  std::erase_if(usable, [&](auto& each) { return each.address.is_loopback() && !is_wanted(each); });
  keep_if_any([&](const interface_address& each) {
    return !each.address.is_link_local() || absl::StrContains(settings.join, "%" + each.name + "]");
  });
  std::vector<ip_endpoint> places(std::min(usable.size(), max_addresses));
  for (std::size_t i = 0; i < places.size(); ++i)
    places[i] = usable[i].endpoint();
  return places;
}

std::vector<descriptor> listen_in_range(std::span<const ip_endpoint> places,
                                        const protocols::settings& settings) {
  try {
    return listen_at(places, settings.ports);
  } catch (const std::system_error& failure) {
    throw error{errc::cannot_join,
                fmt::format("the node cannot listen: {}{}", failure.what(),
                            settings.ports ? fmt::format("; each node on a host needs a port of {}",
                                                         settings.origin_of("port_range"))
                                           : "")};
  }
}

descriptor listen_as_service(const protocols::settings& settings) {
  resolved_address found;
  try {
    found = resolve(settings.listen, 0);
  } catch (const std::runtime_error& failure) {
    throw unfit(settings, "listen", settings.listen, failure.what());
  }
  if (is_own_name_on_loopback(settings.listen, found))
    std::ranges::transform(found.endpoints, found.endpoints.begin(), &ip_endpoint::everywhere);
  std::error_code last;
  for (const ip_endpoint& each : found.endpoints) {
    try {
      return each.port != 0 ? listen_at(each)
                            : std::move(listen_at({&each, 1}, settings.ports).at(0));
    } catch (const std::system_error& failure) {
      last = failure.code();
      if (last == std::errc::address_in_use)
        break;
    }
  }
  throw error{errc::cannot_join,
              fmt::format("{} is {:?}, but the node cannot listen there: {}; {}",
                          settings.origin_of("listen"), settings.listen, last.message(),
                          last == std::errc::address_in_use
                              ? "stop the program that has the port, or take another"
                              : describe_own_addresses())};
}

std::vector<ip_endpoint> addresses_of(const descriptor& listener,
                                      const protocols::settings& settings) {
  const ip_endpoint bound = near_end(listener);
  if (!bound.address.is_unspecified())
    return {bound};
  std::vector<ip_endpoint> places;
  for (const ip_endpoint& each : addresses_to_offer(settings))
    if (each.address.is_v4() || !bound.address.is_v4())
      places.push_back(each.with_port(bound.port));
  if (places.empty())
    places.push_back(ip_endpoint::loopback(bound.port));
  return places;
}

contact contact_at(std::span<const ip_endpoint> bound, const protocols::settings& settings) {
  std::vector<ip_endpoint> places;
  if (!settings.advertise.empty() && !bound.empty())
    places = advertised(settings, bound.front().port);
  for (const ip_endpoint& each : bound)
    if (std::ranges::count(places, each) == 0)
      places.push_back(each);
  contact found{host_identity(), {}};
  std::copy_n(places.begin(), std::min(places.size(), max_addresses), found.addresses.begin());
  return found;
}

contact listen_on_network(std::vector<descriptor>& listeners, const protocols::settings& settings) {
  std::vector<descriptor> added = listen_in_range(addresses_to_offer(settings), settings);
  std::vector<ip_endpoint> bound(added.size());
  std::ranges::transform(added, bound.begin(), near_end);
  const contact found = contact_at(bound, settings);
  std::ranges::move(added, std::back_inserter(listeners));
  return found;
}

} // namespace troupe::drivers
