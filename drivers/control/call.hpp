#pragma once

#include <chrono>
#include <list>
#include <span>
#include <string>
#include <vector>

#include "drivers/control/connection.hpp"

namespace troupe::drivers {

/// The ways to dial `address`. If several interfaces share its subnet, or it is link-local, there
/// is one for each such interface, since the routing table would use only the first.
std::vector<dial_plan> plans_for(const ip_endpoint& address,
                                 std::span<const interface_address> own);

/// Tries every address of a peer on another host at once. Only a finished handshake proves a
/// route, since a private address can lead to another machine altogether.
class call {
public:
  using clock = std::chrono::steady_clock;

  /// `listed` has the addresses that the peer advertises. `known` is where it has answered before.
  call(const credentials& own, protocols::peer_id peer, std::span<const ip_endpoint> listed,
       const std::optional<ip_endpoint>& known, std::chrono::nanoseconds connect_timeout);

  /// Adds the sockets that it waits on.
  void list(std::vector<pollfd>& sockets) const;

  /// Advances every attempt, and moves those that succeed to `connections`.
  void serve(std::list<connection>& connections);

  /// When it must be served, whatever its sockets do.
  clock::time_point next_turn() const noexcept;

  /// The peer has called too, so an address that stays silent is not worth a long wait.
  void hurry() noexcept;

  bool over() const noexcept { return clock::now() >= deadline(); }

  /// Whether no address has answered so far.
  bool is_unanswered() const noexcept;

  bool has_succeeded() const noexcept { return first_success_.has_value(); }
  clock::time_point began() const noexcept { return began_; }

  /// Whether an attempt has gone unanswered. A refusal or a missing route does not count.
  bool met_silence() const noexcept { return !refused_ && (met_silence_ || !attempts_.empty()); }

  /// What to say of a call that has found no route.
  protocols::loss failure() const;

private:
  clock::time_point deadline() const noexcept;
  void note(const ip_endpoint& address, const std::string& outcome);

  std::list<connection> attempts_;
  std::vector<std::string> outcomes_;
  std::string own_addresses_ = describe_own_addresses();
  bool refused_ = false;
  bool met_silence_ = false;
  /// Nothing has answered, so the peer may be behind NAT and about to call this node.
  bool awaits_peer_ = true;
  std::optional<protocols::loss> goodbye_;
  std::chrono::nanoseconds connect_timeout_;
  clock::time_point began_ = clock::now();
  std::optional<clock::time_point> first_success_;
};

} // namespace troupe::drivers
