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
#include "drivers/join/listening.hpp"

namespace troupe::drivers {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

/// One try at every address of a service.
class inquiry {
public:
  inquiry(const inquiry_terms& terms, std::span<const ip_endpoint> addresses) : terms_{terms} {
    for (const ip_endpoint& each : addresses) {
      const ticket pass = client_ticket();
      attempts_.push_back(
          {each, connection{{pass, terms.keys}, dial_plan{each}, pass.universe().peer_of(1)}});
    }
  }

  std::optional<inquiry_result> run() {
    do
      attempts_.remove_if([&](attempt& each) { return !advance(each); });
    while (!attempts_.empty() && !found_ && await());
    for (const attempt& each : attempts_)
      note(each.address, "no answer in time");
    return found_;
  }

  std::string failure() const { return fmt::format("tried {}", fmt::join(outcomes_, ", ")); }

private:
  struct attempt {
    ip_endpoint address;
    connection conn;
    bool asked = false;
  };

  void note(const ip_endpoint& address, const std::string& outcome) {
    outcomes_.push_back(fmt::format("{} ({})", address.text(), outcome));
  }

  bool await() const {
    std::vector<pollfd> sockets{
        {terms_.called_off != nullptr ? terms_.called_off->get() : -1, POLLIN, 0}};
    clock::time_point next = terms_.deadline;
    for (const attempt& each : attempts_) {
      sockets.push_back(each.conn.awaited());
      next = std::min(next, each.conn.next_try());
    }
    await_any(sockets, std::max<clock::duration>(next - clock::now(), 0s));
    return clock::now() < terms_.deadline && sockets.front().revents == 0;
  }

  /// Returns whether it goes on.
  bool advance(attempt& each) {
    each.conn.serve();
    if (!each.conn.mismatch().empty())
      throw std::runtime_error{each.conn.mismatch()};
    if (each.conn.trusted() && !std::exchange(each.asked, true))
      each.conn.channel().send(frame_kind::inquiry);
    for (const frame& received : each.conn.take_frames())
      if (received.kind == frame_kind::identity)
        found_ = {{received.read<member_record>(), each.address, each.conn.has_client_key()},
                  near_end(each.conn.channel().socket()).with_port(0)};
    if (each.conn.ended())
      note(each.address, each.conn.ended()->cause);
    return !each.conn.ended();
  }

  const inquiry_terms& terms_;
  std::list<attempt> attempts_;
  std::vector<std::string> outcomes_;
  std::optional<inquiry_result> found_;
};

/// Whether the `join` setting leads back to `listener`.
bool is_own_address(const descriptor& listener, const protocols::settings& settings) {
  const contact listed = contact_at(addresses_of(listener, settings), settings);
  const ip_endpoint bound = near_end(listener);
  const std::vector<interface_address> own = interface_addresses();
  const auto is_bound = [&](const ip_endpoint& each) {
    const bool local = each.address.is_loopback() ||
                       std::ranges::count(own, each.address, &interface_address::address) != 0;
    return std::ranges::count(listed.endpoints(), each) != 0 ||
           (each.port == bound.port && local && bound.address.is_unspecified());
  };
  try {
    return std::ranges::any_of(resolve(settings.join).endpoints, is_bound);
  } catch (const std::runtime_error&) {
    return false; // Joining says what is wrong with it.
  }
}

} // namespace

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

inquiry_result ask_to_join(const protocols::settings& settings, keyring keys) {
  try {
    const inquiry_result found =
        inquire({settings.join, std::move(keys), clock::now() + settings.join_timeout, true});
    if (found.server.took_client_key)
      throw std::runtime_error{"a key for clients does not let a node join"};
    return found;
  } catch (const std::runtime_error& failure) {
    throw error{errc::cannot_join,
                fmt::format("cannot join the cluster at {:?} ({}): {}", settings.join,
                            settings.origin_of("join"), failure.what())};
  }
}

job_session open_service_session(const protocols::settings& settings, job_session alone) {
  if (alone.pass.size != 1)
    throw error{errc::invalid_setting,
                settings.listen.empty()
                    ? fmt::format("{} needs {} too, or else troupe run --service",
                                  settings.origin_of("join"), settings.origin_of("job_size"))
                    : fmt::format("{} is for a job of one; start several with troupe run --service",
                                  settings.origin_of("listen"))};
  alone.keys = cluster_keys(settings);
  descriptor listener = alone.listeners.empty() ? descriptor{} : std::move(alone.listeners.front());
  if (!listener && !settings.listen.empty())
    listener = listen_as_service(settings);
  // So that every member can have the same settings, the first one too.
  if (!settings.join.empty() && !(listener && is_own_address(listener, settings))) {
    const auto [sponsor, own] = ask_to_join(settings, alone.keys);
    alone.sponsor = sponsor;
    if (!listener)
      listener = std::move(listen_in_range({&own, 1}, settings).at(0));
  }
  alone.service = {alone.pass.self(), contact_at(addresses_of(listener, settings), settings)};
  alone.listeners.clear();
  alone.listeners.push_back(listen_as(alone.pass.self()));
  alone.listeners.push_back(std::move(listener));
  return alone;
}

} // namespace troupe::drivers
