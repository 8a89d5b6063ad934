#pragma once

#include <poll.h>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "drivers/control/call.hpp"
#include "drivers/control/connection_table.hpp"
#include "drivers/control/control_plane.hpp"
#include "drivers/control/peer_directory.hpp"

namespace troupe::drivers {

/// A node's calls to peers on other hosts, and the routes that handshakes have proved. The control
/// plane's mutex guards it, and is held in the callbacks.
class call_table {
public:
  using clock = std::chrono::steady_clock;

  /// A route that a connection has proved, and how it was dialled if this end did that.
  struct proven_route {
    protocols::ip_route route;
    std::optional<dial_plan> plan;
    clock::time_point when = clock::now();
  };

  struct callbacks {
    std::function<void(connection&)> serve; ///< Gets each new connection before the table does.
    std::function<void(protocols::peer_id, protocols::loss)> lose;
    std::function<void(protocols::peer_id)> give_up_watching; ///< A watch call has failed.
    control_plane::reporter queue_news;
  };

  call_table(std::chrono::nanoseconds connect_timeout, const peer_directory& directory,
             connection_table& connections, callbacks owner);

  /// Has `call_remote_peers` call `peer` for a link, and report it `reached` or lost.
  void request(protocols::peer_id peer) { to_call_.push_back(peer); }

  /// Starts a call that no link waits for. Throws `std::system_error`.
  void start_watch_call(protocols::peer_id peer, const peer_entry& entry);

  /// Starts a watch call to a peer that has a connection already.
  void call_afresh(protocols::peer_id peer);

  bool has_call_to(protocols::peer_id peer) const { return calls_.contains(peer); }

  /// Adds the sockets that the calls wait on.
  void list(std::vector<pollfd>& sockets) const;

  /// When it must be served, whatever its sockets do.
  clock::time_point next_turn() const;

  /// Starts the calls that were requested, and advances all.
  void call_remote_peers();

  /// Returns whether `conn` has proved any route since the last time.
  bool note_routes(connection& conn);

  /// `peer` has sent an endpoint address over TCP.
  void note_introduction(protocols::peer_id peer) { introduced_.insert(peer); }

  const std::vector<proven_route>& routes_to(protocols::peer_id peer) { return routes_[peer]; }
  void forget_routes(protocols::peer_id peer) { routes_.erase(peer); }
  void forget(protocols::peer_id peer);

  /// Abandons the calls that have started.
  void clear() noexcept { calls_.clear(); }

private:
  void start_call(protocols::peer_id peer, const peer_entry& entry);
  void end_call(protocols::peer_id peer, const call& over);

  std::chrono::nanoseconds connect_timeout_;
  const peer_directory& directory_;
  connection_table& connections_;
  callbacks owner_;
  std::vector<protocols::peer_id> to_call_;
  std::map<protocols::peer_id, call> calls_;
  std::set<protocols::peer_id> watch_calls_; ///< Of `calls_`, those that no link waits for.
  std::map<protocols::peer_id, std::vector<proven_route>> routes_;
  std::set<protocols::peer_id> introduced_; ///< Remote peers that have sent an address.
};

} // namespace troupe::drivers
