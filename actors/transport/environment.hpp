#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "actors/runtime/progress.hpp"
#include "actors/runtime/user_executor.hpp"
#include "drivers/logger.hpp"
#include "protocols/link_plan.hpp"
#include "protocols/partitions.hpp"
#include "protocols/settings.hpp"

namespace troupe::drivers {
class memories;
class control_plane;
} // namespace troupe::drivers

namespace troupe::detail {
class packet_free_list;
} // namespace troupe::detail

namespace troupe::actors {

class driver_actor;
class poller;

/// An operation that has a follow-up has ended.
struct finished {
  operation* op;
};

/// A driver, as others know it.
struct driver_entry {
  protocols::rail_end end;
  capabilities can;
  bool for_this_host; ///< Whether peers on this host are offered it.
  poller* polled_by = nullptr;
  driver_actor* actor = nullptr;
};

/// The lane that an actor runs on, and the facts of its node. An actor is given the addresses that
/// it needs when it is made. Once the lane runs, only drivers are ever added.
struct environment {
  /// How other threads can reach `actor`.
  template <class Actor>
  thread_safe_address<Actor> share(Actor* actor) const {
    return {{owner.lock(), &home}, actor};
  }

  /// Whether the node may take and answer actors' requests: it is no member, or it holds its lease.
  bool serves() const noexcept {
    return !is_member || std::chrono::steady_clock::now() < serves_until.load();
  }

  const std::weak_ptr<detail::engine>& owner; ///< Keeps all of this in memory.
  caf::actor_system& system;
  const caf::node_id& own_node;
  lane& home;
  user_executor& users;
  user_tasks& tasks;
  progress_engine& progress;
  drivers::control_plane& control;
  const protocols::settings& settings;
  protocols::peer_id self;
  protocols::membership universe;
  const protocols::partition_table& partitions;
  std::uint64_t host;             ///< The same for the nodes of one host.
  bool is_member;                 ///< Whether the node is a member of a cluster.
  const std::string& own_address; ///< The node's, if it is a member.
  protocols::lane_key key;
  std::shared_ptr<detail::packet_free_list> packets; ///< Null if the lane has no packet pool.
  std::shared_ptr<const drivers::memories> memories;
  drivers::logger log{settings};
  address<finished> node = {}; ///< The node, which follows up the end of any request.
  std::uint64_t memcpy_bandwidth = 1;
  bool shares_heap = false; ///< A driver lets peers on this host map the node's own memory.
  std::deque<driver_entry> drivers = {};
  std::vector<protocols::link_plan::refusal> unavailable = {}; ///< Drivers that were not made.
  mutable std::atomic<std::chrono::steady_clock::time_point> serves_until =
      std::chrono::steady_clock::time_point::max();
  mutable std::atomic<std::uint64_t> reported_errors = 0; ///< A bit for each `errc`.
  mutable std::set<std::string> failed_rails = {};        ///< The rails that the log has warned of.
};

} // namespace troupe::actors
