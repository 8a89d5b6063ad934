#pragma once

#include <chrono>
#include <list>
#include <span>
#include <string>
#include <vector>

#include "drivers/control/connection.hpp"
#include "drivers/ip/interfaces.hpp"

namespace troupe::drivers {

/// Tries every address of a peer on another host at once. Only a finished handshake proves a
/// route, since a private address can lead to another machine altogether.
class call {
public:
  using clock = std::chrono::steady_clock;

  call(const ticket& pass, protocols::peer_id peer, std::span<const ip_endpoint> addresses,
       std::chrono::nanoseconds patience);

  /// Adds the sockets that it waits on.
  void list(std::vector<pollfd>& sockets) const;

  /// Advances every attempt, and moves those that succeed to `lines`.
  void serve(std::list<connection>& lines);

  /// When it is over, unless an attempt succeeds.
  clock::time_point deadline() const noexcept;

  bool over() const noexcept { return attempts_.empty() || clock::now() >= deadline(); }

  const std::vector<protocols::ip_route>& routes() const noexcept { return routes_; }

  /// Whether a host has not answered, unlike one that refuses or to which no route leads.
  bool met_silence() const noexcept { return !refused_ && (met_silence_ || !attempts_.empty()); }

  /// What to say of a call that has found no route.
  protocols::loss failure() const;

private:
  void note(const ip_endpoint& address, const std::string& outcome);

  std::list<connection> attempts_;
  std::list<ip_endpoint> dialled_; ///< In step with `attempts_`.
  std::vector<protocols::ip_route> routes_;
  std::vector<std::string> outcomes_;
  std::string own_ = describe_own_addresses();
  bool refused_ = false;
  bool met_silence_ = false;
  std::optional<protocols::loss> farewell_;
  std::chrono::nanoseconds patience_;
  clock::time_point began_ = clock::now();
  clock::time_point first_success_;
};

} // namespace troupe::drivers
