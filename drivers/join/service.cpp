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
#include "drivers/join/seeds.hpp"

namespace troupe::drivers {
namespace {

using namespace std::chrono_literals;
using clock = std::chrono::steady_clock;

/// One try at every address of a service.
class inquiry {
public:
  inquiry(const inquiry_terms& terms, const std::vector<seed>& seeds)
      : terms_{terms}, deadline_{terms.deadline} {
    for (const seed& each : seeds) {
      if (each.endpoints.empty())
        outcomes_.push_back(each.failure);
      for (const ip_endpoint& address : each.endpoints)
        attempts_.push_back({address, connection::as_client(terms.keys, {address})});
    }
  }

  std::optional<inquiry_result> run() {
    do
      attempts_.remove_if([&](attempt& each) { return !advance(each); });
    while (!attempts_.empty() && !is_serving_ && await());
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
    clock::time_point next = deadline_;
    for (const attempt& each : attempts_) {
      sockets.push_back(each.conn.awaited());
      next = std::min(next, each.conn.next_try());
    }
    await_any_until(sockets, next);
    return clock::now() < deadline_ && sockets.front().revents == 0;
  }

  /// Returns whether the attempt is still in progress.
  bool advance(attempt& each) {
    each.conn.serve();
    if (!each.conn.mismatch().empty())
      throw std::runtime_error{each.conn.mismatch()};
    if (each.conn.trusted() && !std::exchange(each.asked, true))
      each.conn.channel().send(frame_kind::inquiry);
    for (const frame& received : each.conn.take_frames()) {
      if (received.kind != frame_kind::identity || is_serving_)
        continue;
      const auto identity = received.read<service_identity>();
      found_ = {{identity.member, each.address, each.conn.has_client_key()},
                near_end(each.conn.channel().socket()).with_port(0)};
      is_serving_ = identity.is_serving != 0;
      deadline_ = std::min(deadline_, clock::now() + straggler_time);
      return false;
    }
    if (each.conn.ended())
      note(each.address, each.conn.ended()->cause);
    return !each.conn.ended();
  }

  /// How long an answer from outside the majority waits for a better one.
  static constexpr auto straggler_time = 250ms;

  const inquiry_terms& terms_;
  clock::time_point deadline_;
  bool is_serving_ = false;
  std::list<attempt> attempts_;
  std::vector<std::string> outcomes_;
  std::optional<inquiry_result> found_;
};

error join_failure(const protocols::settings& settings, std::string_view why) {
  return error{errc::cannot_join, fmt::format("cannot join the cluster at {:?} ({}): {}",
                                              settings.join, settings.origin_of("join"), why)};
}

/// Whether the `join` setting is one seed, which leads back to `listener`.
bool is_only_seed(const descriptor& listener, const protocols::settings& settings) {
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
    const std::vector<std::string> entries = split_addresses(settings.join);
    const std::vector<seed> seeds =
        entries.size() == 1 ? resolve_seeds(entries).seeds : std::vector<seed>{};
    return seeds.size() == 1 && std::ranges::any_of(seeds.front().endpoints, is_bound);
  } catch (const std::runtime_error& failure) {
    throw join_failure(settings, failure.what());
  }
}

} // namespace

inquiry_result inquire(const inquiry_terms& terms) {
  constexpr auto pause = 100ms;
  const std::vector<std::string> entries = split_addresses(terms.address);
  for (;; std::this_thread::sleep_for(pause)) {
    inquiry round{terms, resolve_seeds(entries).seeds};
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
    throw join_failure(settings, failure.what());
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
  // A node that only joins listens on the interface that leads to its cluster.
  if (!listener) {
    const ip_endpoint own = ask_to_join(settings, alone.keys).own;
    listener = std::move(listen_in_range({&own, 1}, settings).at(0));
  }
  alone.founds = settings.join.empty() || is_only_seed(listener, settings);
  alone.service = {alone.pass.self(), contact_at(addresses_of(listener, settings), settings)};
  alone.listeners.clear();
  alone.listeners.push_back(listen_as(alone.pass.self()));
  alone.listeners.push_back(std::move(listener));
  return alone;
}

job_session renewed(const job_session& member) {
  job_session next = std::move(make_job(member.programs).front());
  next.shares_processors = member.shares_processors;
  next.keys = member.keys;
  next.service = {next.pass.self(), member.service.value().at};
  next.listeners.push_back(listen_as(next.pass.self()));
  next.listeners.push_back(descriptor::copy_of(member.listeners.back().get()));
  return next;
}

} // namespace troupe::drivers
