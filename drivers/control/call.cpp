#include "drivers/control/call.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "drivers/ip/tcp.hpp"
#include "protocols/quantities.hpp"

namespace troupe::drivers {
namespace {

using protocols::loss;

/// How long the addresses that have not answered at all may hold up one that has.
constexpr std::chrono::milliseconds straggler_time{100};

} // namespace

call::call(const ticket& pass, protocols::peer_id peer, std::span<const ip_endpoint> addresses,
           std::chrono::nanoseconds patience)
    : patience_{patience} {
  const std::vector<interface_address> own = interface_addresses();
  for (const ip_endpoint& address : addresses) {
    if (std::ranges::count(own, address.address, &interface_address::address) != 0) {
      note(address, "an address of this host too");
      continue;
    }
    try {
      attempts_.emplace_back(pass, dial(address), peer);
      dialled_.push_back(address);
    } catch (const std::system_error& failure) {
      note(address, failure.code().message());
    }
  }
}

void call::note(const ip_endpoint& address, const std::string& outcome) {
  outcomes_.push_back(fmt::format("{} ({})", address.text(), outcome));
}

void call::list(std::vector<pollfd>& sockets) const {
  for (const connection& attempt : attempts_)
    sockets.push_back(attempt.awaited());
}

void call::serve(std::list<connection>& lines) {
  auto address = dialled_.begin();
  for (auto next = attempts_.begin(); next != attempts_.end();) {
    const auto attempt = next++;
    attempt->serve();
    if (attempt->trusted()) {
      if (routes_.empty())
        first_success_ = clock::now();
      routes_.push_back(
          {near_end(attempt->line().socket()).address.text(), address->address.text()});
      lines.splice(lines.end(), attempts_, attempt);
    } else if (const auto& ended = attempt->ended()) {
      note(*address, attempt->mismatch().empty() ? ended->cause : attempt->mismatch());
      met_silence_ = met_silence_ || attempt->fell_silent();
      refused_ = refused_ || ended->how == loss::kind::left;
      if (attempt->explained() && ended->how == loss::kind::left)
        farewell_ = ended;
      attempts_.erase(attempt);
    } else {
      ++address;
      continue;
    }
    address = dialled_.erase(address);
  }
}

call::clock::time_point call::deadline() const noexcept {
  const bool stragglers = !routes_.empty() && std::ranges::all_of(attempts_, &connection::dialling);
  return stragglers ? first_success_ + straggler_time : began_ + patience_;
}

loss call::failure() const {
  if (farewell_)
    return *farewell_;
  std::vector<std::string> tried = outcomes_;
  for (const ip_endpoint& address : dialled_)
    tried.push_back(fmt::format("{} (timed out after {})", address.text(),
                                protocols::format_duration(patience_)));
  const std::string attempts = tried.empty()
                                   ? "it has no network address"
                                   : fmt::format("tried {}; {}", fmt::join(tried, ", "), own_);
  // A closed port most likely belonged to a node that has gone, as on one host.
  return refused_ ? loss{loss::kind::left, "has ended, or cannot be reached: " + attempts}
                  : loss{loss::kind::vanished, "cannot be reached: " + attempts};
}

} // namespace troupe::drivers
