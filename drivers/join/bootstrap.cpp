#include "drivers/join/bootstrap.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "drivers/control/frame.hpp"
#include "drivers/ip/tcp.hpp"
#include "drivers/join/gather.hpp"
#include "drivers/join/key_file.hpp"
#include "protocols/wire.hpp"

namespace troupe::drivers {
namespace {

/// Listens at the address if it is this host's and nobody else does.
descriptor try_to_host(const resolved_address& place, bool& is_taken) {
  for (const ip_endpoint& each : place.endpoints) {
    try {
      if (!place.by_name)
        return listen_at(each);
      // The first call throws unless the address is this host's. The second takes all addresses,
      // since a host often resolves its own name to loopback, where no other host can call.
      listen_at(each.with_port(0));
      return listen_at(each.everywhere());
    } catch (const std::system_error& failure) {
      is_taken = failure.code() == std::errc::address_in_use;
      if (is_taken)
        break;
    }
  }
  return {};
}

/// Shows the ranks on this host that a port's owner is one of them. A rank has a mark of the same
/// kind, under its random identity.
protocols::peer_id mark_of_port(const resolved_address& place) {
  return protocols::peer_id{place.endpoints.at(0).port};
}

protocols::program_label label_of(const job_session& launched) {
  int rank = launched.pass.rank;
  auto label = *std::ranges::find_if(launched.programs,
                                     [&](const auto& each) { return (rank -= each.ranks) < 0; });
  label.ranks = 1;
  return label;
}

resolved_address place_of(const protocols::settings& settings) {
  if (settings.key_file.empty())
    throw error{errc::invalid_setting, fmt::format("{} needs {} too", settings.origin_of("join"),
                                                   settings.origin_of("key_file"))};
  try {
    return resolve(settings.join);
  } catch (const std::runtime_error& failure) {
    throw error{errc::invalid_setting, fmt::format("{} is {:?}, but {}", settings.origin_of("join"),
                                                   settings.join, failure.what())};
  }
}

} // namespace

ticket bootstrap_terms::pass(int role) const noexcept {
  return {protocols::wire_version, role, 2, 0, {}, key};
}

void bootstrap_terms::give_up(const std::string& why) const {
  throw error{errc::cannot_join, fmt::format("cannot join the job at {}: {}", place, why)};
}

job_session join_at_address(const protocols::settings& settings, job_session launched) {
  const resolved_address place = place_of(settings);
  const bootstrap_terms terms{settings.join,
                              read_key_file(settings.key_file),
                              {static_cast<std::uint64_t>(launched.pass.first), host_identity(),
                               launched.pass.size, *settings.job_size, settings.rank.value_or(-1)},
                              settings.join_timeout,
                              logger{settings}};
  if (const std::string why = protocols::rank_assignment{terms.own}.admit(terms.own); !why.empty())
    terms.give_up(why);
  launched.listeners.clear();
  bool is_taken = false;
  descriptor listener = try_to_host(place, is_taken);
  descriptor mark;
  try {
    if (listener)
      mark = mark_started(mark_of_port(place));
  } catch (const std::system_error&) {
    mark = {}; // Another job meets at this port of another address, and its mark serves.
  }
  const auto met = listener ? serve_bootstrap(terms, std::move(listener))
                            : join_bootstrap(terms, place.endpoints, [&] {
                                return is_taken && !has_started(mark_of_port(place));
                              });
  const int first = met->first_rank();
  const int rank = first + launched.pass.rank;
  send_frame(launched.launcher, frame_kind::assigned, body_of(first));
  job_session joined = gather_session(
      {rank, terms.own.job_size, std::bind_front(&bootstrap::allgather, met.get(), rank)},
      terms.key, label_of(launched), settings);
  joined.pass.ends_at_failure = launched.pass.ends_at_failure;
  joined.launcher = std::move(launched.launcher);
  joined.launched = {joined.pass.universe().peer_of(first), launched.pass.size};
  return joined;
}

} // namespace troupe::drivers
