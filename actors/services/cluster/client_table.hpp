#pragma once

#include "actors/services/cluster/cluster_actor.hpp"

namespace troupe::actors {

/// The clients for which a member passes messages on. It is part of the placement actor.
class client_table {
public:
  client_table(cluster_actor& self, detail::directory& owner) noexcept
      : self_{self}, owner_{owner} {}

  /// Takes a client's locator. Returns false if the member is leaving.
  bool add(const caf::strong_actor_ptr& locator);
  void remove(const caf::actor_addr& locator);

  /// A client's way to one of the member's own handles.
  caf::strong_actor_ptr make_handle_for_client(caf::strong_actor_ptr handle) const;

  /// Tells the clients to go to another member. The member stays until each has sent its last
  /// message here.
  void send_away();

  void clear();

private:
  cluster_actor& self_;
  detail::directory& owner_;
  std::map<caf::actor_addr, caf::actor> locators_; ///< Null once it has been told to go.
};

} // namespace troupe::actors
