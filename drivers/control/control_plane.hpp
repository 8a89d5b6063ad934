#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "drivers/control/endpoint_address.hpp"
#include "drivers/control/job.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// How a node meets its peers, and learns of their ends. Any thread may call.
class control_plane {
public:
  struct reached {
    std::vector<protocols::ip_route> routes;
  };

  struct confirmed {
    protocols::lane_key lane;
  };

  struct lane_ended {
    protocols::lane_key lane;
    protocols::loss why;
  };

  struct knocked {
    protocols::lane_key lane;
  };

  /// One rail's socket, or why there is none.
  struct socket_made {
    protocols::lane_key lane;
    std::uint32_t rail;
    std::shared_ptr<const int> socket;
    std::string failure = {};
  };

  struct socket_order {
    protocols::lane_key lane;
    std::uint32_t rail;
    protocols::ip_route route; ///< This end dials if it `is_outgoing`, and otherwise waits.
    socket_token token;        ///< From the peer's endpoint address.
  };

  /// News that names no lane is for all lanes. A peer may be reported lost again, more severely.
  using news = std::variant<reached, endpoint_address, confirmed, lane_ended, socket_made, knocked,
                            protocols::loss>;

  /// Never called from inside one of the node's calls to the control plane.
  using reporter = std::function<void(protocols::peer_id, news)>;

  virtual ~control_plane() = default;

  /// Starts to answer calls.
  virtual void start() = 0;

  /// Lets go of the launcher. Nothing is reported afterwards.
  virtual void stop() noexcept = 0;

  /// Learns how to reach a member of this node's cluster, which may have answered at another
  /// address.
  virtual void meet(const member_record& member, std::optional<ip_endpoint> reached_at) = 0;

  /// Has this node listen for the ranks of other jobs, if it does not yet. Throws what the system
  /// refuses.
  virtual rank_record open_to_other_jobs(bool is_on_network,
                                         const protocols::settings& settings) = 0;

  /// Learns how to reach a rank, which may be of another job.
  virtual void meet_rank(const rank_record& rank) = 0;

  /// Sends the launcher a `spawn` frame. Throws `errc::cannot_join`.
  virtual void spawn(std::span<const descriptor> request_and_pipe) = 0;

  /// Gives up a member that its cluster has removed. If the member has `left`, any socket to it
  /// stays open for its last messages.
  virtual void dismiss(protocols::peer_id member, protocols::loss why) = 0;

  /// Learns how to reach `server` as its client, and returns the peer that stands for it.
  virtual protocols::peer_id visit(const server_record& server, keyring keys) = 0;

  /// Drops all that it knows of a peer outside the job, whose link has ended. A member's calls are
  /// still refused until it is dismissed.
  virtual void forget(protocols::peer_id peer) = 0;

  virtual bool shares_host(protocols::peer_id peer) const = 0;

  /// Whether `peer` may only look up and message actors: it holds a key for clients, or is not
  /// known.
  virtual bool is_restricted(protocols::peer_id peer) const = 0;

  /// True at exactly one end of each link.
  virtual bool leads(protocols::peer_id peer) const = 0;

  /// Finds the routes to a peer on another host, and reports it `reached` or lost.
  virtual void call(protocols::peer_id peer) = 0;

  /// Gives `peer` this node's endpoint address. A peer on this host is dialled first, if need be.
  virtual void introduce(protocols::peer_id peer, endpoint_address mine) = 0;

  /// Connects a rail to a peer that has this node's endpoint address, and reports `socket_made`.
  /// Both ends call this, and the end that waits may get the report before its call.
  virtual void make_socket(protocols::peer_id peer, socket_order order) = 0;

  /// Tells a peer that has this node's endpoint address that it may send.
  virtual void confirm(protocols::peer_id peer, protocols::lane_key lane) = 0;

  /// Tells `peer` that this node waits for its `lane`, which a caller may have left unattended.
  virtual void knock(protocols::peer_id peer, protocols::lane_key lane) = 0;

  /// Drops `peer` with `complaint`, unless a better reason soon comes. If the complaint is about
  /// one `lane`, the end of that lane is such a reason.
  virtual void suspect(protocols::peer_id peer, std::string complaint,
                       std::optional<protocols::lane_key> lane) = 0;

  /// From now on the sockets serve several lanes, and stay open when one lane's link ends.
  virtual void share() = 0;

  /// Ends a lane's link to `peer` for good: with a goodbye, or with a `complaint`.
  virtual void hang_up(protocols::peer_id peer, protocols::lane_key lane,
                       const std::optional<std::string>& complaint) = 0;

  /// The node has begun to close. No peer can have noticed that yet.
  virtual void begin_leaving() = 0;

  /// Says goodbye to everyone, and accepts no more calls.
  virtual void leave() = 0;

  /// Asks the launcher and the peers to end the job, and ends this process.
  virtual void abort(int code) noexcept = 0;
};

} // namespace troupe::drivers
