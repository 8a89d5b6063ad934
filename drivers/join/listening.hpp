// Where a node listens, and what it tells others of that.
#pragma once

#include <span>
#include <vector>

#include "drivers/control/job.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// This host's addresses on the interfaces that the setting names, or else on all that lead off it.
/// Link-local ones count only if there is no other, or if the node joins by one.
std::vector<ip_endpoint> addresses_to_offer(const protocols::settings& settings);

/// Listens at `places`, on one port of the `port_range` setting. Throws `errc::cannot_join`.
std::vector<descriptor> listen_in_range(std::span<const ip_endpoint> places,
                                        const protocols::settings& settings);

/// Listens at the `listen` setting. Throws `errc::cannot_join` or `errc::invalid_setting`.
descriptor listen_as_service(const protocols::settings& settings);

/// The addresses of this host at which `listener` takes calls.
std::vector<ip_endpoint> addresses_of(const descriptor& listener,
                                      const protocols::settings& settings);

/// The addresses of the `advertise` setting, and then `bound`. Throws `errc::invalid_setting`.
contact contact_at(std::span<const ip_endpoint> bound, const protocols::settings& settings);

/// Adds a listener for each address that is offered, all with one port, and says where they are.
contact listen_on_network(std::vector<descriptor>& listeners, const protocols::settings& settings);

} // namespace troupe::drivers
