#include "drivers/join/service.hpp"

#include <algorithm>
#include <list>
#include <thread>

#include <fmt/format.h>

#include "drivers/control/connection.hpp"
#include "drivers/ip/interfaces.hpp"
#include "drivers/ip/tcp.hpp"
#include "drivers/join/gather.hpp"
#include "drivers/join/key_file.hpp"

namespace troupe::drivers {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

/// One try at every address of a service.
class inquiry {
public:
  inquiry(const inquiry_terms& terms, std::span<const ip_endpoint> addresses) : terms_{terms} {
    for (const ip_endpoint& each : addresses) {
      const ticket pass = visitor_pass(terms.key);
      try {
        attempts_.push_back({each, connection{pass, dial(each), pass.universe().peer_of(1)}});
      } catch (const std::system_error& failure) {
        note(each, failure.code().message());
      }
    }
  }

  std::optional<inquiry_result> run() {
    while (!attempts_.empty() && !found_ && await())
      attempts_.remove_if([&](attempt& each) { return !advance(each); });
    for (const attempt& each : attempts_)
      note(each.address, "no answer in time");
    return found_;
  }

  std::string failure() const { return fmt::format("tried {}", fmt::join(outcomes_, ", ")); }

private:
  struct attempt {
    ip_endpoint address;
    connection line;
    bool asked = false;
  };

  void note(const ip_endpoint& address, const std::string& outcome) {
    outcomes_.push_back(fmt::format("{} ({})", address.text(), outcome));
  }

  bool await() const {
    std::vector<pollfd> sockets{
        {terms_.called_off != nullptr ? terms_.called_off->get() : -1, POLLIN, 0}};
    for (const attempt& each : attempts_)
      sockets.push_back(each.line.awaited());
    return await_any(sockets, std::max<clock::duration>(terms_.deadline - clock::now(), 0s)) &&
           sockets.front().revents == 0;
  }

  /// Returns whether it goes on.
  bool advance(attempt& each) {
    each.line.serve();
    if (!each.line.mismatch().empty())
      throw std::runtime_error{each.line.mismatch()};
    if (each.line.trusted() && !std::exchange(each.asked, true))
      each.line.line().send(frame_kind::inquiry);
    for (const frame& received : each.line.take_frames())
      if (received.kind == frame_kind::identity)
        found_ = {received.read<member_record>(), near_end(each.line.line().socket()).address};
    if (each.line.ended())
      note(each.address, each.line.ended()->cause);
    return !each.line.ended();
  }

  const inquiry_terms& terms_;
  std::list<attempt> attempts_;
  std::vector<std::string> outcomes_;
  std::optional<inquiry_result> found_;
};

bool listens_at(const descriptor& listener, const std::string& address) {
  const ip_endpoint bound = near_end(listener);
  const std::vector<interface_address> own = interface_addresses();
  const auto is_bound = [&](const ip_endpoint& each) {
    const bool local = each.address.is_loopback() ||
                       std::ranges::count(own, each.address, &interface_address::address) != 0;
    return each.port == bound.port &&
           (each.address == bound.address || (local && bound.address.is_unspecified()));
  };
  try {
    return std::ranges::any_of(resolve(address).endpoints, is_bound);
  } catch (const std::runtime_error&) {
    return false; // Joining says what is wrong with it.
  }
}

} // namespace

descriptor listen_as_service(const protocols::settings& settings) {
  const std::string given =
      fmt::format("{} is {:?}", settings.origin_of("listen"), settings.listen);
  std::vector<ip_endpoint> places;
  try {
    places = resolve(settings.listen, 0).endpoints;
  } catch (const std::runtime_error& failure) {
    throw error{errc::invalid_setting, fmt::format("{}, but {}", given, failure.what())};
  }
  std::error_code last;
  for (const ip_endpoint& each : places) {
    try {
      return listen_at(each);
    } catch (const std::system_error& failure) {
      last = failure.code();
      if (last == std::errc::address_in_use)
        break;
    }
  }
  throw error{errc::cannot_join, fmt::format("{}, but the node cannot listen there: {}; {}", given,
                                             last.message(), describe_own_addresses())};
}

contact contact_of(const descriptor& listener, const protocols::settings& settings) {
  const ip_endpoint bound = near_end(listener);
  contact found{host_identity(), {bound}};
  if (!bound.address.is_unspecified())
    return found;
  std::vector<interface_address> usable = interface_addresses();
  std::erase_if(usable, [&](auto& each) { return bound.address.is_v4() && !each.address.is_v4(); });
  const auto keep_if_any = [&](auto suits) {
    if (std::ranges::any_of(usable, suits))
      std::erase_if(usable, std::not_fn(suits));
  };
  keep_if_any(
      [&](const interface_address& each) { return is_named(settings.interface, each.name); });
  keep_if_any([](const interface_address& each) { return !each.address.is_loopback(); });
  for (std::size_t i = 0; i < std::min(usable.size(), max_addresses); ++i)
    found.addresses.at(i) = {usable[i].address, bound.port};
  return found;
}

inquiry_result inquire(const inquiry_terms& terms) {
  constexpr auto pause = 100ms;
  const std::vector<ip_endpoint> addresses = resolve(terms.address).endpoints;
  for (;; std::this_thread::sleep_for(pause)) {
    inquiry round{terms, addresses};
    if (const auto found = round.run())
      return *found;
    if (!terms.insists || clock::now() + 2 * pause >= terms.deadline)
      throw std::runtime_error{round.failure()};
  }
}

inquiry_result ask_to_join(const protocols::settings& settings, const job_key& key) {
  try {
    return inquire({settings.join, key, clock::now() + settings.join_timeout, true});
  } catch (const std::runtime_error& failure) {
    throw error{errc::cannot_join,
                fmt::format("cannot join the cluster at {:?} ({}): {}", settings.join,
                            settings.origin_of("join"), failure.what())};
  }
}

seat take_service_seat(const protocols::settings& settings, seat alone) {
  if (alone.pass.size != 1)
    throw error{errc::invalid_setting,
                settings.listen.empty()
                    ? fmt::format("{} needs {} too, or else troupe run --service",
                                  settings.origin_of("join"), settings.origin_of("job_size"))
                    : fmt::format("{} is for a job of one; start several with troupe run --service",
                                  settings.origin_of("listen"))};
  alone.pass.key = read_key_file(cluster_key_file(settings));
  descriptor listener = alone.listeners.empty() ? descriptor{} : std::move(alone.listeners.front());
  if (!listener && !settings.listen.empty())
    listener = listen_as_service(settings);
  // So that every member can have the same settings, the first one too.
  if (!settings.join.empty() && !(listener && listens_at(listener, settings.join))) {
    const auto [sponsor, own] = ask_to_join(settings, alone.pass.key);
    alone.sponsor = sponsor;
    if (!listener)
      listener = listen_at({own});
  }
  alone.service = {alone.pass.self(), contact_of(listener, settings)};
  alone.listeners.clear();
  alone.listeners.push_back(listen_as(alone.pass.self()));
  alone.listeners.push_back(std::move(listener));
  return alone;
}

} // namespace troupe::drivers
