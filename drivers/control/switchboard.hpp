#pragma once

#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "drivers/control/call.hpp"
#include "drivers/control/connection.hpp"
#include "drivers/control/job.hpp"
#include "drivers/doorbell.hpp"

namespace troupe::drivers {

/// A node's control sockets, and the thread that serves them. Any thread may call.
///
/// Two nodes keep every socket that has passed its handshake; each frame takes the first.
class switchboard {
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

  /// What names no lane is for all. A peer may be reported lost again, for a worse reason.
  using news = std::variant<reached, card, confirmed, lane_ended, protocols::loss>;

  /// `report` is called on the switchboard's thread. Callers get `patience` to prove themselves,
  /// and peers on other hosts to answer.
  switchboard(seat place, std::chrono::nanoseconds patience,
              std::function<void(protocols::peer_id, news)> report);
  ~switchboard() { stop(); }

  /// Starts to answer calls.
  void start();

  /// Ends the thread, and lets go of the launcher. Nothing is reported afterwards.
  void stop() noexcept;

  /// Learns how to reach a member of this node's cluster.
  void meet(const member_record& member);

  /// Learns how to reach `server` as its client, and returns the peer that stands for it.
  protocols::peer_id visit(const member_record& server, const job_key& key);

  /// Drops all that it knows of a peer outside the job, whose link has ended.
  void forget(protocols::peer_id peer);

  bool shares_host(protocols::peer_id peer) const;

  /// True at exactly one end of each link.
  bool leads(protocols::peer_id peer) const;

  /// Finds the routes to a peer on another host, and reports it `reached` or lost.
  void call(protocols::peer_id peer);

  /// Gives `peer` this node's card. One on this host is called first, if need be.
  void introduce(protocols::peer_id peer, card mine);

  /// Tells a peer that has this node's card that it may send.
  void confirm(protocols::peer_id peer, protocols::lane_key lane);

  /// Drops `peer` with `complaint`, unless its sockets soon give a better reason.
  void suspect(protocols::peer_id peer, std::string complaint);

  /// From now on the sockets serve several lanes, and outlast the link of each.
  void share();

  /// Ends a lane's link to `peer` for good: with a goodbye, or with a `complaint`.
  void hang_up(protocols::peer_id peer, protocols::lane_key lane,
               const std::optional<std::string>& complaint);

  /// Says goodbye to everyone, and accepts no more calls.
  void leave();

  /// Asks all who can to end the job, and ends this process.
  [[noreturn]] void abort(int code) noexcept;

private:
  using clock = std::chrono::steady_clock;

  struct suspicion {
    clock::time_point until;
    std::string complaint;
  };

  /// How a peer is reached.
  struct acquaintance {
    ticket pass;                 ///< Its `self` is what the peer calls this node.
    protocols::peer_id listener; ///< Names the peer's socket on this host.
    bool local;
    contact at = {};
  };

  std::optional<acquaintance> find(protocols::peer_id peer) const;
  void start_thread();
  connection* line_to(protocols::peer_id peer);
  void drop_finished();
  void send_lane_end(protocols::peer_id peer, protocols::lane_key lane);
  [[noreturn]] void spread(const abortion& order) const noexcept;

  // In switchboard_thread.cpp.
  void run();
  std::vector<pollfd> awaited() const;
  clock::time_point next_deadline() const;
  void serve_ready(const std::set<int>& ready);
  void accept_calls(descriptor& listener);
  void hear_launcher();
  void call_local_peers();
  void call_remote_peers();
  void serve(connection& line);
  void hear(connection& line, const frame& received);
  void end_suspicions();
  void drop_strangers();
  void lose(protocols::peer_id peer, protocols::loss why);

  seat seat_;
  std::chrono::nanoseconds patience_;
  std::function<void(protocols::peer_id, news)> report_;
  doorbell bell_;
  std::thread thread_;

  mutable std::mutex mutex_; ///< Guards the rest, and the seat's sockets.
  bool stopping_ = false;
  bool hears_launcher_;
  bool warned_ = false;
  bool shared_ = false;
  std::map<protocols::peer_id, acquaintance> outsiders_; ///< The peers that are not in the job.
  std::list<connection> lines_;
  std::vector<protocols::peer_id> to_call_;
  std::map<protocols::peer_id, drivers::call> calls_;
  std::multimap<protocols::peer_id, card> unsent_;
  std::map<protocols::peer_id, suspicion> suspects_;
  std::map<protocols::peer_id, std::optional<std::string>> finished_; ///< With any complaint.
  std::map<protocols::peer_id, std::map<protocols::lane_key, std::string>> ended_lanes_;
  std::vector<std::pair<protocols::peer_id, news>> news_;
};

} // namespace troupe::drivers
