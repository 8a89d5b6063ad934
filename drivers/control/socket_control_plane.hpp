#pragma once

#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "drivers/control/call.hpp"
#include "drivers/control/connection.hpp"
#include "drivers/control/control_plane.hpp"
#include "drivers/control/rail_sockets.hpp"
#include "drivers/control/socket_watch.hpp"
#include "drivers/doorbell.hpp"
#include "drivers/logger.hpp"
#include "protocols/failure_detector.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {

/// A node's control sockets, and the thread that serves them. Any thread may call.
///
/// Calls that cross, or that try several routes, leave two nodes with several sockets. Each frame
/// takes the first, and the node that leads soon ends all but one.
class socket_control_plane final : public control_plane {
public:
  socket_control_plane(job_session place, const protocols::settings& settings, reporter report);
  ~socket_control_plane() override { stop(); }

  void start() override;
  void stop() noexcept override;
  void meet(const member_record& member) override;
  protocols::peer_id visit(const server_record& server, keyring keys) override;
  void forget(protocols::peer_id peer) override;
  bool shares_host(protocols::peer_id peer) const override;
  bool is_restricted(protocols::peer_id peer) const override;
  bool leads(protocols::peer_id peer) const override;
  void call(protocols::peer_id peer) override;
  void introduce(protocols::peer_id peer, endpoint_address mine) override;
  void make_socket(protocols::peer_id peer, socket_order order) override;
  void confirm(protocols::peer_id peer, protocols::lane_key lane) override;
  void suspect(protocols::peer_id peer, std::string complaint,
               std::optional<protocols::lane_key> lane) override;
  void share() override;
  void hang_up(protocols::peer_id peer, protocols::lane_key lane,
               const std::optional<std::string>& complaint) override;
  void begin_leaving() override;
  void leave() override;
  [[noreturn]] void abort(int code) noexcept override;

private:
  using clock = std::chrono::steady_clock;

  struct suspicion {
    clock::time_point until;
    std::string complaint;
    std::optional<protocols::lane_key> lane;
  };

  struct limits {
    std::chrono::nanoseconds patience; ///< For a handshake.
    std::chrono::nanoseconds silence;
    std::size_t handshakes;
    std::size_t outsiders;
  };

  /// The start of a `gossip` frame. The cause follows.
  struct gossip {
    protocols::peer_id about;
    std::uint32_t how;
    std::uint32_t is_silent;
  };

  /// How a peer is reached.
  struct peer_entry {
    ticket pass;                 ///< Its `self` is what the peer calls this node.
    protocols::peer_id listener; ///< Names the peer's socket on this host.
    bool local;
    contact at = {};
    std::optional<ip_endpoint> reached_at = {};
    keyring keys = {}; ///< Empty if this node's own keys apply.
    bool is_restricted = false;
  };

  /// A route that a connection has proved, and how it was dialled if this end did that.
  struct proven_route {
    protocols::ip_route route;
    std::optional<dial_plan> plan;
    clock::time_point when = clock::now();
  };

  std::optional<peer_entry> find(protocols::peer_id peer) const;
  credentials credentials_for(const peer_entry& way) const;
  void start_thread();
  connection* connection_to(protocols::peer_id peer);
  bool is_calling(protocols::peer_id peer) const;
  void say_goodbye(const connection& conn) const;
  void drop_finished();
  void report_departure(protocols::peer_id peer) const noexcept;
  void send_lane_end(protocols::peer_id peer, protocols::lane_key lane);
  [[noreturn]] void spread(const abort_request& order) const noexcept;

  // In socket_control_plane_thread.cpp.
  void run();
  std::vector<pollfd> awaited() const;
  clock::time_point next_deadline() const;
  void serve_ready(const std::set<int>& ready);
  void accept_calls(descriptor& listener);
  void await_descriptors(const descriptor& listener, int failure);
  void hear_launcher();
  void call_local_peers();
  void call_remote_peers();
  void start_call(protocols::peer_id peer, const peer_entry& way);
  void end_call(protocols::peer_id peer, const drivers::call& over);
  void serve(connection& conn);
  void note_routes(connection& conn);
  bool admit_outsider(connection& conn);
  void hear_lane_end(const connection& conn, const frame& received);
  void attach(const frame& received, std::shared_ptr<const descriptor> socket);
  void hand_out_sockets();
  void end_spare_connections();
  void hear(connection& conn, frame& received);
  void end_suspicions();
  void drop_strangers();
  void lose(protocols::peer_id peer, protocols::loss why);

  // In socket_control_plane_watch.cpp.
  bool is_member(protocols::peer_id peer) const;
  std::optional<protocols::peer_id> next_in_ring(protocols::peer_id after) const;
  bool needs_watcher() const noexcept;
  std::optional<protocols::peer_id> own_watcher() const;
  bool is_watched();
  void await_watcher(std::unique_lock<std::mutex>& lock);
  void hand_over_watch(std::unique_lock<std::mutex>& lock);
  void repeat_gossip(const connection& conn) const;
  void tell_first_losses(const connection& conn) const;
  void keep_watch();
  void tick();
  void check_paths();
  void probe(protocols::peer_id peer);
  void probe(const connection& conn);
  void call_afresh(protocols::peer_id peer);
  void give_up_watching(protocols::peer_id peer);
  void spread_loss(protocols::peer_id peer, protocols::loss why, bool is_silent);
  void hear_gossip();

  job_session session_;
  limits limits_;
  logger log_;
  reporter report_;
  descriptor start_mark_;
  doorbell bell_;
  std::thread thread_;

  mutable std::mutex mutex_; ///< Guards the rest, and the session's sockets.
  bool stopping_ = false;
  bool hears_launcher_;
  bool warned_ = false;
  bool shared_ = false;
  descriptor spare_ = descriptor::copy_of(bell_.get());
  std::optional<clock::time_point> short_since_; ///< Since when descriptors have run out.
  clock::time_point accept_at_;
  bool has_refused_ = false;
  std::map<protocols::peer_id, peer_entry> outsiders_; ///< The peers that are not in the job.
  std::list<connection> connections_;
  std::vector<protocols::peer_id> to_call_;
  std::map<protocols::peer_id, drivers::call> calls_;
  std::shared_ptr<const std::vector<interface_address>> interfaces_; ///< Once TCP is in use.
  std::map<protocols::peer_id, std::vector<proven_route>> routes_;
  std::set<protocols::peer_id> introduced_; ///< Remote peers that have sent an address.
  rail_sockets rail_sockets_;
  std::multimap<protocols::peer_id, endpoint_address> unsent_;
  std::multimap<protocols::peer_id, suspicion> suspects_;
  std::map<protocols::peer_id, std::optional<std::string>> finished_; ///< With any complaint.
  std::map<protocols::peer_id, std::map<protocols::lane_key, std::string>> ended_lanes_;
  std::vector<std::pair<protocols::peer_id, news>> news_;

  protocols::failure_detector detector_;
  socket_watch socket_watch_;
  clock::time_point next_tick_;
  clock::time_point next_path_check_;
  bool ring_is_broken_;
  std::set<protocols::peer_id> watch_calls_; ///< Of `calls_`, those that no link waits for.
  std::set<protocols::peer_id> unwatched_;
  std::map<protocols::peer_id, protocols::loss::kind> gossip_; ///< The worst loss told, by peer.
  std::map<protocols::peer_id, std::vector<std::byte>> told_;  ///< Gossip on ranks, for new links.
  std::set<protocols::peer_id> informed_;                      ///< Peers that have had `told_`.
  std::vector<std::vector<std::byte>> first_losses_; ///< Gossip that goes before each goodbye.
  bool is_leaving_ = false;
  std::set<protocols::peer_id> leavers_; ///< Closing peers, until this node has a new watcher.
  std::set<protocols::peer_id>
      need_watcher_; ///< Peers that need a new watcher before this node closes.
  std::condition_variable served_;
  std::deque<std::pair<protocols::peer_id, frame>> heard_gossip_;
};

} // namespace troupe::drivers
