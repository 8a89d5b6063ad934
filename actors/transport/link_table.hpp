#pragma once

#include <set>

#include <absl/container/flat_hash_map.h>
#include <absl/container/node_hash_map.h>

#include "actors/transport/peer_actor.hpp"
#include "actors/transport/service.hpp"

namespace troupe::actors {

/// The node actor's routes to its peers. It starts a link's actors on first use, leads to them the
/// messages that name only their peer, and frees the links of outsiders that have gone.
class link_table : actor_part {
public:
  link_table(const environment& known, node_actor* node, const service_table& services) noexcept
      : actor_part{known}, node_{node}, services_{services} {
    forget(peer{});
  }

  void adopt(matcher& matching) noexcept { matcher_ = &matching; }

  /// Opens the link if it is new.
  const route& route_for(peer id) {
    if (!is_recent(id)) [[unlikely]]
      remember(route_to(id, true));
    return recent_route(id);
  }

  /// Whether the route to `id` is in the cache of `route_for`, as `recent_route` requires.
  bool is_recent(peer id) const noexcept { return recent_ids_[slot_of(id)] == id; }
  const route& recent_route(peer id) const noexcept { return *recent_[slot_of(id)]; }

  /// The route to the peer that the rank of `op` names.
  const route& route_for(const operation& op) {
    return route_for(op.group->members.peer_of(op.rank));
  }

  /// False once a close has come so far that not even services may start anything.
  bool makes_links() const noexcept { return makes_links_; }
  void stop_making_links() noexcept { makes_links_ = false; }
  bool can_route_to(peer id) const noexcept { return makes_links_ || routes_.contains(id); }
  bool has_open_links() const noexcept { return !open_.empty(); }

  /// Sends `message` to one of the actors of each link that has not ended.
  template <class Actor, class Message>
  void tell_each(Actor* route::*actor, const Message& message) const {
    for (const peer id : open_)
      tell(routes_.at(id).*actor, message);
  }

  /// Returns false if that link has been freed already.
  bool note_down(const peer_down& link);

  void on(address_received endpoint);
  void on(peer_reached peer) { tell_peer(peer.id, std::move(peer)); }
  void on(socket_made made) { tell_peer(made.id, std::move(made)); }
  void on(peer_ready peer) { tell_peer(peer.id, peer); }
  void on(peer_gone peer);
  void on(peer_broken peer) { tell_peer(peer.id, link_broken{std::move(peer.why)}); }
  void on(const break_all_links& request) const;
  void on(leave_link request) { tell_peer(request.id, leave_peer{}); }
  void on(const confirm_arrival& request) const;
  void on(watch_peer request);
  void on(borrow_memory request);
  void on(payload_staged payload);
  void on(group_made group);
  void on(link_unneeded link);
  void on(collect_counters request);

private:
  static std::uint8_t slot_of(peer id) noexcept { return static_cast<std::uint8_t>(id); }

  void remember(const route& to) noexcept {
    recent_ids_[slot_of(to.id)] = to.id;
    recent_[slot_of(to.id)] = &to;
  }

  /// An empty slot holds an id that `slot_of` sends to another slot, so no look-up can match it.
  void forget(peer id) noexcept { recent_ids_[slot_of(id)] = peer{slot_of(id) + 1U}; }

  [[gnu::noinline]] const route& route_to(peer id, bool open);
  bool is_in_a_group(peer id) const;

  /// Drops the message if there is no such link.
  template <class Message>
  void tell_peer(peer id, Message&& message) const {
    if (const auto found = routes_.find(id); found != routes_.end())
      tell(found->second.peer, std::forward<Message>(message));
  }

  std::array<peer, 256> recent_ids_{};
  std::array<const route*, 256> recent_{};
  node_actor* node_;
  matcher* matcher_ = nullptr;
  const service_table& services_;
  bool makes_links_ = true;
  std::uint32_t links_ = 0;
  absl::node_hash_map<peer, route> routes_;
  std::set<peer> open_;
  absl::flat_hash_map<peer, shared_loss> lost_; ///< The routes that are not open, and why.
  std::set<peer> departed_;                     ///< Outsiders whose routes have yet to be freed.
  std::vector<std::weak_ptr<const protocols::peer_list>> groups_;
};

} // namespace troupe::actors
