#include "cli/run/service.hpp"

#include <cstdio>

#include <fmt/format.h>

#include "drivers/cluster/death_notice.hpp"
#include "drivers/cpu_quota.hpp"
#include "drivers/ip/tcp.hpp"
#include "drivers/join/key_file.hpp"
#include "drivers/join/listening.hpp"
#include "drivers/join/service.hpp"

namespace troupe::cli {

std::vector<start> plan_services(protocols::settings settings, int count) {
  const std::string key_file = drivers::cluster_key_file(settings);
  if (settings.join.empty() && drivers::make_key_file(key_file))
    fmt::print(stderr, "troupe: made the key {}\n", key_file);
  const drivers::keyring keys = drivers::cluster_keys(settings);
  if (count > 1 && drivers::has_port(settings.advertise))
    throw error{errc::invalid_setting,
                fmt::format("{} has a port, which only one of the {} nodes can have; leave it out",
                            settings.origin_of("advertise"), count)};
  if (settings.listen.empty() && settings.join.empty())
    settings.listen = "127.0.0.1:0";
  const auto listen_at = [&](const drivers::ip_endpoint& host) {
    return std::move(drivers::listen_in_range({&host, 1}, settings).at(0));
  };
  drivers::descriptor first = settings.listen.empty()
                                  ? listen_at(drivers::ask_to_join(settings, keys).own)
                                  : drivers::listen_as_service(settings);
  const drivers::ip_endpoint host = near_end(first).with_port(0);

  std::vector<start> plan;
  std::string sponsor = settings.join;
  while (std::ssize(plan) < count) {
    drivers::descriptor listener = first ? std::exchange(first, {}) : listen_at(host);
    const std::string address = addresses_of(listener, settings).front().text();
    start& next = plan.emplace_back(start{
        std::move(drivers::make_job(1).front()),
        {"TROUPE_LISTEN=" + address, "TROUPE_JOIN=" + sponsor, "TROUPE_KEY_FILE=" + key_file}});
    next.report_death = [bound = near_end(listener), keys,
                         listed = contact_at(addresses_of(listener, settings), settings)] {
      drivers::give_death_notice(bound, listed, keys);
    };
    next.place.listeners.push_back(std::move(listener));
    // Each is a job of one, but they share this machine.
    next.place.pass.processors = count > drivers::allowed_processors() ? 0 : 1;
    if (plan.size() == 1)
      sponsor = address;
    fmt::print("listening at {}\n", address);
  }
  std::fflush(stdout);
  return plan;
}

} // namespace troupe::cli
