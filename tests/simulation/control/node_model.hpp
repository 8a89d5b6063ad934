#pragma once

#include <deque>
#include <thread>

#include "drivers/control/socket_control_plane.hpp"
#include "protocols/cluster/placement.hpp"

namespace troupe::simulation {

/// Hears what becomes of the links of all nodes.
class link_observer {
public:
  virtual ~link_observer() = default;
  virtual void on_link_begun(peer own, peer other) = 0;
  virtual void on_link_up(peer own, peer other) = 0;
  virtual void on_link_ended(peer own, peer other, const std::string& why) = 0;

  /// A node may have taken up a shard.
  virtual void on_step() = 0;
};

/// Stands for the engine of one identity of a member. It has the real control plane, and makes the
/// calls that `peer_actor`, `link_table` and `member_table` make. Its links have one TCP rail,
/// which carries the handover of one role's shards.
class node_model {
public:
  /// `note_unlinked` gets each member whose link has ended.
  node_model(drivers::job_session place, const protocols::settings& settings,
             link_observer& observer, std::function<void(peer)> note_unlinked);

  /// Closes, and waits for its threads.
  ~node_model();

  static const std::string& role();

  peer id() const noexcept { return id_; }
  const clusters::handover& shards() const noexcept { return shards_; }
  bool is_closed() const noexcept { return is_closed_; }

  // These two return at once, and its thread does the work.

  void install(const clusters::view& next, std::map<peer, drivers::ip_endpoint> reached_at);
  void close();

private:
  using control_plane = drivers::control_plane;

  enum class stage : std::uint8_t { calling, offering, connecting, confirming, connected };

  struct link_state {
    stage at = stage::calling;
    std::vector<protocols::ip_route> routes;
    std::shared_ptr<const int> rail;
    bool is_peer_ready = false;
    bool has_failed = false;
    std::uint64_t unsent_release = 0; ///< A view's number.
  };

  void post(std::function<void()> task);
  void run();
  void follow(const clusters::view& next, const std::map<peer, drivers::ip_endpoint>& reached_at);
  link_state& link_to(peer other, bool calls);
  void hear(peer other, control_plane::news& what);
  void hear_address(peer other, const drivers::endpoint_address& theirs);
  void offer(peer other, link_state& link, std::vector<protocols::ip_route> routes);
  void advance(peer other, link_state& link);
  void read_rail(peer other, link_state& link);
  void end_link(peer other, const std::string& why);

  peer id_;
  link_observer& observer_;
  std::function<void(peer)> note_unlinked_;
  clusters::handover shards_{role(), id_};
  std::set<peer> members_;
  std::map<peer, link_state> links_;
  bool is_closed_ = false;
  std::deque<std::function<void()>> tasks_;
  drivers::doorbell bell_;
  drivers::socket_control_plane control_;
  std::thread thread_;
};

} // namespace troupe::simulation
