#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "drivers/control/call_table.hpp"
#include "drivers/control/connection_table.hpp"
#include "drivers/control/frame.hpp"
#include "drivers/control/peer_directory.hpp"
#include "drivers/control/socket_watch.hpp"
#include "protocols/failure_detector.hpp"

namespace troupe::drivers {

/// Finds the peers that have fallen silent, and spreads a loss. It probes the next peers in a ring,
/// and checks the path of every TCP socket. The control plane's mutex guards it, and is held in the
/// callback.
class peer_watch {
public:
  using clock = std::chrono::steady_clock;
  using loss_handler = std::function<void(protocols::peer_id, protocols::loss)>;

  /// A peer that does not answer for `failure_timeout` goes to `lose`, as does each that gossip
  /// names.
  peer_watch(const job_session& session, std::chrono::nanoseconds failure_timeout,
             const peer_directory& directory, connection_table& connections, call_table& calls,
             loss_handler lose);

  /// When `keep_watch` must be called.
  clock::time_point next_turn() const;

  /// Probes the peers and checks the paths, if that is due, and mends the ring.
  void keep_watch();

  /// The TCP sockets whose paths it checks.
  socket_watch& sockets() noexcept { return socket_watch_; }

  /// Takes any frame on a trusted connection as a sign of life, and tells a new peer of past
  /// losses.
  void note_traffic(connection& conn);

  /// Whether this node must keep a socket open to the rank before it.
  bool needs_watcher() const noexcept;

  /// Whether that rank has agreed to watch it, or none is needed.
  bool is_watched() const;

  /// From now on this node needs a watcher only to take over the losses that it knows of. Returns
  /// false if it was leaving already.
  bool begin_leaving();

  /// Asks the ranks that this node watches to find another watcher.
  void hand_over();
  bool has_handed_over() const noexcept { return watched_.empty() && is_watched(); }

  /// Takes the frames about watchers, and keeps gossip for `hear_gossip`. It ignores other frames.
  void hear(const connection& conn, const frame& received);
  void hear_gossip();

  /// Loses `peer`, unless a loss as severe has been spread already.
  void spread_loss(protocols::peer_id peer, protocols::loss why, bool is_silent);

  /// Takes a lost peer out of the ring.
  void note_loss(protocols::peer_id peer);

  void give_up_watching(protocols::peer_id peer);
  void forget(protocols::peer_id peer);

private:
  /// The start of a `gossip` frame. The cause follows.
  struct gossip {
    protocols::peer_id about;
    std::uint32_t how;
    std::uint32_t is_silent;
  };

  std::optional<protocols::peer_id> next_in_ring(protocols::peer_id after) const;
  std::optional<protocols::peer_id> own_watcher() const;
  void ask_for_watch(protocols::peer_id peer);
  void renew_request();
  void answer_watch(const connection& conn, const frame& received);
  void repeat_gossip(const connection& conn) const;
  void tick();
  void check_paths();
  void probe(protocols::peer_id peer);
  void probe(const connection& conn);

  const job_session& session_;
  std::chrono::nanoseconds failure_timeout_;
  const peer_directory& directory_;
  connection_table& connections_;
  call_table& calls_;
  loss_handler lose_;
  protocols::failure_detector detector_;
  socket_watch socket_watch_;
  clock::time_point next_tick_;
  clock::time_point next_path_check_;
  bool ring_is_broken_;
  std::set<protocols::peer_id> unwatched_;
  std::map<protocols::peer_id, protocols::loss::kind> gossip_; ///< The worst loss told, by peer.
  std::map<protocols::peer_id, std::vector<std::byte>> told_;  ///< Gossip on ranks, for new links.
  std::set<protocols::peer_id> informed_;                      ///< Peers that have had `told_`.
  std::deque<std::pair<protocols::peer_id, frame>> heard_gossip_;
  bool is_leaving_ = false;
  /// Clients that have not answered since `begin_leaving`.
  std::set<protocols::peer_id> silent_clients_;
  clock::time_point clients_due_ = clock::time_point::max();
  /// Closing peers, until this node has a new watcher.
  std::set<protocols::peer_id> closing_peers_;
  /// The peers that this node has agreed to watch. They need another watcher before it closes.
  std::set<protocols::peer_id> watched_;
  std::optional<protocols::peer_id> asked_;   ///< The latest peer to be sent `watch`.
  std::optional<protocols::peer_id> watcher_; ///< The latest peer to answer `watching`.
  std::uint64_t request_ = 0; ///< The body of `watch`. Answers to earlier requests do not count.
};

} // namespace troupe::drivers
