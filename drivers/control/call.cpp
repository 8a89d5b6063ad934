#include "drivers/control/call.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "protocols/quantities.hpp"

namespace troupe::drivers {
namespace {

using protocols::loss;

/// How long the addresses that have not answered at all may hold up one that has.
constexpr std::chrono::milliseconds straggler_time{100};

/// How long an address that has answered, but not finished its handshake, may hold up the call.
constexpr std::chrono::seconds handshake_time{2};

} // namespace

std::vector<dial_plan> plans_for(const ip_endpoint& address,
                                 std::span<const interface_address> own) {
  const std::vector<interface_address> near = neighbours_of(own, address.address);
  if (near.size() < 2 && !address.address.is_link_local())
    return {{address}};
  std::vector<dial_plan> plans;
  plans.reserve(near.size());
  for (const interface_address& each : near)
    plans.push_back({{address.address, address.port, 0, each.endpoint().scope}, each});
  return plans;
}

call::call(const credentials& own, protocols::peer_id peer, std::span<const ip_endpoint> listed,
           const std::optional<ip_endpoint>& known, std::chrono::nanoseconds connect_timeout)
    : connect_timeout_{connect_timeout} {
  if (known)
    attempts_.emplace_back(own, dial_plan{*known}, peer, true);
  const std::vector<interface_address> here = interface_addresses();
  for (const ip_endpoint& address : listed) {
    if (std::ranges::count(here, address.address, &interface_address::address) != 0) {
      note(address, "an address of this host too");
      continue;
    }
    for (const dial_plan& each : plans_for(address, *own.interfaces))
      if (each.from || each.to != known)
        attempts_.emplace_back(own, each, peer, true);
  }
}

void call::note(const ip_endpoint& address, const std::string& outcome) {
  outcomes_.push_back(fmt::format("{} ({})", address.text(), outcome));
}

void call::list(std::vector<pollfd>& sockets) const {
  for (const connection& attempt : attempts_)
    sockets.push_back(attempt.awaited());
}

void call::serve(std::list<connection>& connections) {
  for (auto next = attempts_.begin(); next != attempts_.end();) {
    const auto attempt = next++;
    attempt->serve();
    if (attempt->trusted()) {
      first_success_ = first_success_.value_or(clock::now());
      awaits_peer_ = false;
      connections.splice(connections.end(), attempts_, attempt);
    } else if (const auto& ended = attempt->ended()) {
      note(attempt->plan()->to, attempt->mismatch().empty() ? ended->cause : attempt->mismatch());
      met_silence_ = met_silence_ || attempt->fell_silent();
      refused_ = refused_ || ended->how == loss::kind::left;
      awaits_peer_ = awaits_peer_ && !refused_ && attempt->dialling();
      if (attempt->explained() && ended->how == loss::kind::left)
        goodbye_ = ended;
      attempts_.erase(attempt);
    }
  }
}

bool call::is_unanswered() const noexcept {
  return std::ranges::all_of(attempts_, &connection::dialling);
}

void call::hurry() noexcept {
  awaits_peer_ = false;
  if (is_unanswered())
    connect_timeout_ = std::min<std::chrono::nanoseconds>(connect_timeout_, handshake_time);
}

call::clock::time_point call::deadline() const noexcept {
  if (attempts_.empty())
    return began_ + (awaits_peer_ ? std::min<clock::duration>(connect_timeout_, handshake_time)
                                  : clock::duration{});
  if (!first_success_)
    return began_ + connect_timeout_;
  return *first_success_ + (is_unanswered() ? straggler_time : handshake_time);
}

call::clock::time_point call::next_turn() const noexcept {
  clock::time_point next = deadline();
  for (const connection& attempt : attempts_)
    next = std::min(next, attempt.ended() ? began_ : attempt.next_try());
  return next;
}

loss call::failure() const {
  if (goodbye_)
    return *goodbye_;
  std::vector<std::string> tried = outcomes_;
  for (const connection& attempt : attempts_)
    tried.push_back(fmt::format("{} (timed out after {})", attempt.plan()->to.text(),
                                protocols::format_duration(connect_timeout_)));
  const std::string attempts =
      tried.empty() ? "it has no network address"
                    : fmt::format("tried {}; {}", fmt::join(tried, ", "), own_addresses_);
  // A closed port most likely belonged to a node that has gone, as on one host.
  return refused_ ? loss{loss::kind::left, "has ended, or cannot be reached: " + attempts}
                  : loss{loss::kind::vanished, "cannot be reached: " + attempts};
}

} // namespace troupe::drivers
