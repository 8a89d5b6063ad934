// What a cluster's own actors say. A placement actor takes these requests:
//
//   get_atom, view, kind, name, key, interface  ->  a `followed`'s handle; or null, errc, cause
//   connect_atom                                ->  whether it takes that client's locator
//   flush_atom                                  ->  true, after all messages for a drainer
//   subscribe_atom, topic, inlet                ->  true, once the members know
//   join_atom, topic, inlet                     ->  true; from a member that has subscribers
//   publish_atom                                ->  true, after a `join_atom` for each topic
//
// It also takes (ok_atom, role, view) from a member that has released what that view takes from it.
// As it drains, it sends each client's locator the request close_atom.
#pragma once

#include <caf/event_based_actor.hpp>

#include "actors/services/cluster/directory.hpp"

namespace troupe::actors {

/// One of the scheduled actors of a directory. They outlive a node's identities, and so its lanes.
class cluster_actor : public caf::event_based_actor {
public:
  using clock = std::chrono::steady_clock;
  using on_found = std::function<void(const caf::actor&)>;
  using on_failure = std::function<void(const caf::error&)>;

  cluster_actor(caf::actor_config& config, const std::shared_ptr<detail::directory>& owner);

  /// Has `work` run in this actor.
  void after(clock::duration delay, std::function<void()> work);

  /// Calls `then` with the placement actor of `member`, or else `otherwise`. Calls for one member
  /// keep their order.
  void with_placement_of(peer member, on_found then, on_failure otherwise);

protected:
  /// Handles `tick_atom`.
  void run_timer(std::uint64_t number);

  /// Forgets the placement actors that have ended.
  void forget_ended_placements();

  const std::weak_ptr<detail::directory> owner_;
  const detail::directory::origin from_;

private:
  struct placement_search {
    caf::actor found;
    std::vector<std::pair<on_found, on_failure>> waiting;
  };

  std::map<std::uint64_t, std::function<void()>> timers_;
  std::uint64_t last_timer_ = 0;
  std::map<peer, placement_search> placements_;
};

/// A `caf::error` as a fault. An error that is not Troupe's own means that an actor has gone.
protocols::fault fault_of(const caf::error& why);

} // namespace troupe::actors
