#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include <troupe/cluster_state.hpp>

#include "actors/runtime/caf_seam.hpp"
#include "protocols/cluster/view.hpp"

namespace troupe::clusters {
class membership;
} // namespace troupe::clusters

namespace troupe::actors {

/// For people: the first address of a member.
std::string address_of(const clusters::member_entry& member);

/// The rest of a sentence about a member that `after` lacks: "has closed its node".
std::string describe_departure(const clusters::view& after, peer gone);

/// Whether a member that `after` lacks has left by closing its node.
bool has_left_cleanly(const clusters::view& after, peer gone);

/// A node's latest knowledge of its cluster, and the actors that watch it. It outlives the node's
/// identities, and any thread may use it.
class membership_state {
public:
  using clock = std::chrono::steady_clock;
  using task = std::function<void(clusters::membership&, clock::time_point)>;

  struct snapshot {
    cluster_state summary = {};
    std::shared_ptr<const clusters::view> current = {}; ///< Null outside a cluster.
    std::vector<peer> unreachable = {};
  };

  /// Its `is_serving` is true of this moment, even if the node has just thawed.
  snapshot get() const;
  std::vector<member> members() const;

  bool serves() const noexcept;
  void set_lease(clock::time_point until) noexcept { serves_until_ = until; }

  peer identity() const noexcept { return identity_; }

  /// Whether a client should rather connect to another member.
  std::atomic<bool> is_draining = false;

  /// Tells the watchers what has changed. Only one thread may call.
  void publish(const snapshot& next);

  void watch_members(const caf::strong_actor_ptr& watcher);
  void watch_state(const caf::strong_actor_ptr& watcher);

  /// The actor that places singletons and entities here. Null unless the node is embedded.
  caf::strong_actor_ptr placement() const;
  void set_placement(caf::strong_actor_ptr actor);

  /// Lets go of all actors, and forgets the cluster.
  void close();

  /// Has a task done on the membership's own thread. It is set before any call, on members only.
  std::function<void(task)> post;

private:
  using watcher_list = std::vector<caf::strong_actor_ptr>;

  bool add(watcher_list& all, const caf::strong_actor_ptr& watcher) const;

  std::atomic<clock::time_point> serves_until_{};
  std::atomic<peer> identity_{};
  mutable std::mutex mutex_; ///< Guards the next two.
  snapshot latest_;
  caf::strong_actor_ptr placement_;
  /// Keeps each watcher's messages in order. Sending one can run code that reads the snapshot.
  std::recursive_mutex announcing_;
  watcher_list member_watchers_;
  watcher_list state_watchers_;
  bool is_closed_ = false;
};

} // namespace troupe::actors
