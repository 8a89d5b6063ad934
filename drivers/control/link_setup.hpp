#pragma once

#include <poll.h>

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drivers/control/call_table.hpp"
#include "drivers/control/connection_table.hpp"
#include "drivers/control/control_plane.hpp"
#include "drivers/control/peer_directory.hpp"
#include "drivers/control/peer_watch.hpp"
#include "drivers/control/rail_sockets.hpp"
#include "drivers/doorbell.hpp"

namespace troupe::drivers {

/// Sets up and ends the links of a node's lanes: it sends their endpoint addresses, makes their
/// rails' sockets, and keeps their complaints. The control plane's mutex guards it, and is held in
/// the callbacks.
class link_setup {
public:
  using clock = std::chrono::steady_clock;

  struct callbacks {
    peer_watch::loss_handler lose;
    control_plane::reporter queue_news;
  };

  /// It rings `bell` when it has work for the control plane's thread.
  link_setup(std::chrono::nanoseconds connect_timeout, const peer_directory& directory,
             connection_table& connections, call_table& calls, peer_watch& watch,
             const doorbell& bell, callbacks owner);

  // These have the contracts of `control_plane`.
  void introduce(protocols::peer_id peer, endpoint_address mine);
  void make_socket(protocols::peer_id peer, const control_plane::socket_order& order);
  void confirm(protocols::peer_id peer, protocols::lane_key lane);
  void suspect(protocols::peer_id peer, std::string complaint,
               std::optional<protocols::lane_key> lane);
  void share() noexcept { shared_ = true; }
  void hang_up(protocols::peer_id peer, protocols::lane_key lane,
               const std::optional<std::string>& complaint);

  bool is_shared() const noexcept { return shared_; }

  /// Whether either end has ended the lane's link, while the sockets stay open for other lanes.
  bool has_ended(protocols::peer_id peer, protocols::lane_key lane) const;
  void note_lane_end(protocols::peer_id peer, protocols::lane_key lane);
  void send_lane_end(protocols::peer_id peer, protocols::lane_key lane);

  /// Adds the rails' sockets that are being dialled.
  void list(std::vector<pollfd>& sockets) const { rail_sockets_.list(sockets); }

  /// When it must be served, whatever its sockets do.
  clock::time_point next_turn() const;

  void call_local_peers();

  /// Takes a rail's socket, which has come with an `attach` frame.
  void attach(const frame& received, std::shared_ptr<const descriptor> socket);

  /// Reports each rail's socket that has been made, or has failed.
  void hand_out_sockets();

  /// Loses each suspect for which no better reason has come in time.
  void end_suspicions();

  /// Stops setting up links to a lost peer.
  void note_loss(protocols::peer_id peer);

  void forget(protocols::peer_id peer);
  void drop_unsent() noexcept { unsent_.clear(); }

private:
  struct suspicion {
    clock::time_point until;
    std::string complaint;
    std::optional<protocols::lane_key> lane;
  };

  const peer_directory& directory_;
  connection_table& connections_;
  call_table& calls_;
  peer_watch& watch_;
  const doorbell& bell_;
  callbacks owner_;
  rail_sockets rail_sockets_;
  bool shared_ = false;
  std::multimap<protocols::peer_id, endpoint_address> unsent_;
  std::multimap<protocols::peer_id, suspicion> suspects_;
  std::map<protocols::peer_id, std::map<protocols::lane_key, std::string>> ended_lanes_;
};

} // namespace troupe::drivers
